//! The parent's side. Threads own the pipes, so a frozen child blocks no caller.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, ChildStderr, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use image::RgbImage;
use rustix::process::Signal;
use tendon_model::{Card, Vocabulary};

use super::{
    LocalOptions, WORKER_COMMAND, is_demo, open_model,
    wire::{self, Event, Request, Setup},
};
use crate::{
    Policy, PolicyError, Progress, Question, Reply, Token, actions::Action, prompt,
    widths::PassCosts,
};

/// The longest side of a frame, in pixels.
const MAX_FRAME_SIDE: u32 = 8192;

/// How long a blocking call lets the child stay silent. Mapping 15 GB from a slow card is silent.
const PATIENCE: Duration = Duration::from_secs(600);

/// OpenMP's threads sleep after this many spins, about 50 µs. Spinning for longer wastes the
/// core that a displaced thread needs.
const SPINS_BEFORE_SLEEP: &str = "3000";

/// A model running in a child process, which ends when this is dropped.
pub struct LocalPolicy {
    options: LocalOptions,
    child: Child,
    requests: mpsc::Sender<Vec<u8>>,
    events: mpsc::Receiver<Event>,
    last_words: Option<JoinHandle<String>>,
    failure: Option<PolicyError>,
    description: String,
    costs: Option<PassCosts>,
    card: Card,
    vocabulary: Vocabulary,
    has_frame: bool,
    /// Only the reply with this number is wanted.
    question_number: u64,
    unfinished: String,
    own_action: Option<Action>,
}

/// A forced answer, and what the model would have done.
pub struct Rehearsal {
    /// The forced tokens, with the passes and time that they took.
    pub reply: Reply,
    /// The model's likeliest action token at each of the forced action's positions.
    pub own_action: Option<Action>,
}

impl LocalPolicy {
    /// Starts the child, and returns once the model is loaded and warm.
    ///
    /// Call it from an ordinary thread: a child inherits real-time scheduling.
    pub fn start(options: &LocalOptions) -> Result<Self, PolicyError> {
        Self::spawn(options, false)
    }

    /// Starts the baseline for benchmarks: llama.cpp's default settings, a token at a time.
    pub fn start_stock(options: &LocalOptions) -> Result<Self, PolicyError> {
        Self::spawn(&LocalOptions { draft: false, ..options.clone() }, true)
    }

    fn spawn(options: &LocalOptions, stock: bool) -> Result<Self, PolicyError> {
        let file = open_model(options.model.as_deref())?;
        let unstarted =
            |error| PolicyError::Crashed { reason: format!("it did not start: {error}") };
        let mut command = Command::new(env::current_exe().map_err(unstarted)?);
        // In a group of its own, Ctrl-C reaches only the parent, which first stops the arm.
        command.arg(WORKER_COMMAND).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Otherwise ggml attaches a debugger before it aborts.
        command.env("GGML_NO_BACKTRACE", "1");
        if !stock && env::var_os("GOMP_SPINCOUNT").is_none() {
            command.env("GOMP_SPINCOUNT", SPINS_BEFORE_SLEEP);
        }
        let mut child = command.spawn().map_err(unstarted)?;

        let (requests, outbox) = mpsc::channel::<Vec<u8>>();
        let mut input = child.stdin.take().expect("piped");
        thread::spawn(move || outbox.iter().try_for_each(|bytes| input.write_all(&bytes)));
        let (inbox, events) = mpsc::channel();
        let mut output = BufReader::new(child.stdout.take().expect("piped"));
        thread::spawn(move || {
            while wire::receive(&mut output).is_some_and(|event| inbox.send(event).is_ok()) {}
        });
        let errors = child.stderr.take().expect("piped");

        let mut policy = Self {
            options: options.clone(),
            child,
            requests,
            events,
            last_words: Some(thread::spawn(move || last_words(errors))),
            failure: None,
            description: String::new(),
            costs: None,
            card: file.card,
            vocabulary: file.vocabulary,
            has_frame: false,
            question_number: 0,
            unfinished: String::new(),
            own_action: None,
        };
        let model = options.model.clone().map(Into::into);
        policy.send(wire::encode(&Setup { options: options.clone(), model, stock }))?;
        while policy.description.is_empty() {
            policy.wait_for_news()?;
        }
        Ok(policy)
    }

    /// Seconds for a pass at each width, if warming up timed them.
    pub fn pass_costs(&self) -> Option<&PassCosts> {
        self.costs.as_ref()
    }

    /// What the model says about itself.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// Its tokenizer.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    /// Looks, asks and blocks until the reply, for callers that hold no arm.
    pub fn answer(&mut self, frame: &RgbImage, question: &Question) -> Result<Reply, PolicyError> {
        self.look(frame)?;
        self.ask(question)?;
        self.wait_for_reply()
    }

    /// As `answer`, but forces `tokens` through the decoder in place of the model's choices.
    pub fn rehearse(
        &mut self,
        frame: &RgbImage,
        question: &Question,
        tokens: &[Token],
    ) -> Result<Rehearsal, PolicyError> {
        self.look(frame)?;
        self.send_question(question, Some(tokens.to_vec()))?;
        Ok(Rehearsal { reply: self.wait_for_reply()?, own_action: self.own_action })
    }

    fn wait_for_reply(&mut self) -> Result<Reply, PolicyError> {
        loop {
            if let Progress::Done(reply) = self.wait_for_news()? {
                return Ok(*reply);
            }
        }
    }

    fn wait_for_news(&mut self) -> Result<Progress, PolicyError> {
        match self.poll(PATIENCE)? {
            Progress::Silent => {
                let reason = format!("it made no progress for {} s", PATIENCE.as_secs());
                Err(PolicyError::Crashed { reason })
            }
            news => Ok(news),
        }
    }

    fn send_question(
        &mut self,
        question: &Question,
        forced: Option<Vec<Token>>,
    ) -> Result<(), PolicyError> {
        self.check_instruction(&question.instruction)?;
        if !self.has_frame {
            return Err(PolicyError::NoFrame);
        }
        self.question_number += 1;
        self.unfinished.clear();
        let (number, question) = (self.question_number, question.clone());
        self.send(wire::encode(&Request::Ask { number, question, forced }))
    }

    fn send(&mut self, bytes: Vec<u8>) -> Result<(), PolicyError> {
        // If the child has gone, the next `poll` finds out why.
        let _ = self.requests.send(bytes);
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Explains why the child's output has ended.
    fn crash(&mut self) -> PolicyError {
        // Its pipes close a moment before its status can be read.
        let deadline = Instant::now() + Duration::from_millis(20);
        let mut status = None;
        while Instant::now() < deadline
            && (status.is_none() || self.last_words.as_ref().is_some_and(|w| !w.is_finished()))
        {
            status = self.child.try_wait().ok().flatten();
            thread::yield_now();
        }
        let mut reason = match status {
            Some(status) if status.signal() == Some(Signal::KILL.as_raw()) => {
                "it was killed, perhaps for lack of memory; if so, try a smaller level".into()
            }
            Some(status) => status.to_string(),
            None => "it stopped answering".into(),
        };
        let words =
            self.last_words.take_if(|words| words.is_finished()).and_then(|w| w.join().ok());
        if let Some(words) = words.filter(|words| !words.is_empty()) {
            reason = format!("{reason}, after saying: {words}");
        }
        PolicyError::Crashed { reason }
    }
}

impl Policy for LocalPolicy {
    /// Model, level, backend, vector instructions and threads.
    fn description(&self) -> &str {
        &self.description
    }

    fn check_instruction(&self, instruction: &str) -> Result<(), PolicyError> {
        prompt::check_instruction(&self.vocabulary, instruction)
    }

    fn wants_marker(&self) -> bool {
        is_demo(&self.card)
    }

    fn pid(&self) -> Option<u32> {
        Some(self.child.id())
    }

    /// The old child ends first, since two models may not fit in memory.
    fn restart(&mut self) -> Result<(), PolicyError> {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        Self::start(&self.options).map(|fresh| *self = fresh)
    }

    fn begin_episode(&mut self) -> Result<(), PolicyError> {
        self.question_number += 1;
        self.send(wire::encode(&Request::BeginEpisode))
    }

    fn look(&mut self, frame: &RgbImage) -> Result<(), PolicyError> {
        let (width, height) = frame.dimensions();
        if width.min(height) == 0 || width.max(height) > MAX_FRAME_SIDE {
            return Err(PolicyError::FrameSize { width, height, limit: MAX_FRAME_SIDE });
        }
        let mut bytes = wire::encode(&Request::Look { width, height });
        bytes.extend_from_slice(frame);
        self.has_frame = true;
        self.send(bytes)
    }

    fn ask(&mut self, question: &Question) -> Result<(), PolicyError> {
        self.send_question(question, None)
    }

    fn poll(&mut self, mut wait: Duration) -> Result<Progress, PolicyError> {
        let mut progress = Progress::Silent;
        // Everything queued is read, so that old heartbeats do not hide a later freeze.
        while self.failure.is_none() {
            match self.events.recv_timeout(wait) {
                Ok(Event::Done { number, reply, own_action }) if number == self.question_number => {
                    self.own_action = own_action;
                    return Ok(Progress::Done(reply));
                }
                Ok(Event::Writing { number, tokens }) if number == self.question_number => {
                    self.unfinished = self.vocabulary.decode(&tokens);
                }
                Ok(Event::Working | Event::Writing { .. } | Event::Done { .. }) => {}
                Ok(Event::Ready { description, costs }) => {
                    (self.description, self.costs) = (description, costs)
                }
                Ok(Event::Failed(message)) => self.failure = Some(PolicyError::Model(message)),
                Err(RecvTimeoutError::Disconnected) => self.failure = Some(self.crash()),
                Err(RecvTimeoutError::Timeout) => break,
            }
            (progress, wait) = (Progress::Working, Duration::ZERO);
        }
        self.failure.clone().map_or(Ok(progress), Err)
    }

    fn prompt(&self, question: &Question) -> String {
        prompt::text(self.card.prompt_format, &question.instruction, question.gripper)
    }

    fn unfinished(&self) -> &str {
        self.unfinished.trim_start()
    }
}

impl Drop for LocalPolicy {
    fn drop(&mut self) {
        // Both fail only if it has already been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The last two lines of the child's standard error, which is where an abort says why.
fn last_words(errors: ChildStderr) -> String {
    let mut last = [String::new(), String::new()];
    for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
        last = [std::mem::take(&mut last[1]), String::from_utf8_lossy(&line).into_owned()];
    }
    last.join(" ").trim().into()
}
