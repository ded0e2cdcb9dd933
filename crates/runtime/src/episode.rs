//! One episode: observe, think, act, until it ends or the arm is stopped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use image::RgbImage;
use tendon_camera::MOST_MISSES;
use tendon_motion::PERIOD;
use tendon_motion::kinematics::{RotationRule, forward};
use tendon_motion::safety::{Cause, check_actions};
use tendon_policy::{ArmState, Head, Policy, PolicyError, Progress, Question, Reply, Steer};
use tendon_types::{NO_PIXEL, ToolState};

use crate::locator::{Detector, GripperLocator, NotLocated};
use crate::{Ending, Event, Proposal, Robot, RunError, Stop};

/// A frame may have been exposed this long before it was asked for.
const CAMERA_DELAY: Duration = Duration::from_millis(150);
/// Between frames that lack the gripper, so that three of them are not one moment.
const MISS_PAUSE_TICKS: usize = 10;
/// The model never says "done". This many steps that get nowhere end a run.
const IDLE_STEPS: usize = 10;
/// Between frames while the arm moves. Steps are counted in answers, both for their limit and to
/// tell a lack of progress, so a quick server must not use them up in a moment.
const SHORTEST_STEP: Duration = Duration::from_millis(200);

/// How to run an episode.
#[derive(Clone, Copy, Debug)]
pub struct EpisodeOptions {
    /// The most answers to act on.
    pub max_steps: usize,
    /// How an action's angles turn the tool.
    pub rotation: RotationRule,
    /// Reason afresh on every this many steps, and reuse the reasoning between.
    pub think_every: usize,
    /// Take the next frame as a move begins, not once it has ended.
    pub overlap: bool,
}

impl Default for EpisodeOptions {
    fn default() -> Self {
        Self { max_steps: 100, rotation: RotationRule::Add, think_every: 1, overlap: false }
    }
}

/// A policy in control of a robot. An arm that was attached only to be watched is sent nothing.
pub struct Episode<'a> {
    pub(crate) robot: &'a mut Robot,
    pub(crate) policy: &'a mut dyn Policy,
    locator: &'a mut GripperLocator,
    pub(crate) options: EpisodeOptions,
    /// Answers acted on so far.
    pub steps: usize,
    /// What the operator dictates of every plan.
    pub steer: Steer,
}

/// A frame that shows the gripper.
struct Observation {
    frame: RgbImage,
    wrist: Option<Arc<RgbImage>>,
    gripper: [i32; 2],
    /// When the frame was asked for, and where the arm was then.
    time: Duration,
    arm: ArmState,
}

impl<'a> Episode<'a> {
    /// Nothing moves yet.
    pub fn new(
        robot: &'a mut Robot,
        locator: &'a mut GripperLocator,
        policy: &'a mut dyn Policy,
        options: EpisodeOptions,
    ) -> Self {
        Self { robot, policy, locator, options, steps: 0, steer: Steer::default() }
    }

    /// Goes to the start pose, then runs to an ending. After a stop, the arm is holding.
    pub fn start(&mut self, instruction: &str) -> anyhow::Result<Ending> {
        self.policy.begin_episode()?;
        self.robot.events.emit(Event::Began { instruction });
        Ok(match self.go_to_start() {
            Ok(()) => self.resume(instruction),
            Err(error) => self.conclude(Err(error.into_stop()?)),
        })
    }

    /// The same from where the arm is.
    pub fn resume(&mut self, instruction: &str) -> Ending {
        let ran = self.run_steps(instruction, self.options.max_steps);
        self.conclude(ran)
    }

    pub(crate) fn go_to_start(&mut self) -> Result<(), RunError> {
        self.locator.detector.restart();
        if self.robot.arm.is_only_watching() {
            return Ok(());
        }
        self.check_view()?;
        self.robot
            .go_to_start(|robot| check_policy(self.policy).and_then(|()| robot.check_camera()))
    }

    /// A bumped camera stops a run before its first move.
    fn check_view(&mut self) -> Result<(), Stop> {
        if self.locator.reference.is_none() {
            return Ok(());
        }
        let frame = self.fresh_frame()?;
        self.locator.check_view(&frame).map_err(|why| {
            self.robot.note_frame(&frame);
            Stop::GripperLost(why)
        })
    }

    pub(crate) fn conclude(&mut self, ran: Result<Ending, Stop>) -> Ending {
        let ran = ran.and_then(|ending| self.take_last_frame().map(|()| ending));
        let ending = ran.unwrap_or_else(|stop| self.halt(stop));
        self.robot.events.emit(Event::Ended { ending: &ending, steps: self.steps });
        ending
    }

    /// Each step's frame comes before its move, so only this one shows how the task ended.
    fn take_last_frame(&mut self) -> Result<(), Stop> {
        if self.steps > 0 && !self.robot.camera.has_ended() {
            let frame = self.fresh_frame()?;
            self.robot.note_frame(&frame);
        }
        Ok(())
    }

    /// Nothing waits for a fresh frame here, since the operator must hear of a stop at once.
    fn halt(&mut self, stop: Stop) -> Ending {
        let stop = self.robot.stop(stop);
        if let Stop::Policy(error) = &stop
            && !matches!(error, PolicyError::Remote { .. })
        {
            tracing::error!("{error}");
        }
        // After these there is no frame, or the one that stopped the arm has been shown already.
        let is_for_view = matches!(stop.cause(), Cause::CameraFrozen | Cause::GripperLost);
        if self.steps > 0
            && !is_for_view
            && let Some(frame) = self.robot.camera.take()
        {
            self.robot.note_frame(&frame);
        }
        Ending::Stopped(stop)
    }

    pub(crate) fn run_steps(
        &mut self,
        instruction: &str,
        max_steps: usize,
    ) -> Result<Ending, Stop> {
        let mut recent = VecDeque::new();
        let ending = loop {
            if self.robot.supervisors.is_done() {
                break Ending::Success;
            } else if self.steps >= max_steps {
                break Ending::StepLimit;
            } else if let Some(ending) = self.robot.supervisors.interruption() {
                self.robot.scheduler.hold();
                break ending;
            } else if self.robot.camera.has_ended() {
                break Ending::VideoEnded;
            } else if is_idle(&recent) {
                break Ending::NoProgress;
            } else if !self.step(instruction)? {
                self.robot.scheduler.hold();
                break Ending::Key;
            }
            recent.push_front(self.robot.arm.latest().measured_state());
            recent.truncate(IDLE_STEPS + 1);
        };
        self.settle()?;
        match ending {
            _ if self.robot.supervisors.is_done() => Ok(Ending::Success),
            // An overlapped move undid it before the arm came to rest.
            Ending::Success => self.run_steps(instruction, max_steps),
            ending => Ok(ending),
        }
    }

    /// Returns false if a supervisor has declined the move.
    fn step(&mut self, instruction: &str) -> Result<bool, Stop> {
        self.robot.begin_step(self.steps + 1);
        let seen = self.observe()?;
        let mut proposal = self.think(instruction, &seen)?;
        let is_approved = self.review(&mut proposal)?;
        if is_approved {
            self.act(&proposal, &seen)?;
        }
        Ok(is_approved)
    }

    fn observe(&mut self) -> Result<Observation, Stop> {
        let mut frames = 0;
        loop {
            let time = self.robot.arm.now();
            let frame = self.fresh_frame()?;
            self.policy.look(&frame)?;
            let wrist = self.robot.note_frame(&frame);
            let why = match self.locate(&frame, time) {
                Ok(gripper) => {
                    return Ok(Observation { frame, wrist, gripper, time, arm: self.arm_at(time) });
                }
                Err(Stop::GripperLost(why)) => why,
                Err(stop) => return Err(stop),
            };
            frames += 1;
            self.robot.scheduler.hold();
            self.robot.events.emit(Event::NotLocated { frames, why: &why });
            if frames == MOST_MISSES {
                return Err(Stop::GripperLost(why));
            }
            (0..MISS_PAUSE_TICKS).try_for_each(|_| self.watch())?;
        }
    }

    /// The prompt's pixel.
    fn locate(&mut self, frame: &RgbImage, asked_at: Duration) -> Result<[i32; 2], Stop> {
        if matches!(self.locator.detector, Detector::None) {
            return self.locator.check_view(frame).map(|()| NO_PIXEL).map_err(Stop::GripperLost);
        }
        let exposure = self.robot.arm.history().filter(|tick| tick.time + CAMERA_DELAY >= asked_at);
        let poses: Vec<_> = exposure.map(|tick| forward(&tick.readings.joints())).collect();
        let expectation = poses.last().map(|pose| self.locator.expect(frame, pose));
        self.locator.detector.begin(frame, expectation.unwrap_or_default());
        let wait = if self.robot.arm.has_virtual_clock() { PERIOD } else { Duration::ZERO };
        let finding = loop {
            match self.locator.detector.poll(frame, wait) {
                Poll::Ready(finding) => break finding.map_err(NotLocated::from),
                Poll::Pending if self.robot.is_tick_due() => self.watch()?,
                Poll::Pending => {}
            }
        };
        let finding = finding.map_err(Stop::GripperLost)?;
        self.robot.events.emit(Event::Found(finding));
        self.locator.judge(frame, finding, &poses).map_err(Stop::GripperLost)
    }

    fn arm_at(&self, time: Duration) -> ArmState {
        let arm = &self.robot.arm;
        let report = arm.history().find(|report| report.time >= time).unwrap_or(arm.latest());
        ArmState { tool: report.measured_state(), joints: report.readings.joints() }
    }

    fn think(&mut self, instruction: &str, seen: &Observation) -> Result<Proposal, Stop> {
        let step = self.steps + 1;
        let question = Question {
            instruction: instruction.into(),
            gripper: seen.gripper,
            reuse_reasoning: !self.steps.is_multiple_of(self.options.think_every),
            max_tokens: None,
            steer: self.steer.clone(),
            arm: seen.arm,
            wrist: seen.wrist.clone(),
        };
        let prompt = self.policy.prompt(&question);
        self.robot.events.emit(Event::Asked { step, question: &question, prompt: &prompt });
        self.policy.ask(&question)?;
        let reply = self.await_reply()?;
        let Observation { ref frame, gripper, time, .. } = *seen;
        self.robot.events.emit(Event::Answered { step, frame, gripper, reply: &reply });
        let answer = reply.answer.map_err(|_| Cause::ParseFailure)?;
        Ok(Proposal { actions: answer.actions, observed_at: time })
    }

    fn await_reply(&mut self) -> Result<Box<Reply>, Stop> {
        let mut heard_at = self.robot.arm.now();
        loop {
            match self.policy.poll(Duration::ZERO)? {
                Progress::Done(reply) => return Ok(reply),
                Progress::Working => {
                    heard_at = self.robot.arm.now();
                    self.robot.events.emit(Event::Writing(self.policy.unfinished()));
                    if !self.robot.is_tick_due() {
                        continue;
                    }
                }
                Progress::Silent
                    if self.robot.arm.now() - heard_at >= self.policy.longest_silence() =>
                {
                    return Err(Cause::PolicyTimeout.into());
                }
                Progress::Silent => {}
            }
            self.robot.tick_with_camera()?;
        }
    }

    fn review(&mut self, proposal: &mut Proposal) -> Result<bool, Stop> {
        if self.options.overlap {
            // At most one answer may be ahead of the arm.
            self.settle()?;
        }
        loop {
            match self.robot.supervisors.review(proposal) {
                Poll::Ready(is_approved) => return Ok(is_approved),
                Poll::Pending => self.watch()?,
            }
        }
    }

    /// Follows the chunk until it is time for the next frame.
    fn act(&mut self, proposal: &Proposal, seen: &Observation) -> Result<(), Stop> {
        self.robot.camera.advance();
        check_actions(&proposal.actions)?;
        let Robot { scheduler, arm, .. } = &mut *self.robot;
        let rule = self.options.rotation;
        match self.policy.info().cadence {
            Some(cadence) => scheduler.blend(proposal, cadence, rule, seen.arm.tool, arm),
            None => scheduler.append(&proposal.actions, rule, proposal.observed_at),
        }
        self.steps += 1;
        let latency = arm.now() - seen.time;
        let info = self.policy.info();
        let wants_each_frame = info.head == Head::Query && info.cadence.is_some_and(|c| c.prefetch);
        if wants_each_frame {
            self.robot.scheduler.grip_only_from_rest();
        }
        loop {
            self.watch()?;
            let Robot { scheduler, arm, supervisors, .. } = &*self.robot;
            let is_due = arm.now() >= seen.time + SHORTEST_STEP
                && (wants_each_frame || scheduler.is_running_low(latency, arm));
            if is_due
                || self.options.overlap
                || self.robot.is_settled()
                || supervisors.interruption().is_some()
            {
                return Ok(());
            }
        }
    }

    pub(crate) fn fresh_frame(&mut self) -> Result<RgbImage, Stop> {
        self.robot.fresh_frame(|| check_policy(self.policy))
    }

    fn settle(&mut self) -> Result<(), Stop> {
        while !self.robot.is_settled() {
            self.watch()?;
        }
        Ok(())
    }

    /// One tick with no question open.
    pub(crate) fn watch(&mut self) -> Result<(), Stop> {
        check_policy(self.policy)?;
        self.robot.tick_with_camera().map(drop)
    }
}

fn check_policy(policy: &mut dyn Policy) -> Result<(), Stop> {
    policy.poll(Duration::ZERO)?;
    Ok(())
}

fn is_idle(recent: &VecDeque<ToolState>) -> bool {
    recent.len() > IDLE_STEPS
        && recent.iter().all(|state| state.is_near(&recent[0], 0.005, 0.05, 0.05))
}
