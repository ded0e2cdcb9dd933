//! The hub's HTTP: what a file is, and a download that resumes and is checked.

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use ring::digest;
use serde::de::DeserializeOwned;
use ureq::{
    Agent, Body, RequestBuilder,
    config::{ConfigBuilder, RedirectAuthHeaders},
    http::{Response, StatusCode},
    tls::{RootCerts, TlsConfig},
    typestate::{AgentScope, WithoutBody},
};

use crate::convert::{ConvertError, Monitor};

/// How long the server may stay silent.
const PATIENCE: Duration = Duration::from_secs(60);
const RESUME: &str = "run the command again to resume";
const MAX_REDIRECTS: usize = 5;
const CHUNK_BYTES: usize = 1 << 18;
const SHA256_DIGITS: usize = 64;

pub struct Client {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
}

/// A file on the hub.
pub struct Remote {
    url: String,
    bytes: u64,
    /// The name of its blob. For a large file that is its SHA-256.
    pub tag: String,
}

impl Remote {
    /// What a download into the folder `blobs` has still to fetch.
    pub fn bytes_lacking_in(&self, blobs: &Path) -> u64 {
        let had = blobs.join(&self.tag).metadata().or_else(|_| self.partial(blobs).metadata());
        self.bytes.saturating_sub(had.map_or(0, |had| had.len()))
    }

    fn partial(&self, blobs: &Path) -> PathBuf {
        blobs.join(format!("{}.part", self.tag))
    }

    fn activity(&self, verb: &str) -> String {
        format!("{verb} {}", self.url.rsplit('/').next().unwrap_or_default())
    }
}

impl Client {
    pub fn new(token: Option<String>) -> Self {
        let config = https()
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE))
            .redirect_auth_headers(RedirectAuthHeaders::SameHost);
        let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let endpoint = endpoint.trim_end_matches('/').into();
        Self { agent: config.build().into(), endpoint, token }
    }

    pub fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T, ConvertError> {
        let url = format!("{}/{path}", self.endpoint);
        let request = self.agent.get(&url).config().timeout_recv_body(Some(PATIENCE));
        let body = self.send(&url, request.build())?.into_body().read_to_vec();
        let body = body.map_err(|error| failed(&url, format!("{error}; {RESUME}")))?;
        serde_json::from_slice(&body).map_err(|error| not_a_hub(&url, error))
    }

    /// Asks the hub itself: the storage that it sends large files' readers to has other tags.
    pub fn describe(&self, path: &str) -> Result<Remote, ConvertError> {
        let mut url = format!("{}/{path}", self.endpoint);
        let first_url = url.clone();
        for _ in 0..MAX_REDIRECTS {
            let request = self.agent.head(&url).config().max_redirects(0).build();
            let response = self.send(&url, request)?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            if let Some(path) = header("location").filter(|place| place.starts_with('/')) {
                let origin: Vec<_> = self.endpoint.split('/').take(3).collect();
                url = origin.join("/") + path;
                continue;
            }
            let tag = header("x-linked-etag").or(header("etag")).unwrap_or_default();
            let tag = tag.trim_start_matches("W/").trim_matches('"');
            let bytes = header("x-linked-size").or(header("content-length"));
            return match bytes.and_then(|bytes| bytes.parse().ok()) {
                Some(bytes) if is_word(tag) => {
                    Ok(Remote { url: first_url, bytes, tag: tag.into() })
                }
                _ => Err(not_a_hub(&url, "the file has no size or no ETag")),
            };
        }
        Err(not_a_hub(&url, "it redirects too often"))
    }

    /// Puts the file in the folder `blobs`, under its tag.
    pub fn download(
        &self,
        remote: &Remote,
        blobs: &Path,
        monitor: &Monitor,
    ) -> Result<(), ConvertError> {
        let blob = blobs.join(&remote.tag);
        if blob.exists() {
            return Ok(());
        }
        let partial = remote.partial(blobs);
        let unwritable = |cause| ConvertError::write(&partial, cause);
        fs::create_dir_all(blobs).map_err(unwritable)?;
        let file = File::options().create(true).read(true).append(true).open(&partial);
        let mut file = file.map_err(unwritable)?;
        file.try_lock()
            .map_err(|_| failed(&remote.url, "another command is fetching it".into()))?;

        let mut start = file.metadata().map_err(unwritable)?.len();
        if start < remote.bytes {
            let mut request = self.agent.get(&remote.url);
            if start > 0 {
                request = request.header("Range", format!("bytes={start}-"));
            }
            let response = self.send(&remote.url, request)?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                start = 0;
                file.set_len(0).map_err(unwritable)?;
            }
            let keep = |bytes: &[u8]| file.write_all(bytes).map_err(unwritable);
            receive(remote, response.into_body(), start, monitor, keep)?;
        }
        if !is_whole(remote, &mut file, monitor).map_err(unwritable)? {
            monitor.check()?;
            fs::remove_file(&partial).map_err(unwritable)?;
            let problem = "what came has the wrong size or checksum; run the command again";
            return Err(failed(&remote.url, problem.into()));
        }
        file.sync_all().and_then(|()| fs::rename(&partial, &blob)).map_err(unwritable)
    }

    fn send(
        &self,
        url: &str,
        mut request: RequestBuilder<WithoutBody>,
    ) -> Result<Response<Body>, ConvertError> {
        let unreachable = |problem| ConvertError::Unreachable { url: url.into(), problem };
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        if setting("HF_HUB_OFFLINE").is_some_and(is_on) {
            return Err(unreachable("HF_HUB_OFFLINE is set".into()));
        }
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let response =
            request.call().map_err(|error| unreachable(format!("{error}; check the network")))?;
        let remedy = match response.status().as_u16() {
            ..=399 => return Ok(response),
            401 | 403 | 404 => {
                "check the folder's path or the hub's name and revision, and for a private model \
                 run `hf auth login` or set HF_TOKEN"
            }
            _ => RESUME,
        };
        Err(failed(url, format!("the server said {}; {remedy}", response.status())))
    }
}

fn receive(
    remote: &Remote,
    body: Body,
    mut done: u64,
    monitor: &Monitor,
    mut keep: impl FnMut(&[u8]) -> Result<(), ConvertError>,
) -> Result<(), ConvertError> {
    // A read can block for good, so it has a thread, and this one watches for Ctrl-C.
    let (sender, chunks) = mpsc::sync_channel(16);
    let mut body = body.into_reader().take(remote.bytes - done + 1);
    thread::spawn(move || {
        let mut buffer = vec![0; CHUNK_BYTES];
        while sender.send(body.read(&mut buffer).map(|read| buffer[..read].to_vec())).is_ok() {}
    });
    let activity = remote.activity("downloading");
    let mut heard = Instant::now();
    loop {
        monitor.check()?;
        match chunks.recv_timeout(Duration::from_millis(100)) {
            Ok(Ok(bytes)) if bytes.is_empty() => return Ok(()),
            Ok(Ok(bytes)) => {
                keep(&bytes)?;
                done += bytes.len() as u64;
                heard = Instant::now();
                (monitor.progress)(&activity, done, remote.bytes);
            }
            Ok(Err(error)) => return Err(failed(&remote.url, format!("{error}; {RESUME}"))),
            Err(_) if heard.elapsed() < PATIENCE => {}
            Err(_) => return Err(failed(&remote.url, format!("it stalled; {RESUME}"))),
        }
    }
}

/// Whether `file` has the size that the hub gave, and the checksum if it gave one. False too if
/// the check is interrupted.
fn is_whole(remote: &Remote, file: &mut File, monitor: &Monitor) -> io::Result<bool> {
    let has_size = file.metadata()?.len() == remote.bytes;
    if !has_size || remote.tag.len() != SHA256_DIGITS {
        return Ok(has_size);
    }
    let mut sum = digest::Context::new(&digest::SHA256);
    let mut buffer = vec![0; CHUNK_BYTES];
    file.rewind()?;
    while let read @ 1.. = file.read(&mut buffer)?
        && monitor.check().is_ok()
    {
        sum.update(&buffer[..read]);
        (monitor.progress)(&remote.activity("checking"), file.stream_position()?, remote.bytes);
    }
    let digits: String = sum.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(digits == remote.tag)
}

/// Whether it is safe as one part of a path or of a URL.
pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

pub fn setting(variable: &str) -> Option<String> {
    env::var(variable).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn failed(url: &str, problem: String) -> ConvertError {
    ConvertError::Download { url: url.into(), problem }
}

fn not_a_hub(url: &str, problem: impl std::fmt::Display) -> ConvertError {
    failed(url, format!("the reply is not a hub's ({problem}); check HF_ENDPOINT"))
}

/// The settings of an HTTP client that trusts the system's certificates and leaves statuses to us.
pub fn https() -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "post-quantum key exchange would add a large C library")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder().tls_config(tls.build()).http_status_as_error(false)
}
