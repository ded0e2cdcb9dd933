//! One episode: observe, think, act, until it ends or the arm is stopped.

mod remote;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use image::RgbImage;
use rustix::process::{Pid, Signal, kill_process};
use tendon_camera::{MOST_MISSES, NO_PIXEL};
use tendon_motion::PERIOD;
use tendon_motion::control::Report;
use tendon_motion::kinematics::{Action, RotationRule, forward};
use tendon_motion::safety::Cause;
use tendon_policy::{Policy, Progress, Question, Reply};
use tendon_record::recording::NoteKind;
use tendon_sim::Fault;
use tendon_tabletop::Verdict;

use super::camera::{self, Camera};
pub use super::ending::Ending;
use super::events::{Event, Observer};
use super::feed::Answered;
use super::sight::{Detector, Sight, Unseen};
use super::station::Station;
use remote::cause_of;

/// A frame may have been exposed this long before it was asked for.
const CAMERA_DELAY: Duration = Duration::from_millis(150);
/// An answer may take minutes on a CPU, but no stage of it takes this long.
pub(super) const POLICY_SILENT_FOR: Duration = Duration::from_secs(30);
/// Between frames that lack the gripper, so that three of them are not one moment.
const UNSEEN_PAUSE_TICKS: usize = 10;
/// The model never says "done". This many steps within [`IDLE_SPREAD`] of each other end a run.
const IDLE_STEPS: usize = 10;
/// Metres, radians and gripper opening.
const IDLE_SPREAD: [f64; 7] = [0.005, 0.005, 0.005, 0.05, 0.05, 0.05, 0.05];

/// How to run an episode.
#[derive(Clone, Debug)]
pub struct Options {
    /// The most answers to act on.
    pub max_steps: usize,
    /// How an action's angles turn the tool.
    pub rotation: RotationRule,
    /// Reason afresh on every this many steps, and reuse the reasoning between.
    pub think_every: usize,
    /// Take the next frame as a move begins, not once it has ended.
    pub overlap: bool,
    /// What an answer takes on the simulated clock.
    pub simulated_thinking: Duration,
    /// Think and show, but send the arm nothing.
    pub dry_run: bool,
}

/// Everything that an episode works with.
#[allow(missing_docs)]
pub struct Episode<'a> {
    pub station: &'a mut Station,
    pub camera: &'a mut dyn Camera,
    pub sight: &'a mut Sight,
    pub policy: &'a mut dyn Policy,
    /// The policy's process, for the faults that happen to it.
    pub policy_pid: Option<u32>,
    pub instruction: &'a str,
    pub options: &'a Options,
    /// Set to end the episode after the present step.
    pub finish: &'a AtomicBool,
    /// Asked once a tick before each move, until it says whether to make it. No ends the episode.
    pub approve: &'a mut dyn FnMut() -> Option<bool>,
    pub observer: Observer<'a>,
    /// Steps acted on so far.
    pub steps: usize,
}

impl Episode<'_> {
    /// Goes to the start pose, then runs to an ending.
    pub fn start(&mut self) -> anyhow::Result<Ending> {
        self.policy.begin_episode()?;
        self.station.journal().begin(self.instruction);
        if self.options.dry_run {
            self.sight.detector.restart();
            return Ok(self.resume());
        }
        match self.travel_to_start()? {
            Ok(()) => Ok(self.resume()),
            Err(cause) => Ok(self.conclude(Err(cause))),
        }
    }

    /// As [`go_to_start`], watching the policy and the camera on the way.
    pub(super) fn travel_to_start(&mut self) -> anyhow::Result<Result<(), Cause>> {
        self.sight.detector.restart();
        if let Err(cause) = self.check_view() {
            return Ok(Err(cause));
        }
        let (stop, mut failure) = (self.station.pilot.stop_handle().clone(), None);
        let mut watch = |event: Event| {
            (self.observer)(event);
            // A stop that is called again in every tick would never let the arm settle.
            if stop.standing().is_some() {
                return;
            }
            if let Err(error) = self.policy.poll(Duration::ZERO) {
                stop.stop(cause_of(failure.insert(error)));
            } else if self.camera.age() >= camera::FROZEN_AFTER {
                stop.stop(Cause::CameraFrozen);
            }
        };
        let arrived = go_to_start(self.station, &mut watch);
        self.station.remote_failure = None;
        if let Some(error) = failure {
            self.failed(error);
        }
        arrived
    }

    /// Runs to an ending from where the arm is. After a stop, the arm is holding.
    pub fn resume(&mut self) -> Ending {
        self.station.remote_failure = None;
        let ran = self.run_steps();
        self.conclude(ran)
    }

    pub(super) fn conclude(&mut self, ran: Result<Ending, Cause>) -> Ending {
        let ending = match ran.and_then(|ending| self.record_last_frame().map(|()| ending)) {
            Ok(ending) => ending,
            Err(cause) => {
                let cause = self.station.stop(cause);
                self.record_stop(cause);
                Ending::Stopped(cause)
            }
        };
        self.station.journal().end(ending, self.steps);
        ending
    }

    /// Each step's frame comes before its move, so only this one shows how the task ended.
    fn record_last_frame(&mut self) -> Result<(), Cause> {
        if self.steps > 0 && !self.camera.has_ended() {
            let frame = self.fresh_frame()?;
            self.station.journal().looked(&frame);
        }
        Ok(())
    }

    /// Nothing waits for a fresh frame here, since the operator must hear of a stop at once.
    fn record_stop(&mut self, cause: Cause) {
        match cause {
            Cause::CameraFrozen => {
                self.station.last_unseen = self.camera.failure().map(Unseen::Camera);
            }
            // The frame that stopped the arm is in the recording already.
            Cause::GripperLost => {}
            _ if self.steps == 0 => {}
            _ => self.camera.take().iter().for_each(|frame| self.station.journal().looked(frame)),
        }
    }

    pub(super) fn run_steps(&mut self) -> Result<Ending, Cause> {
        let mut recent = VecDeque::new();
        let ending = loop {
            if self.is_done() {
                break Ending::Success;
            } else if self.steps >= self.options.max_steps {
                break Ending::StepLimit;
            } else if self.finish.swap(false, Ordering::Relaxed) {
                self.station.feed.hold();
                break Ending::Key;
            } else if self.camera.has_ended() {
                break Ending::VideoEnded;
            } else if is_idle(&recent) {
                break Ending::NoProgress;
            }
            self.step()?;
            recent.push_front(self.station.pilot.latest().measured_state());
            recent.truncate(IDLE_STEPS + 1);
        };
        self.settle()?;
        Ok(match ending {
            _ if self.is_done() => Ending::Success,
            // An overlapped move undid it before the arm came to rest.
            Ending::Success => return self.run_steps(),
            ending => ending,
        })
    }

    fn step(&mut self) -> Result<(), Cause> {
        let step = self.steps + 1;
        let faults = self.station.inject_faults(step);
        self.harm_policy(&faults);
        let (frame, gripper, observed_at) = self.observe()?;
        let arm = self.arm_at(observed_at);
        let question = Question {
            instruction: self.instruction.to_owned(),
            gripper,
            reuse_reasoning: !self.steps.is_multiple_of(self.options.think_every),
            max_tokens: faults.contains(&Fault::ParseFailure).then_some(3),
            arm,
        };
        self.station.journal().asked(step, &question, self.policy.prompt(&question));
        let reply = match self.policy.cadence() {
            Some(_) => self.think_remotely(&question)?,
            None => self.think(&question, faults.contains(&Fault::PolicyTimeout))?,
        };
        self.station.journal().answered(step, &reply);
        (self.observer)(Event::Answered { step, frame: &frame, gripper, reply: &reply });

        let mut actions = reply.answer.map_err(|_| Cause::ParseFailure)?.actions;
        damage_actions(&faults, &mut actions);
        if self.options.overlap {
            // At most one answer may be ahead of the arm.
            self.settle()?;
        }
        if !self.is_approved()? {
            self.finish.store(true, Ordering::Relaxed);
            return Ok(());
        }
        self.camera.advance();
        let stamp = if faults.contains(&Fault::StaleAction) { Duration::ZERO } else { observed_at };
        let rule = self.options.rotation;
        if let Some(cadence) = self.policy.cadence() {
            let (actions, observed) = (&actions, arm.tool);
            self.station.join(&Answered {
                actions,
                cadence,
                rule,
                observed_at: stamp,
                observed,
            })?;
            self.steps = step;
            return self.run_down(observed_at);
        }
        self.station.send(&actions, rule, stamp)?;
        self.steps = step;
        if self.options.overlap { self.watch().map(drop) } else { self.settle() }
    }

    /// A fresh frame that shows the gripper, its pixel, and when it was asked for.
    fn observe(&mut self) -> Result<(RgbImage, [i32; 2], Duration), Cause> {
        for frames in 1..=MOST_MISSES {
            let asked_at = self.station.pilot.now();
            let frame = self.fresh_frame()?;
            self.policy.look(&frame).map_err(|error| self.failed(error))?;
            self.station.journal().looked(&frame);
            let why = match self.locate(&frame, asked_at)? {
                Ok(pixel) => return Ok((frame, pixel, asked_at)),
                Err(why) => why,
            };
            self.station.feed.hold();
            (self.observer)(Event::GripperUnseen { frames, why: &why });
            self.station.journal().note(NoteKind::Warning, format!("Holding: {why}"));
            self.station.last_unseen = Some(why);
            if frames < MOST_MISSES {
                (0..UNSEEN_PAUSE_TICKS).try_for_each(|_| self.watch().map(drop))?;
            }
        }
        Err(Cause::GripperLost)
    }

    /// A bumped camera stops a run before its first move.
    fn check_view(&mut self) -> Result<(), Cause> {
        if self.sight.reference.is_none() {
            return Ok(());
        }
        let frame = self.fresh_frame()?;
        self.sight.check_view(&frame).map_err(|why| {
            self.station.journal().looked(&frame);
            self.station.last_unseen = Some(why);
            Cause::GripperLost
        })
    }

    /// A frame exposed after now.
    pub(super) fn fresh_frame(&mut self) -> Result<RgbImage, Cause> {
        let asked_at = self.station.pilot.now();
        self.camera.request();
        loop {
            self.watch()?;
            if let Some(frame) = self.camera.take() {
                return Ok(frame);
            }
            // The stream runs, but none of its frames can be decoded.
            if self.station.pilot.now() - asked_at > 4 * camera::FROZEN_AFTER {
                return Err(Cause::CameraFrozen);
            }
        }
    }

    /// The prompt's pixel, or why there is none. On the simulated clock the detector takes no time.
    fn locate(
        &mut self,
        frame: &RgbImage,
        asked_at: Duration,
    ) -> Result<Result<[i32; 2], Unseen>, Cause> {
        if matches!(self.sight.detector, Detector::None) {
            return Ok(self.sight.check_view(frame).map(|()| NO_PIXEL));
        }
        let begun = Instant::now();
        let exposure =
            self.station.pilot.history().filter(|tick| tick.time + CAMERA_DELAY >= asked_at);
        let poses: Vec<_> = exposure.map(|tick| forward(&tick.readings.joints())).collect();
        let clock_runs = self.station.simulation().is_none();
        let expectation = poses.last().map(|pose| self.sight.expect(frame, pose));
        self.sight.detector.begin(frame, expectation.unwrap_or_default());
        loop {
            let wait = if clock_runs { Duration::ZERO } else { PERIOD };
            if let Poll::Ready(finding) = self.sight.detector.poll(frame, wait) {
                (self.observer)(Event::Located { took: begun.elapsed() });
                finding.iter().for_each(|finding| self.station.journal().found(finding));
                let finding = finding.map_err(|failure| Unseen::Broken(failure.to_string()));
                return Ok(finding.and_then(|finding| self.sight.judge(frame, finding, &poses)));
            }
            if clock_runs || self.station.pilot.stop_handle().pending().is_some() {
                self.watch()?;
            }
        }
    }

    /// On the simulated clock an answer takes a fixed time, however long it really takes, unless
    /// the policy `is_frozen` and none will come.
    fn think(&mut self, question: &Question, is_frozen: bool) -> Result<Box<Reply>, Cause> {
        self.policy.ask(question).map_err(|error| self.failed(error))?;
        let clock_runs = self.station.simulation().is_none() || is_frozen;
        let (wall_start, start) = (Instant::now(), self.station.pilot.now());
        let mut progress_at = Duration::ZERO;
        loop {
            let progress = self
                .policy
                .poll(if clock_runs { Duration::ZERO } else { PERIOD })
                .map_err(|error| self.failed(error))?;
            let waited =
                if clock_runs { self.station.pilot.now() - start } else { wall_start.elapsed() };
            match progress {
                Progress::Done(reply) => {
                    while !clock_runs
                        && self.station.pilot.now() - start < self.options.simulated_thinking
                    {
                        self.watch()?;
                    }
                    return Ok(reply);
                }
                Progress::Working => {
                    progress_at = waited;
                    self.station.journal().writing(self.policy.unfinished());
                }
                Progress::Silent if waited - progress_at >= POLICY_SILENT_FOR => {
                    return Err(Cause::PolicyTimeout);
                }
                Progress::Silent => {}
            }
            if clock_runs || self.station.pilot.stop_handle().pending().is_some() {
                self.watch_arm_and_camera()?;
            }
        }
    }

    fn is_approved(&mut self) -> Result<bool, Cause> {
        loop {
            if let Some(answer) = (self.approve)() {
                return Ok(answer);
            }
            self.watch()?;
        }
    }

    fn settle(&mut self) -> Result<(), Cause> {
        while !self.station.is_settled() {
            self.watch()?;
        }
        Ok(())
    }

    /// One tick with no question open.
    pub(super) fn watch(&mut self) -> Result<Report, Cause> {
        self.policy.poll(Duration::ZERO).map_err(|error| self.failed(error))?;
        self.watch_arm_and_camera()
    }

    fn watch_arm_and_camera(&mut self) -> Result<Report, Cause> {
        let report = self.station.tick(self.observer)?;
        if self.camera.age() >= camera::FROZEN_AFTER {
            Err(Cause::CameraFrozen)
        } else {
            Ok(report)
        }
    }

    /// Only the judge looks at the simulator's state.
    fn is_done(&self) -> bool {
        self.station
            .simulation()
            .is_some_and(|simulation| simulation.world().table.verdict() == Verdict::Success)
    }

    fn harm_policy(&self, faults: &[Fault]) {
        let Some(pid) = self.policy_pid.and_then(|pid| Pid::from_raw(pid as i32)) else { return };
        for (fault, signal) in
            [(Fault::PolicyCrashed, Signal::KILL), (Fault::PolicyTimeout, Signal::STOP)]
        {
            if faults.contains(&fault) {
                let _ = kill_process(pid, signal);
            }
        }
    }
}

/// Goes to where every episode begins. The inner result is the cause of a stop on the way.
pub fn go_to_start(station: &mut Station, observer: Observer) -> anyhow::Result<Result<(), Cause>> {
    station.go_to_start(observer)
}

/// Makes the first of `actions` what a broken policy would send.
pub(super) fn damage_actions(faults: &[Fault], actions: &mut [Action]) {
    let Some(action) = actions.first_mut() else { return };
    for fault in faults {
        match fault {
            Fault::FailureVector | Fault::ParseFailure => *action = [-100.0; 7],
            // Millimetres where metres are meant.
            Fault::AbsurdAction => action[0] = 25.0,
            Fault::NanAction => action[0] = f64::NAN,
            _ => {}
        }
    }
}

fn is_idle(recent: &VecDeque<[f64; 7]>) -> bool {
    let near_newest = |state: &[f64; 7]| {
        (0..7).all(|axis| (state[axis] - recent[0][axis]).abs() <= IDLE_SPREAD[axis])
    };
    recent.len() > IDLE_STEPS && recent.iter().all(near_newest)
}
