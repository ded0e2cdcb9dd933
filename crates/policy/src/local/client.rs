//! The parent's side.

use std::time::Duration;

use image::RgbImage;
use serde::Serialize;
use tendon_model::{Card, ModelFile, Tuning, child::Child};

use super::{
    LocalOptions, WORKER_COMMAND,
    wire::{Asked, Event, Request, Setup, Workings},
};
use crate::{
    Cadence, Head, Policy, PolicyError, PolicyInfo, Progress, Question, Reply, Steer, Token,
    prompt, shapes::Shapes,
};

/// The longest side of a frame, in pixels.
const MAX_FRAME_SIDE: u32 = 8192;

/// How long a blocking call lets the child stay silent. Mapping 15 GB from a slow card is silent.
const PATIENCE: Duration = Duration::from_secs(600);

/// Bridge's rate. As poses, a chunk is not spoilt by the arm's having moved on since its frame.
const HEAD_CADENCE: Cadence =
    Cadence { step_seconds: 0.2, as_poses: true, prefetch: true, blend_steps: 1 };

/// A model running in a child process, which ends when this is dropped.
pub struct LocalPolicy {
    options: LocalOptions,
    child: Child<Event>,
    failure: Option<PolicyError>,
    info: PolicyInfo,
    /// The device's shapes, if they come from timing it.
    pub(crate) shapes: Option<Shapes>,
    pub(crate) file: ModelFile,
    has_frame: bool,
    /// Only the reply with this number is wanted.
    question_number: u64,
    unfinished: String,
    /// Of the last answer.
    pub(crate) workings: Workings,
}

impl LocalPolicy {
    /// Starts the child, and returns once the model is loaded and warm.
    ///
    /// Call it from an ordinary thread: a child inherits real-time scheduling.
    pub fn start(options: &LocalOptions) -> Result<Self, PolicyError> {
        Self::spawn(options.open()?, options, false)
    }

    /// Starts the baseline for benchmarks: llama.cpp's default settings, a token at a time.
    pub fn start_stock(options: &LocalOptions) -> Result<Self, PolicyError> {
        let stock = LocalOptions { draft: false, head: Head::Tokens, ..options.clone() };
        Self::spawn(options.open()?, &stock, true)
    }

    fn spawn(file: ModelFile, options: &LocalOptions, stock: bool) -> Result<Self, PolicyError> {
        let fingerprint = file.fingerprint().into();
        let tuning = if stock { Tuning::Stock } else { Tuning::Tendon };
        let child = Child::spawn(WORKER_COMMAND, tuning).map_err(|error| PolicyError::Crashed {
            reason: format!("it did not start: {error}"),
        })?;
        let mut policy = Self {
            options: options.clone(),
            child,
            failure: None,
            info: PolicyInfo {
                description: String::new(),
                fingerprint: options.fingerprint(&file),
                needs: (&file.card).into(),
                cadence: (options.head != Head::Tokens)
                    .then_some(Cadence { prefetch: options.prefetch, ..HEAD_CADENCE }),
                head: options.head,
                file_bytes: Some(file.size()),
            },
            shapes: None,
            file,
            has_frame: false,
            question_number: 0,
            unfinished: String::new(),
            workings: Workings::default(),
        };
        let model = options.model.clone().map(Into::into);
        policy.send(&Setup { options: options.clone(), model, fingerprint, stock }, &[])?;
        while policy.info.description.is_empty() {
            policy.wait_for_news()?;
        }
        Ok(policy)
    }

    /// What the model says about itself.
    pub fn card(&self) -> &Card {
        &self.file.card
    }

    /// Looks, asks and blocks until the reply, for callers that hold no arm.
    pub fn answer(&mut self, frame: &RgbImage, question: &Question) -> Result<Reply, PolicyError> {
        self.look(frame)?;
        self.ask(question)?;
        self.wait_for_reply()
    }

    pub(crate) fn wait_for_reply(&mut self) -> Result<Reply, PolicyError> {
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

    /// As `ask`, but any `forced` tokens go through the decoder in place of the model's choices.
    pub(crate) fn send_question(
        &mut self,
        question: &Question,
        forced: Option<Vec<Token>>,
    ) -> Result<(), PolicyError> {
        self.check_instruction(&question.instruction)?;
        self.check_steer(&question.steer)?;
        if !self.has_frame {
            return Err(PolicyError::NoFrame);
        }
        self.question_number += 1;
        self.unfinished.clear();
        let asked = Box::new(Asked { question: question.clone(), forced });
        self.send(&Request::Ask { number: self.question_number, asked }, &[])
    }

    fn send(&mut self, message: &impl Serialize, attached: &[u8]) -> Result<(), PolicyError> {
        self.child.send(message, attached);
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl Policy for LocalPolicy {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn check_instruction(&self, instruction: &str) -> Result<(), PolicyError> {
        prompt::check_instruction(&self.file.vocabulary, instruction)
    }

    fn check_steer(&self, steer: &Steer) -> Result<(), PolicyError> {
        steer.check(self.card().dialect(), self.options.head)
    }

    fn pid(&self) -> Option<u32> {
        Some(self.child.pid())
    }

    /// The old child ends first, since two models may not fit in memory.
    fn restart(&mut self) -> Result<(), PolicyError> {
        self.child.end();
        let file = self.options.open()?;
        if file.fingerprint() != self.file.fingerprint() {
            return Err(file.changed().into());
        }
        Self::spawn(file, &self.options, false).map(|fresh| *self = fresh)
    }

    fn begin_episode(&mut self) -> Result<(), PolicyError> {
        self.question_number += 1;
        self.send(&Request::BeginEpisode, &[])
    }

    fn look(&mut self, frame: &RgbImage) -> Result<(), PolicyError> {
        let (width, height) = frame.dimensions();
        if width.min(height) == 0 || width.max(height) > MAX_FRAME_SIDE {
            return Err(PolicyError::FrameSize { width, height, limit: MAX_FRAME_SIDE });
        }
        self.has_frame = true;
        self.send(&Request::Look { width, height }, frame)
    }

    fn ask(&mut self, question: &Question) -> Result<(), PolicyError> {
        self.send_question(question, None)
    }

    fn poll(&mut self, mut wait: Duration) -> Result<Progress, PolicyError> {
        let mut progress = Progress::Silent;
        // Everything queued is read, so that old heartbeats do not hide a later freeze.
        while self.failure.is_none() {
            let Some(event) = self.child.event(wait).transpose() else { break };
            // An overwritten file explains a crash, and makes an answer a mix of two models.
            if matches!(event, Ok(Event::Done { .. } | Event::Failed(_)) | Err(_))
                && let Err(changed) = self.file.check_unchanged()
            {
                self.failure = Some(changed.into());
                break;
            }
            match event {
                Ok(Event::Done { number, reply, workings }) if number == self.question_number => {
                    self.workings = workings;
                    return Ok(Progress::Done(reply));
                }
                Ok(Event::Writing { number, tokens }) if number == self.question_number => {
                    self.unfinished = self.file.vocabulary.decode(&tokens);
                }
                Ok(Event::Working | Event::Writing { .. } | Event::Done { .. }) => {}
                Ok(Event::Ready { description, shapes }) => {
                    self.info.description = description;
                    self.shapes = shapes;
                }
                Ok(Event::Failed(message)) => self.failure = Some(PolicyError::Model(message)),
                Err(reason) => self.failure = Some(PolicyError::Crashed { reason }),
            }
            (progress, wait) = (Progress::Working, Duration::ZERO);
        }
        self.failure.clone().map_or(Ok(progress), Err)
    }

    fn prompt(&self, question: &Question) -> String {
        prompt::text(self.card().dialect(), &question.instruction, question.gripper)
    }

    fn unfinished(&self) -> &str {
        self.unfinished.trim_start()
    }
}
