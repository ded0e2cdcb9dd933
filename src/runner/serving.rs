//! The model's side of `tendon serve`: one question at a time, each as if it were the first.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use image::RgbImage;
use tendon_motion::safety::check_actions;
use tendon_policy::{Policy, PolicyError, Progress, Question, Reply};
use tendon_remote::server::{Job, Observation, Reason, Refusal, Served};
use tracing::{info, warn};

use super::episode::POLICY_SILENT_FOR;
use super::sight::{Sight, Unseen};

/// How often an idle model's process is checked on.
const CHECK_PERIOD: Duration = Duration::from_millis(100);
const RESTART_PAUSE: Duration = Duration::from_secs(5);

/// A loaded model and its detector.
#[allow(missing_docs)]
pub struct Answerer {
    pub policy: Box<dyn Policy>,
    pub sight: Sight,
}

impl Answerer {
    /// Until there can be no more jobs. A model that crashes or hangs is loaded again.
    pub fn work(mut self, jobs: &Receiver<Job>, is_healthy: &AtomicBool) {
        loop {
            let outcome = match jobs.recv_timeout(CHECK_PERIOD) {
                Ok(job) if job.reply.is_closed() => Ok(()),
                // After an error the reply's channel is dropped, which tells the client so.
                Ok(job) => self.answer(job.observation).map(|served| drop(job.reply.send(served))),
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

    /// The outer error is the model's, and the inner one is this question's.
    fn answer(&mut self, asked: Observation) -> Result<Result<Served, Refusal>, PolicyError> {
        let Observation { frame, instruction, gripper } = asked;
        if let Err(error) = self.policy.check_instruction(&instruction) {
            return Ok(Err(Refusal(Reason::BadRequest, error.to_string())));
        }
        // Drafts from an earlier answer would change the batch widths, and with them the rounding.
        self.policy.begin_episode()?;
        self.policy.look(&frame)?;
        let located =
            self.policy.takes_pixel().then(|| gripper.map_or_else(|| self.locate(&frame), Ok));
        let gripper = match located.transpose() {
            Ok(gripper) => gripper,
            Err(why) => {
                let words = format!("{why}; {}, or send `gripper`", why.remedy());
                return Ok(Err(Refusal(Reason::GripperLost, words)));
            }
        };
        let Reply { text, tokens, answer, forward_passes, timings } = *self.think(&Question {
            instruction,
            gripper: gripper.unwrap_or_default(),
            ..Question::default()
        })?;
        Ok(match answer {
            Err(failure) => Err(Refusal(Reason::ParseFailure, failure.to_string())),
            Ok(answer) if check_actions(&answer.actions).is_err() => {
                Err(Refusal(Reason::AbsurdAction, "the model asked for too large a step".into()))
            }
            Ok(answer) => Ok(Served { answer, text, tokens, forward_passes, gripper, timings }),
        })
    }

    fn locate(&mut self, frame: &RgbImage) -> Result<[i32; 2], Unseen> {
        let finding = self.sight.detector.find(frame);
        let finding = finding.map_err(|failure| Unseen::Broken(failure.to_string()))?;
        self.sight.judge(frame, finding, &[])
    }

    fn think(&mut self, question: &Question) -> Result<Box<Reply>, PolicyError> {
        self.policy.ask(question)?;
        loop {
            match self.policy.poll(POLICY_SILENT_FOR)? {
                Progress::Done(reply) => return Ok(reply),
                Progress::Working => {}
                Progress::Silent => {
                    let reason = format!("it made no progress for {POLICY_SILENT_FOR:?}");
                    return Err(PolicyError::Crashed { reason });
                }
            }
        }
    }
}
