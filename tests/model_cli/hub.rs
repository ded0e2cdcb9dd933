//! Downloads, from a stand-in for the hub on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;

use crate::{CHECKPOINT, Desk, expect_error, finish, signal, wait_for};

const WEIGHTS: &str = "model.safetensors";
const FILES: [&str; 4] = ["config.json", "preprocessor_config.json", "tokenizer.json", WEIGHTS];
const IN_CACHE: &str = "hub/models--lab--demo";

/// What the hub does with requests for the weights, and what it has been asked.
#[derive(Default)]
struct State {
    /// Stop after this many bytes.
    budget: Option<usize>,
    /// Then keep the connection open.
    hang: bool,
    claimed_size: Option<u64>,
    claimed_tag: Option<String>,
    /// Every request must bring it.
    token: Option<&'static str>,
    commit: u32,
    starts: Vec<usize>,
}

/// Serves the demo checkpoint as `lab/demo`.
struct Hub {
    endpoint: String,
    state: Arc<Mutex<State>>,
}

fn sha256(name: &str) -> String {
    let sum = Command::new("sha256sum").arg(format!("{CHECKPOINT}/{name}")).output().unwrap();
    String::from_utf8(sum.stdout[..64].into()).unwrap()
}

impl State {
    /// The status and headers, and the body.
    fn reply(&mut self, request: &[String]) -> (String, Vec<u8>) {
        let header = |name: &str| request.iter().find_map(|line| line.strip_prefix(name));
        let [method, path, _] = request[0].split(' ').collect::<Vec<_>>()[..] else { panic!() };
        let empty = |head: &str| (format!("{head}\r\nContent-Length: 0"), Vec::new());
        let commit = format!("{:040}", self.commit);
        if header("authorization: Bearer ") != self.token {
            return empty("401 -");
        }
        if path == "/api/models/lab/demo/revision/main" {
            let siblings = FILES.map(|name| json!({ "rfilename": name }));
            let listing = json!({ "sha": commit, "siblings": siblings }).to_string();
            return (format!("200 -\r\nContent-Length: {}", listing.len()), listing.into());
        }
        if let Some(name) = path.strip_prefix(&format!("/lab/demo/resolve/{commit}/")) {
            return empty(&format!("307 -\r\nLocation: /files/{name}"));
        }
        let Some(name) = path.strip_prefix("/files/") else { return empty("404 -") };
        let file = fs::read(format!("{CHECKPOINT}/{name}")).unwrap();
        if method == "HEAD" {
            let size = self.claimed_size.unwrap_or(file.len() as u64);
            let tag = self.claimed_tag.clone().filter(|_| name == WEIGHTS);
            let tag = tag.unwrap_or_else(|| sha256(name));
            return (format!("200 -\r\nContent-Length: {size}\r\nETag: \"{tag}\""), Vec::new());
        }
        let range = header("range: bytes=");
        let start = range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
        let mut body = file[start..].to_vec();
        let head = format!("{} -\r\nContent-Length: {}", range.map_or(200, |_| 206), body.len());
        if name == WEIGHTS {
            self.starts.push(start);
            body.truncate(self.budget.unwrap_or(usize::MAX));
        }
        (head, body)
    }
}

impl Hub {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let hub = Self { endpoint, state: state.clone() };
        thread::spawn(move || {
            let mut hanging = Vec::new();
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let mut state = state.lock().unwrap();
                let (head, body) = state.reply(&request);
                let head = format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n");
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
                hanging.extend(state.hang.then_some(stream));
            }
        });
        hub
    }

    fn command(&self, desk: &Desk, name: &str) -> Command {
        let mut command = desk.command(&["model", "convert", name, "--out", "out.gguf"]);
        command.env("HF_ENDPOINT", &self.endpoint).env("NO_PROXY", "127.0.0.1");
        command
    }

    fn convert(&self, desk: &Desk, change: impl FnOnce(&mut State)) -> Child {
        change(&mut self.state.lock().unwrap());
        self.command(desk, "lab/demo").spawn().unwrap()
    }
}

#[test]
fn a_download_survives_ctrl_c_and_a_dropped_line_and_is_checked() {
    let desk = Desk::new();
    let hub = Hub::start();
    expect_error(hub.command(&desk, "lab/other").spawn().unwrap(), "404");
    for typo in ["./typo", "checkpoint/typo"] {
        expect_error(hub.command(&desk, typo).spawn().unwrap(), "neither a folder nor a hub name");
    }
    expect_error(hub.convert(&desk, |hub| hub.claimed_size = Some(1 << 60)), "not enough disk");
    let lying = State { claimed_tag: Some("0".repeat(64)), ..State::default() };
    expect_error(hub.convert(&desk, |hub| *hub = lying), "wrong size or checksum");

    let stalling = State { budget: Some(1000), hang: true, ..State::default() };
    let stalled = hub.convert(&desk, |hub| *hub = stalling);
    let cache = desk.path("cache/huggingface").join(IN_CACHE);
    let partial = cache.join(format!("blobs/{}.part", sha256(WEIGHTS)));
    wait_for(|| partial.metadata().ok().filter(|partial| partial.len() == 1000));
    signal(&stalled.id().to_string(), "INT");
    expect_error(stalled, "interrupted");
    expect_error(hub.convert(&desk, |hub| hub.hang = false), "resume");
    assert!(!desk.path("out.gguf").exists());

    finish(hub.convert(&desk, |hub| hub.budget = None), 0);
    assert_eq!(hub.state.lock().unwrap().starts, [0, 1000, 2000]);
    let commit = fs::read_to_string(cache.join("refs/main")).unwrap();
    let weights = |folder: &Path| fs::read(folder.join(WEIGHTS)).unwrap();
    assert!(weights(&cache.join("snapshots").join(commit)) == weights(Path::new(CHECKPOINT)));
}

#[test]
fn the_login_and_the_cache_are_the_standard_ones_and_the_commit_is_recorded() {
    let desk = Desk::new();
    let hub = Hub::start();
    // A folder with the owner's name does not make the hub's name a path.
    fs::create_dir(desk.path("lab")).unwrap();
    let convert = |offline: &str| {
        let mut command = hub.command(&desk, "lab/demo");
        command.env("HF_HOME", desk.path("lab")).env("HF_HUB_OFFLINE", offline).spawn().unwrap()
    };
    hub.state.lock().unwrap().token = Some("hf_secret");
    expect_error(convert("0"), "hf auth login");
    fs::write(desk.path("lab/token"), "hf_secret\n").unwrap();
    for (commit, offline, recorded) in [(1, "0", 1), (2, "0", 2), (3, "1", 2)] {
        hub.state.lock().unwrap().commit = commit;
        finish(convert(offline), 0);
        let card = desk.ok(&["model", "inspect", "out.gguf"]);
        assert_eq!(card["name"], "lab/demo");
        assert_eq!(card["revision"], format!("{recorded:040}"));
    }
    assert_eq!(hub.state.lock().unwrap().starts, [0]);
    assert!(desk.path("lab").join(IN_CACHE).join("refs/main").exists());
}
