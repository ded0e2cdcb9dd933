//! Fetches a checkpoint from the Hugging Face hub into a cache, resuming where it broke off.

use std::{
    env,
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use ureq::{
    Agent, Body, RequestBuilder,
    config::ConfigBuilder,
    http::{Response, StatusCode},
    tls::{RootCerts, TlsConfig},
    typestate::{AgentScope, WithoutBody},
};

use super::{
    ConvertError, Monitor, check_disk,
    checkpoint::{INDEX, shard_names},
    config::{CONFIG, PREPROCESSOR, STATISTICS, TOKENIZER},
};
use crate::PromptFormat;

/// How long the server may stay silent.
const PATIENCE: Duration = Duration::from_secs(60);
const RESUME: &str = "run the command again to resume";
/// In place of a file's name: the list of them.
const LISTING: &str = "";

/// One repository on the hub.
pub struct Hub {
    name: String,
    folder: PathBuf,
    agent: Agent,
}

impl Hub {
    pub fn named(source: &Path) -> Result<Self, ConvertError> {
        let is_word = |part: &&str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let name = source.to_str().unwrap_or_default();
        let parts: Vec<_> = name.split('/').collect();
        // Under a folder that exists it is a mistyped path, not a name to send anywhere.
        if parts.len() != 2 || !parts.iter().all(is_word) || Path::new(parts[0]).exists() {
            return Err(ConvertError::NoSource(source.into()));
        }
        Ok(Self::at(name))
    }

    pub fn at(name: &str) -> Self {
        let cache = (env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()))
            .map_or_else(|| env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from);
        let config = https().timeout_connect(Some(PATIENCE)).timeout_recv_response(Some(PATIENCE));
        let folder = cache.join("tendon/checkpoints").join(name.replace('/', "--"));
        Self { name: name.into(), folder, agent: config.build().into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The format of the two published models, which their names settle.
    pub fn prompt_format(&self) -> Option<PromptFormat> {
        match self.name.to_lowercase().as_str() {
            "declare-lab/emma-x" => Some(PromptFormat::EmmaX),
            "openvla/openvla-7b" => Some(PromptFormat::OpenVla),
            _ => None,
        }
    }

    /// Fetches the small files.
    pub fn fetch_descriptions(&self, monitor: &Monitor) -> Result<(), ConvertError> {
        for file in [CONFIG, PREPROCESSOR, TOKENIZER] {
            self.fetch(file, monitor)?;
        }
        [STATISTICS, INDEX].iter().try_for_each(|file| self.fetch_if_there(file, monitor))
    }

    pub fn fetch_if_there(&self, file: &str, monitor: &Monitor) -> Result<(), ConvertError> {
        match self.folder.join(file).exists() || self.size(file)?.is_some() {
            true => self.fetch(file, monitor),
            false => Ok(()),
        }
    }

    /// The names of its files.
    pub fn list(&self) -> Result<Vec<String>, ConvertError> {
        let request = self.agent.get(self.url(LISTING)).config().timeout_recv_body(Some(PATIENCE));
        let mut response = self.send(LISTING, request.build())?;
        if !response.status().is_success() {
            return Err(self.refused(LISTING, response.status()));
        }
        let broken = |error: String| self.failed(LISTING, &format!("{error}; {RESUME}"));
        let bytes = response.body_mut().read_to_vec().map_err(|e| broken(e.to_string()))?;
        let listing: serde_json::Value =
            serde_json::from_slice(&bytes).map_err(|e| broken(e.to_string()))?;
        let files = listing["siblings"].as_array().into_iter().flatten();
        Ok(files.filter_map(|file| Some(file["rfilename"].as_str()?.into())).collect())
    }

    /// Fetches the shards, if the disk has room for them all.
    pub fn fetch_weights(&self, monitor: &Monitor) -> Result<(), ConvertError> {
        let mut missing = shard_names(&self.folder)?;
        missing.retain(|file| !self.folder.join(file).exists());
        let mut needed = 0;
        for file in &missing {
            needed += self.size(file)?.unwrap_or(0).saturating_sub(self.partial_size(file));
        }
        check_disk(&self.folder, needed)?;
        missing.iter().try_for_each(|file| self.fetch(file, monitor))
    }

    /// `None` if the repository has no such file.
    fn size(&self, file: &str) -> Result<Option<u64>, ConvertError> {
        let response = self.send(file, self.agent.head(self.url(file)))?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() => Ok(Some(content_length(&response).unwrap_or(0))),
            status => Err(self.refused(file, status)),
        }
    }

    pub fn fetch(&self, file: &str, monitor: &Monitor) -> Result<(), ConvertError> {
        let (path, part) = (self.folder.join(file), self.folder.join(format!("{file}.part")));
        if path.exists() {
            return Ok(());
        }
        // The tag shows whether the bytes that we have belong to the file as it is now.
        let tag_path = self.folder.join(format!("{file}.etag"));
        let old_tag = fs::read_to_string(&tag_path).ok();
        let mut start = if old_tag.is_some() { self.partial_size(file) } else { 0 };
        let mut response = self.get(file, start)?;
        if start > 0
            && (response.status() != StatusCode::PARTIAL_CONTENT || tag(&response) != old_tag)
        {
            start = 0;
            response = self.get(file, start)?;
        }
        if !response.status().is_success() {
            return Err(self.refused(file, response.status()));
        }

        let unwritable = |cause| ConvertError::write(&part, cause);
        fs::create_dir_all(&self.folder).map_err(unwritable)?;
        let mut output =
            File::options().create(true).append(true).open(&part).map_err(unwritable)?;
        output.try_lock().map_err(|_| self.failed(file, "another conversion is fetching it"))?;
        output.set_len(start).map_err(unwritable)?;
        fs::write(&tag_path, tag(&response).unwrap_or_default()).map_err(unwritable)?;
        self.receive(file, response, start, monitor, |bytes| {
            output.write_all(bytes).map_err(unwritable)
        })?;
        output.sync_all().and_then(|()| fs::rename(&part, &path)).map_err(unwritable)?;
        fs::remove_file(&tag_path).map_err(unwritable)
    }

    fn receive(
        &self,
        file: &str,
        response: Response<Body>,
        mut done: u64,
        monitor: &Monitor,
        mut keep: impl FnMut(&[u8]) -> Result<(), ConvertError>,
    ) -> Result<(), ConvertError> {
        let total = done + content_length(&response).unwrap_or(0);
        // A read can block for good, so it has a thread, and this one watches for Ctrl-C.
        let (sender, chunks) = mpsc::sync_channel(16);
        let mut body = response.into_body().into_reader();
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 18];
            while sender.send(body.read(&mut buffer).map(|read| buffer[..read].to_vec())).is_ok() {}
        });
        let (activity, mut heard) = (format!("downloading {file}"), Instant::now());
        loop {
            monitor.check()?;
            match chunks.recv_timeout(Duration::from_millis(100)) {
                Ok(Ok(bytes)) if bytes.is_empty() => return Ok(()),
                Ok(Ok(bytes)) => {
                    keep(&bytes)?;
                    (done, heard) = (done + bytes.len() as u64, Instant::now());
                    (monitor.progress)(&activity, done, total);
                }
                Ok(Err(error)) => return Err(self.failed(file, &format!("{error}; {RESUME}"))),
                Err(_) if heard.elapsed() < PATIENCE => {}
                Err(_) => return Err(self.failed(file, &format!("it stalled; {RESUME}"))),
            }
        }
    }

    fn get(&self, file: &str, start: u64) -> Result<Response<Body>, ConvertError> {
        let request = self.agent.get(self.url(file));
        match start {
            0 => self.send(file, request),
            _ => self.send(file, request.header("Range", format!("bytes={start}-"))),
        }
    }

    fn send(
        &self,
        file: &str,
        mut request: RequestBuilder<WithoutBody>,
    ) -> Result<Response<Body>, ConvertError> {
        if let Ok(token) = env::var("HF_TOKEN") {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        request.call().map_err(|error| self.failed(file, &format!("{error}; check the network")))
    }

    fn url(&self, file: &str) -> String {
        match file {
            LISTING => format!("{}/api/models/{}", endpoint(), self.name),
            _ => format!("{}/{}/resolve/main/{file}", endpoint(), self.name),
        }
    }

    fn partial_size(&self, file: &str) -> u64 {
        self.folder.join(format!("{file}.part")).metadata().map_or(0, |part| part.len())
    }

    fn refused(&self, file: &str, status: StatusCode) -> ConvertError {
        let remedy = match status.as_u16() {
            401 | 403 | 404 => "check the name, and set HF_TOKEN if the model is private",
            _ => RESUME,
        };
        self.failed(file, &format!("the server said {status}; {remedy}"))
    }

    fn failed(&self, file: &str, problem: &str) -> ConvertError {
        ConvertError::Download { url: self.url(file), problem: problem.into() }
    }
}

/// The settings of an HTTP client that trusts the system's certificates and leaves statuses to us.
pub fn https() -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "post-quantum key exchange would add a large C library")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder().tls_config(tls.build()).http_status_as_error(false)
}

fn endpoint() -> String {
    let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    endpoint.trim_end_matches('/').into()
}

fn tag(response: &Response<Body>) -> Option<String> {
    Some(response.headers().get("etag")?.to_str().ok()?.into())
}

fn content_length(response: &Response<Body>) -> Option<u64> {
    response.headers().get("content-length")?.to_str().ok()?.parse().ok()
}
