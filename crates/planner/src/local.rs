//! A pair of GGUF files, run by llama.cpp in a child process of this program.

use std::ffi::{CString, OsString};
use std::io::{self, Read};
use std::time::Duration;

use image::RgbImage;
use serde::{Deserialize, Serialize};
use tendon_model::chat::ChatModel;
use tendon_model::child::{self, Child};
use tendon_model::{Device, Heartbeat, Tuning};

use crate::interface::{shrunk, wait};
use crate::{Answer, ChatFiles, Form, Part, PlannerError, VisionLanguage};

/// The hidden subcommand that must call [`serve`].
pub const WORKER_COMMAND: &str = "planner-worker";
/// Mapping a large model from a slow card takes minutes.
const LOADING_TIME: Duration = Duration::from_secs(600);

/// Paths as bytes, since they need not be UTF-8.
#[derive(Serialize, Deserialize)]
struct Setup {
    model: OsString,
    mmproj: OsString,
    threads: usize,
}

/// The pictures' pixels follow its line.
#[derive(Serialize, Deserialize)]
struct Request {
    pieces: Vec<Piece>,
    form: Form,
    max_tokens: usize,
}

#[derive(Serialize, Deserialize)]
enum Piece {
    Text(String),
    Picture { width: u32, height: u32 },
}

#[derive(Serialize, Deserialize)]
enum Event {
    Ready,
    Done(Answer),
    Failed(String),
}

/// A model in a child process, which ends when this is dropped.
pub struct LocalModel {
    name: String,
    setup: Setup,
    timeout: Duration,
    /// An unanswered question ends the child, and the next one starts another.
    child: Option<Child<Event>>,
}

impl LocalModel {
    /// Returns once the model is loaded. `timeout` is for each answer.
    ///
    /// Use it from ordinary threads only: a child inherits real-time scheduling.
    pub fn start(
        files: ChatFiles,
        threads: usize,
        timeout: Duration,
    ) -> Result<Self, PlannerError> {
        let name = files.model.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let setup = Setup { model: files.model.into(), mmproj: files.mmproj.into(), threads };
        let mut child = spawn(&setup)?;
        wait(LOADING_TIME, &mut || true, |time| next_event(&mut child, time))?;
        Ok(Self { name, setup, timeout, child: Some(child) })
    }
}

impl VisionLanguage for LocalModel {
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
        let mut pieces = Vec::new();
        let mut pixels = Vec::new();
        for part in parts {
            pieces.push(match part {
                Part::Text(text) => Piece::Text(text.clone()),
                Part::Image(picture) => {
                    let picture = shrunk(picture)?;
                    pixels.extend_from_slice(&picture);
                    Piece::Picture { width: picture.width(), height: picture.height() }
                }
            });
        }
        let mut child = self.child.take().map_or_else(|| spawn(&self.setup), Ok)?;
        child.send(&Request { pieces, form, max_tokens }, &pixels);
        let answer = wait(self.timeout, keep_waiting, |time| match next_event(&mut child, time)? {
            Some(Event::Done(answer)) => Ok(Some(answer)),
            _ => Ok(None),
        });
        match answer {
            Ok(_) => self.child = Some(child),
            // Freeing gigabytes takes a while, and the caller may have an arm to watch.
            Err(_) => drop(std::thread::spawn(move || drop(child))),
        }
        answer
    }
}

fn spawn(setup: &Setup) -> Result<Child<Event>, PlannerError> {
    let child = Child::spawn(WORKER_COMMAND, Tuning::Tendon)
        .map_err(|error| PlannerError::Model(format!("it did not start: {error}")))?;
    child.send(setup, &[]);
    Ok(child)
}

fn next_event(child: &mut Child<Event>, time: Duration) -> Result<Option<Event>, PlannerError> {
    match child.event(time) {
        Ok(Some(Event::Failed(reason))) | Err(reason) => Err(PlannerError::Model(reason)),
        Ok(event) => Ok(event),
    }
}

/// The child's side. It returns only after a failure, which it has told the parent of.
pub fn serve() {
    if let Err(failure) = work() {
        child::tell(&Event::Failed(failure.to_string()));
    }
}

fn work() -> Result<(), Box<dyn std::error::Error>> {
    let setup: Setup = child::receive(&mut io::stdin().lock())
        .ok_or("this command is only for Tendon's own use")?;
    let requests = child::requests(read_request);
    let device = Device::open(setup.threads, Heartbeat(Box::new(|| ())))?;
    let files = ChatFiles { model: setup.model.into(), mmproj: setup.mmproj.into() };
    let mut model = ChatModel::load(&files, &device)?;
    child::tell(&Event::Ready);
    for (parts, form, max_tokens) in requests {
        let grammar = form.grammar().map(CString::new).transpose()?;
        child::tell(&Event::Done(model.answer(&parts, max_tokens, grammar.as_deref())?));
    }
    Ok(())
}

fn read_request() -> Option<(Vec<Part>, Form, usize)> {
    let mut input = io::stdin().lock();
    let Request { pieces, form, max_tokens } = child::receive(&mut input)?;
    let read_part = |piece| match piece {
        Piece::Text(text) => Some(Part::Text(text)),
        Piece::Picture { width, height } => {
            let mut picture = RgbImage::new(width, height);
            input.read_exact(&mut picture).ok().map(|()| Part::Image(picture))
        }
    };
    Some((pieces.into_iter().map(read_part).collect::<Option<_>>()?, form, max_tokens))
}
