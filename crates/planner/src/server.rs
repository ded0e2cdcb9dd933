//! Any server that speaks OpenAI's chat completions: llama-server, vLLM, Ollama or a hosted one.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{Request, Response, StatusCode, Uri};

use crate::interface::{shrunk, wait};
use crate::{Answer, Form, Part, PlannerError, VisionLanguage};

const MAX_REPLY_BYTES: u64 = 1 << 20;
/// How much of a server's complaint is passed on, in characters.
const MAX_COMPLAINT: usize = 300;
const CONNECTING_TIME: Duration = Duration::from_secs(10);
const SHORTEST_REAL_KEY: usize = 8;
const JPEG_QUALITY: u8 = 90;
/// With fewer tokens than this, a model that thinks first would never reach its answer.
const ROOM_TO_THINK: usize = 1024;
/// Fields of a request that some servers refuse. The question is then asked without them.
const OPTIONAL_FIELDS: [&str; 2] = ["reasoning_effort", "response_format"];

/// How to reach a server. It has no `Debug`, which would show the key.
pub struct ServerOptions {
    /// The API's base, such as `http://localhost:8080/v1`.
    pub url: String,
    /// May be left out if the server has only one.
    pub model: Option<String>,
    /// Sent as a bearer token, and taken out of whatever comes back.
    pub key: Option<String>,
    /// For each answer.
    pub timeout: Duration,
}

/// A model on a server.
pub struct Server {
    link: Link,
    model: String,
    /// The same, fit to be shown.
    name: String,
    timeout: Duration,
}

#[derive(Clone)]
struct Link {
    agent: Agent,
    base: String,
    key: Option<String>,
    /// Each is set once the server has refused that one of the optional fields.
    refused: Arc<[OnceLock<()>; OPTIONAL_FIELDS.len()]>,
}

impl Server {
    /// Checks the options. The server is asked only if the model's name is left to it.
    pub fn open(options: ServerOptions) -> Result<Self, PlannerError> {
        let link = Link::new(&options)?;
        let model = options.model.map_or_else(|| link.only_model(), Ok)?;
        Ok(Self { name: link.without_real_key(&model), link, model, timeout: options.timeout })
    }
}

impl VisionLanguage for Server {
    fn name(&self) -> &str {
        &self.name
    }

    fn answer_while(
        &mut self,
        parts: &[Part],
        form: Form,
        max_tokens: usize,
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> Result<Answer, PlannerError> {
        let link = self.link.clone();
        let model = self.model.clone();
        let parts = parts.to_vec();
        let (sender, result) = mpsc::channel();
        // A cancelled question's thread ends with the agent's own time limit.
        std::thread::spawn(move || sender.send(link.complete(&model, &parts, form, max_tokens)));
        wait(self.timeout, keep_waiting, |time| result.recv_timeout(time).ok().transpose())
    }
}

impl Link {
    fn new(options: &ServerOptions) -> Result<Self, PlannerError> {
        // The URL is not repeated until it is known to hold no secret.
        let unusable =
            |problem: &str| PlannerError::Server { address: "URL".into(), problem: problem.into() };
        if options.url.contains(['@', '?', '#']) {
            return Err(unusable("it may hold no password or query; put a key in the environment"));
        }
        let uri = options.url.parse::<Uri>().ok();
        let Some((uri, host)) = uri.as_ref().and_then(|uri| Some((uri, uri.host()?))) else {
            return Err(unusable("expected one such as http://localhost:8080/v1"));
        };
        let is_loopback = host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let base = options.url.trim_end_matches('/').trim_end_matches("/chat/completions");
        let base = if uri.path() == "/" { format!("{base}/v1") } else { base.into() };

        // A redirect would send the pictures to a host that nobody named.
        let mut config = tendon_model::convert::https()
            .max_redirects(0)
            .timeout_connect(Some(CONNECTING_TIME))
            .timeout_global(Some(options.timeout + Duration::from_secs(1)));
        if is_loopback {
            config = config.proxy(None);
        }
        let key = options.key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let agent = config.build().into();
        let link = Self { agent, base, key: key.map(Into::into), refused: Arc::default() };
        match key {
            Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(link.failure("the key holds a space or an unusual character; set it again"))
            }
            Some(_) if uri.scheme_str() != Some("https") && !is_loopback => Err(link.failure(
                "the key would cross the network unencrypted; use https, or a tunnel to localhost",
            )),
            _ => Ok(link),
        }
    }

    fn only_model(&self) -> Result<String, PlannerError> {
        let reply = self.accepted(self.exchange("models", "")?)?;
        let listed = reply["data"].as_array().into_iter().flatten();
        match listed.filter_map(|model| model["id"].as_str()).collect::<Vec<_>>()[..] {
            [only] => Ok(only.into()),
            ref names => Err(self.failure(&format!(
                "name a model with --planner-model; it lists {}: {}",
                names.len(),
                self.excerpt(&names.join(", "))
            ))),
        }
    }

    fn complete(
        &self,
        model: &str,
        parts: &[Part],
        form: Form,
        tokens: usize,
    ) -> Result<Answer, PlannerError> {
        let content = parts.iter().map(content).collect::<Result<Vec<_>, _>>()?;
        let reply = loop {
            let request = self.request(model, content.clone(), form, tokens);
            let response = self.exchange("chat/completions", &request.to_string())?;
            if !self.learn_refusal(&request, &response) {
                break self.accepted(response)?;
            }
        };
        let choice = &reply["choices"][0];
        let is_cut_off = choice["finish_reason"] == "length";
        // A model that thinks first can use up its tokens before it says anything.
        match choice["message"]["content"].as_str().or(is_cut_off.then_some("")) {
            Some(text) => Ok(Answer { text: self.without_real_key(text.trim()), is_cut_off }),
            None => Err(self.failure(&format!(
                "its reply holds no answer: {}",
                self.excerpt(&reply.to_string())
            ))),
        }
    }

    fn request(&self, model: &str, mut content: Vec<Value>, form: Form, tokens: usize) -> Value {
        let [takes_effort, takes_schema] = self.refused.each_ref().map(|no| no.get().is_none());
        let mut request = json!({ "model": model });
        // OpenAI's own newer models refuse the two fields that every other server takes.
        if self.base.starts_with("https://api.openai.com/") {
            request["max_completion_tokens"] = tokens.into();
        } else {
            request["max_tokens"] = tokens.into();
            request["temperature"] = 0.into();
        }
        if takes_effort && tokens < ROOM_TO_THINK {
            request["reasoning_effort"] = "none".into();
        }
        if let Some(schema) = form.schema().filter(|_| takes_schema) {
            request["response_format"] = schema.response_format;
            content.push(json!({ "type": "text", "text": schema.request }));
        }
        request["messages"] = json!([{ "role": "user", "content": content }]);
        request
    }

    /// Whether a rejected request had an optional field to give up: the one named, or the first.
    fn learn_refusal(&self, request: &Value, response: &Response<Vec<u8>>) -> bool {
        let rejections = [StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY];
        if !rejections.contains(&response.status()) {
            return false;
        }
        let complaint = String::from_utf8_lossy(response.body());
        let sent = (OPTIONAL_FIELDS.into_iter().zip(self.refused.iter()))
            .filter(|(field, _)| request.get(field).is_some());
        let suspect = sent.min_by_key(|(field, _)| !complaint.contains(field));
        suspect.map(|(_, refused)| refused.get_or_init(|| ())).is_some()
    }

    /// Posts `body`, or makes a GET request if that is empty.
    fn exchange(&self, path: &str, body: &str) -> Result<Response<Vec<u8>>, PlannerError> {
        let mut request = Request::builder().uri(format!("{}/{path}", self.base));
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let response = match body.is_empty() {
            true => request.body(()).map(|request| self.agent.run(request)),
            false => (request.method("POST").header("Content-Type", "application/json").body(body))
                .map(|request| self.agent.run(request)),
        };
        let lost = |error: ureq::Error| match error {
            ureq::Error::BodyExceedsLimit(_) => self.failure("its reply is over 1 MiB"),
            error => self.failure(&format!("{error}; check the URL, and that the server is up")),
        };
        let mut response = response.map_err(|error| lost(error.into()))?.map_err(lost)?;
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES);
        let bytes = body.read_to_vec().map_err(lost)?;
        Ok(response.map(|_| bytes))
    }

    /// The reply's JSON, or the server's complaint.
    fn accepted(&self, response: Response<Vec<u8>>) -> Result<Value, PlannerError> {
        let bytes = response.body();
        let remedy = match (response.status(), serde_json::from_slice::<Value>(bytes)) {
            (StatusCode::OK, Ok(reply)) => return Ok(reply),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => "check the key",
            (StatusCode::TOO_MANY_REQUESTS, _) => "try again later",
            _ => "check the model's name, and the URL, which usually ends in /v1",
        };
        // Written out again, so that no escape in the JSON can hide the key from `without_key`.
        let complaint = serde_json::from_slice::<Value>(bytes)
            .map_or_else(|_| String::from_utf8_lossy(bytes).into(), |reply| reply.to_string());
        let complaint = self.excerpt(&complaint);
        Err(self.failure(&format!("it said {} ({complaint}); {remedy}", response.status())))
    }

    fn without_key(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.into(), |key| text.replace(key, "[key]"))
    }

    /// For text that is put to use, which a placeholder such as `x` must not garble.
    fn without_real_key(&self, text: &str) -> String {
        let is_real = self.key.as_ref().is_some_and(|key| key.len() >= SHORTEST_REAL_KEY);
        if is_real { self.without_key(text) } else { text.into() }
    }

    fn excerpt(&self, text: &str) -> String {
        self.without_key(text.trim()).chars().take(MAX_COMPLAINT).collect()
    }

    fn failure(&self, problem: &str) -> PlannerError {
        PlannerError::Server { address: self.base.clone(), problem: problem.into() }
    }
}

fn content(part: &Part) -> Result<Value, PlannerError> {
    Ok(match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image(picture) => {
            let mut jpeg = Vec::new();
            JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY)
                .encode_image(shrunk(picture)?.as_ref())
                .expect("a small picture fits a JPEG in memory");
            let url = format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg));
            json!({ "type": "image_url", "image_url": { "url": url } })
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Making a link sends nothing.
    fn base(url: &str, key: Option<&str>) -> Option<String> {
        let (url, key) = (url.into(), key.map(Into::into));
        let options = ServerOptions { url, model: None, key, timeout: Duration::ZERO };
        Link::new(&options).ok().map(|link| link.base)
    }

    #[test]
    fn the_usual_ways_to_write_a_url_agree() {
        for path in ["", "/", "/v1", "/v1/", "/v1/chat/completions"] {
            let url = format!("http://localhost:8080{path}");
            assert_eq!(base(&url, None).as_deref(), Some("http://localhost:8080/v1"));
        }
    }

    #[test]
    fn a_key_leaves_this_machine_only_under_tls() {
        for (url, is_allowed) in [
            ("http://[::1]:1", true),
            ("https://lab.invalid", true),
            ("http://lab.invalid", false),
            ("http://localhost.invalid", false),
        ] {
            assert_eq!(base(url, Some("key")).is_some(), is_allowed, "{url}");
            assert!(base(url, None).is_some());
        }
    }
}
