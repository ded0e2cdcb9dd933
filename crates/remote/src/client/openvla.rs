//! OpenVLA's protocol: a POST of json-numpy for every question.

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes};
use hyper::client::conn::http1;
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;

use super::errand::{Errand, News};
use super::link;
use super::replies::{self, Greeting};
use super::request::{Failure, MAX_REPLY_BYTES, RemoteOptions, too_large};
use crate::value::{Format, Value};

/// Until it fails, or there can be no more questions.
pub async fn converse(Errand { options, questions, news }: &mut Errand) -> Result<(), Failure> {
    link::connect(options).await?;
    let _ = news.send(News::Connected(Greeting::default()));
    while let Some(asked) = questions.recv().await {
        let observation = options.layout.observation(Format::Json, &asked.frame, &asked.question);
        // OpenVLA's server ignores this, and ours adds the reasoning.
        let request = observation.with("chunk", Value::Bool(true)).encode(Format::Json);
        let reply = match replies::decode(&post(options, request).await?, Format::Json)? {
            // JSON within JSON, or else the word "error", which comes with a status of 200.
            Value::Text(text) if text == "error" => {
                return Err(replies::error(
                    "see its log, and check the policy file's `unnorm_key`",
                ));
            }
            Value::Text(text) => {
                replies::decode(text.as_bytes(), Format::Json).map_err(|_| replies::error(&text))?
            }
            reply => reply,
        };
        let _ = news.send(News::Answered(replies::read(options, &reply, &asked)?));
    }
    Ok(())
}

/// On a new connection, since a server may close an idle one just as it is used again.
async fn post(options: &RemoteOptions, json: Vec<u8>) -> Result<Bytes, Failure> {
    let lost = |error: &dyn std::error::Error| link::lost("the connection was lost", error);
    let mut request = Request::post(&options.address.path_and_query)
        .header(HOST, &options.address.authority)
        .header(CONTENT_TYPE, "application/json")
        .body(Full::new(Bytes::from(json)))
        .expect("the parts of a URL that has been parsed");
    link::introduce(options, request.headers_mut());
    let stream = TokioIo::new(link::connect(options).await?);
    let (mut sender, connection) = http1::handshake(stream).await.map_err(|error| lost(&error))?;
    tokio::spawn(connection);
    let (head, body) =
        sender.send_request(request).await.map_err(|error| lost(&error))?.into_parts();
    if body.size_hint().lower() > MAX_REPLY_BYTES as u64 {
        return Err(too_large());
    }
    let body = match Limited::new(body, MAX_REPLY_BYTES).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
        Err(error) => return Err(lost(error.as_ref())),
    };
    if head.status == StatusCode::UNPROCESSABLE_ENTITY
        && let Ok(reply) = Value::decode(&body, Format::Json)
    {
        replies::check_for_error(&reply)?;
    }
    if head.status.is_success() { Ok(body) } else { Err(link::declined(head.status, &body)) }
}
