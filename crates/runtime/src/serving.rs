//! The model's side of `tendon serve`: one question at a time, each as if it were the first.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::bail;
use image::RgbImage;
use serde::Serialize;
use tendon_model::GripperPoint;
use tendon_motion::safety::check_actions;
use tendon_policy::{
    Head, LONGEST_SILENCE, LocalPolicy, Policy, PolicyError, Progress, Question, Reply,
};
use tendon_remote::server::{
    self, Access, Description, Job, Observation, Offer, Reason, Refusal, Served, Service,
};
use tracing::{info, warn};

use crate::http;
use crate::locator::{GripperLocator, NotLocated};

/// How often an idle model's process is checked on.
const CHECK_PERIOD: Duration = Duration::from_millis(100);
const RESTART_PAUSE: Duration = Duration::from_secs(5);

/// Who may ask, and how they are answered.
pub struct ServeOptions {
    /// Who may.
    pub access: Access,
    /// How many questions may wait.
    pub queue: usize,
    /// Each chunk is filled up to this many steps.
    pub pad_to: usize,
    /// The model knows only the simulator.
    pub is_demo: bool,
}

/// Where a server answers.
#[derive(Serialize, derive_more::Display)]
#[display("openpi and vla-eval: {websocket}\nOpenVLA: {act}\nHealth: {health}")]
pub struct Endpoints {
    address: std::net::SocketAddr,
    websocket: String,
    act: String,
    health: String,
}

/// A loaded model and its detector.
#[allow(missing_docs)]
pub struct Answerer {
    pub policy: LocalPolicy,
    pub locator: GripperLocator,
}

/// Why a question has no answer.
#[derive(derive_more::From)]
enum Unanswered {
    Refused(Refusal),
    /// The model must be loaded again.
    Failed(PolicyError),
}

impl Answerer {
    /// Serves until a signal, after telling `announce` where.
    pub fn serve(
        self,
        listener: TcpListener,
        options: ServeOptions,
        announce: impl FnOnce(&Endpoints) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let ServeOptions { access, queue, pad_to, is_demo } = options;
        let address = listener.local_addr()?;
        let endpoints = Endpoints {
            address,
            websocket: access.url("ws", address),
            act: access.url("http", address) + "/act",
            health: access.url("http", address) + "/healthz",
        };
        let (jobs, queue) = mpsc::sync_channel(queue);
        let is_healthy = Arc::new(AtomicBool::new(true));
        let service =
            Service { model: self.describe(is_demo), jobs, is_healthy: is_healthy.clone(), pad_to };
        let (working, ended) = tokio::sync::oneshot::channel::<()>();
        std::thread::spawn(move || {
            let _working = working;
            self.work(&queue, &is_healthy)
        });
        http::block_until_signal(async {
            announce(&endpoints)?;
            tokio::select! {
                never = server::serve(listener.try_into()?, access, Offer::Model(service)) => match never {},
                _ = ended => bail!("the thread that runs the model has died; please report this bug"),
            }
        })
    }

    fn describe(&self, is_for_simulator: bool) -> Description {
        let (info, card) = (self.policy.info(), self.policy.card());
        let takes_pixel = info.needs.takes_pixel;
        Description {
            words: info.description.clone(),
            image_size: card.image_size,
            gripper_point: if takes_pixel { card.gripper_point } else { GripperPoint::None },
            unnorm_key: card.unnorm_key.clone(),
            is_for_simulator,
        }
    }

    /// Until there can be no more jobs. A model that crashes or hangs is loaded again.
    fn work(mut self, jobs: &Receiver<Job>, is_healthy: &AtomicBool) {
        loop {
            let outcome = match jobs.recv_timeout(CHECK_PERIOD) {
                Ok(job) if job.reply.is_closed() => Ok(()),
                Ok(job) => self.reply_to(job),
                Err(RecvTimeoutError::Timeout) => self.policy.poll(Duration::ZERO).map(drop),
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let Err(failure) = outcome else { continue };
            is_healthy.store(false, Ordering::Relaxed);
            jobs.try_iter().for_each(drop);
            warn!("Warning: {failure}. Loading the model again.");
            while let Err(failure) = self.policy.restart() {
                warn!("Warning: {failure}. Trying again in {RESTART_PAUSE:?}.");
                jobs.try_iter().for_each(drop);
                std::thread::sleep(RESTART_PAUSE);
            }
            is_healthy.store(true, Ordering::Relaxed);
            info!("The model is back.");
        }
    }

    fn reply_to(&mut self, job: Job) -> Result<(), PolicyError> {
        let reply = match self.answer(job.observation) {
            Ok(served) => Ok(served),
            Err(Unanswered::Refused(refusal)) => Err(refusal),
            // The reply's channel is dropped, which tells the client so.
            Err(Unanswered::Failed(failure)) => return Err(failure),
        };
        let _ = job.reply.send(reply);
        Ok(())
    }

    fn answer(&mut self, asked: Observation) -> Result<Served, Unanswered> {
        let Observation { frame, instruction, gripper, steer } = asked;
        let checked = self.policy.check_instruction(&instruction);
        if let Err(error) = checked.and_then(|()| self.policy.check_steer(&steer)) {
            return Err(Refusal(Reason::BadRequest, error.to_string()).into());
        }
        if self.policy.info().head == Head::Query {
            // The plan that it holds may be about another client's scene.
            self.policy.begin_episode()?;
        }
        self.policy.look(&frame)?;
        let takes_pixel = self.policy.info().needs.takes_pixel;
        let located = takes_pixel.then(|| gripper.map_or_else(|| self.locate(&frame), Ok));
        let gripper = located.transpose().map_err(|why| {
            Refusal(Reason::GripperLost, format!("{why}; {}, or send `gripper`", why.remedy()))
        })?;
        let pixel = gripper.unwrap_or_default();
        let question = Question { instruction, gripper: pixel, steer, ..Question::default() };
        let Reply { text, tokens, answer, forward_passes, timings, .. } = *self.think(&question)?;
        let answer =
            answer.map_err(|failure| Refusal(Reason::ParseFailure, failure.to_string()))?;
        check_actions(&answer.actions).map_err(|_| {
            Refusal(Reason::AbsurdAction, "the model asked for too large a step".into())
        })?;
        Ok(Served { answer, text, tokens, forward_passes, gripper, timings })
    }

    fn locate(&mut self, frame: &RgbImage) -> Result<[i32; 2], NotLocated> {
        let finding = self.locator.detector.find(frame)?;
        self.locator.judge(frame, finding, &[])
    }

    fn think(&mut self, question: &Question) -> Result<Box<Reply>, PolicyError> {
        self.policy.ask(question)?;
        loop {
            match self.policy.poll(LONGEST_SILENCE)? {
                Progress::Done(reply) => return Ok(reply),
                Progress::Working => {}
                Progress::Silent => {
                    let reason = format!("it made no progress for {LONGEST_SILENCE:?}");
                    return Err(PolicyError::Crashed { reason });
                }
            }
        }
    }
}
