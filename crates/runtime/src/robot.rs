//! An attached arm, with its camera and its rig.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use image::RgbImage;
use tendon_driver::{Arm, ArmHandle, BUSY_HOST_REMEDY, Scheduling, SerialArm, StopHandle, Traffic};
use tendon_motion::PERIOD;
use tendon_motion::arm::{Joints, Purpose, SERVO_COUNT, SERVOS, SILENT_CYCLES, poses};
use tendon_motion::control::{Command, Report};
use tendon_motion::kinematics::{RotationRule, ToolPose};
use tendon_motion::safety::{Cause, check_actions};
use tendon_record::recording::{NoteKind, Scene};
use tendon_types::{Action, ToolState};
use tracing::warn;

use crate::camera::{Camera, FROZEN_AFTER, NoCamera};
use crate::progress::ProgressLog;
use crate::scheduler::ChunkScheduler;
use crate::{Event, Events, Rig, RunError, Stop, Supervisors};

/// Where Emma-X begins.
const START: [f64; 6] = [0.3, -0.09, 0.26, 0.0, -0.27, 0.0];

/// An arm and a camera that are ours, and have not been touched.
#[allow(missing_docs)]
pub struct Hardware {
    pub arm: Box<dyn Arm>,
    pub camera: Box<dyn Camera>,
    /// Any that come with it, such as a judge of its tasks.
    pub supervisors: Supervisors,
    /// What a recording needs to set it up again, if that can be done.
    pub scene: Option<Scene>,
}

impl Hardware {
    /// The arm on a serial port, with the rig's stop button and no camera yet.
    pub fn on_port(path: &Path, scheduling: Scheduling, rig: &Rig) -> anyhow::Result<Self> {
        let arm = Box::new(SerialArm::open(path, scheduling, rig.stop_button.clone())?);
        Ok(Self {
            arm,
            camera: Box::new(NoCamera),
            supervisors: Supervisors::default(),
            scene: None,
        })
    }
}

/// Dropping it leaves the servos holding.
pub struct Robot {
    /// The control loop.
    pub arm: ArmHandle,
    /// What the policy sees through.
    pub camera: Box<dyn Camera>,
    /// The limits that the loop was given.
    pub rig: Rig,
    /// Everything that happens to it.
    pub events: Events,
    /// They have a say in every episode.
    pub supervisors: Supervisors,
    pub(crate) scene: Option<Scene>,
    pub(crate) scheduler: ChunkScheduler,
    servos: Box<dyn Arm>,
    warned_of_heat: [bool; SERVO_COUNT],
    warned_of_host: bool,
}

impl Robot {
    /// Takes the arm over where it is.
    pub fn attach(
        hardware: Hardware,
        rig: Rig,
        purpose: Purpose,
        stop: StopHandle,
    ) -> anyhow::Result<Self> {
        let Hardware { arm: mut servos, camera, supervisors, scene } = hardware;
        let mut robot = Self {
            arm: servos.attach(rig.limits.clone(), purpose, stop)?,
            camera,
            rig,
            events: Events::default(),
            supervisors,
            scene,
            scheduler: ChunkScheduler::default(),
            servos,
            warned_of_heat: [false; SERVO_COUNT],
            warned_of_host: false,
        };
        robot.tap_arm();
        Ok(robot)
    }

    /// Takes the arm over again after its link or its loop was lost. It stays latched.
    pub fn reattach(&mut self) -> anyhow::Result<()> {
        let stop = self.arm.stop_handle().clone();
        self.arm.shut_down();
        stop.latch(self.arm.latest().cause.unwrap_or(Cause::LinkLost));
        self.arm = self.servos.attach(self.rig.limits.clone(), Purpose::Park, stop)?;
        self.tap_arm();
        Ok(())
    }

    /// Logs each step, until what is returned has been dropped.
    #[must_use]
    pub fn log_progress(&self) -> Rc<RefCell<ProgressLog>> {
        self.events.subscribe(ProgressLog { rig: self.rig.clone(), is_blind: false })
    }

    /// Makes an event of every command and tick, whoever waits for them.
    fn tap_arm(&mut self) {
        self.events.emit(Event::Attached(self.arm.latest()));
        let events = self.events.clone();
        self.arm.tap(Box::new(move |traffic| match traffic {
            Traffic::Command(id, command) => events.emit(Event::Sent(id, command)),
            Traffic::Report(report) => events.emit(Event::Tick(report)),
        }));
    }

    /// Follows the loop for one tick. Fails once the arm is stopped.
    pub fn tick(&mut self) -> Result<Report, Cause> {
        self.scheduler.top_up(&mut self.arm);
        let blank_cycles = self.arm.latest().readings.blank_cycles;
        let report = *self.arm.next_report();
        if blank_cycles >= SILENT_CYCLES && report.readings.blank_cycles == 0 {
            self.warn_of_busy_host(blank_cycles * PERIOD);
        }
        self.scheduler.follow(&self.arm);
        if let Some(limit) = report.limited() {
            self.events.emit(Event::Limited(limit));
        }
        self.warn_of_heat();
        report.cause.map_or(Ok(report), Err)
    }

    /// The same for work that needs the camera.
    pub fn tick_with_camera(&mut self) -> Result<Report, Stop> {
        let report = self.tick()?;
        self.check_camera().map(|()| report)
    }

    /// Whether to tick while waiting for work on another thread. Such work takes no virtual time,
    /// so that a seed gives the same run on any machine.
    pub fn is_tick_due(&self) -> bool {
        !self.arm.has_virtual_clock() || self.arm.stop_handle().pending().is_some()
    }

    /// A frame exposed after now. `watch` is called before each tick of the wait.
    pub fn fresh_frame(
        &mut self,
        mut watch: impl FnMut() -> Result<(), Stop>,
    ) -> Result<RgbImage, Stop> {
        let asked_at = self.arm.now();
        self.camera.request();
        // A stream may run, with no frame that can be decoded.
        while self.arm.now() - asked_at <= 4 * FROZEN_AFTER {
            watch()?;
            self.tick_with_camera()?;
            if let Some(frame) = self.camera.take() {
                return Ok(frame);
            }
        }
        Err(Stop::CameraFrozen(self.camera.failure()))
    }

    /// Tells observers of a frame, and of what the wrist camera shows now, which it returns.
    pub fn note_frame(&mut self, frame: &RgbImage) -> Option<Arc<RgbImage>> {
        self.events.emit(Event::Looked(frame));
        let frame = Arc::new(self.camera.take_wrist()?);
        self.events.emit(Event::LookedFromWrist(&frame));
        Some(frame)
    }

    pub(crate) fn check_camera(&self) -> Result<(), Stop> {
        match self.camera.age() < FROZEN_AFTER {
            true => Ok(()),
            false => Err(Stop::CameraFrozen(self.camera.failure())),
        }
    }

    fn warn_of_heat(&mut self) {
        for servo in self.arm.warm_servos() {
            if !std::mem::replace(&mut self.warned_of_heat[servo], true) {
                let celsius = self.arm.latest().readings.servos[servo].celsius;
                let words = format!("{} is at {celsius} °C", SERVOS[servo]);
                self.events.note(NoteKind::Warning, &words);
                warn!("Warning: {words}. The arm stops at 5 °C more; park it soon.");
            }
        }
    }

    fn warn_of_busy_host(&mut self, delay: Duration) {
        let words = format!("The servos' replies came {} ms late", delay.as_millis());
        self.events.note(NoteKind::Warning, &words);
        if self.arm.latest().cause.is_none() && !std::mem::replace(&mut self.warned_of_host, true) {
            warn!(
                "{words} while the arm rested, and would have stopped a move; {BUSY_HOST_REMEDY}."
            );
        }
    }

    /// Whether everything sent has been done and the arm is at rest.
    pub fn is_settled(&self) -> bool {
        self.scheduler.is_empty() && self.arm.is_settled()
    }

    /// Queues `actions` to run without a pause, or none of them if any is broken.
    pub fn send(
        &mut self,
        actions: &[Action],
        rule: RotationRule,
        observed_at: Duration,
    ) -> Result<(), Cause> {
        check_actions(actions)?;
        self.scheduler.append(actions, rule, observed_at);
        Ok(())
    }

    /// Tells the supervisors that `step` begins.
    pub fn begin_step(&self, step: usize) {
        for supervisor in self.supervisors.iter() {
            supervisor.begin_step(step, &self.arm, &self.events);
        }
    }

    /// Stops the arm and waits until it holds. Returns the first stop, which may be another.
    pub fn stop(&mut self, stop: Stop) -> Stop {
        self.scheduler = ChunkScheduler::default();
        let first = self.arm.stop(stop.cause());
        if first == stop.cause() { stop } else { first.into() }
    }

    /// Goes to where every episode begins: the rig's `start` pose, or else Emma-X's. `watch` is
    /// called after each tick on the way.
    pub fn go_to_start(
        &mut self,
        watch: impl FnMut(&Self) -> Result<(), Stop>,
    ) -> Result<(), RunError> {
        match self.rig.poses.get("start").copied() {
            Some(own) => self.travel(ToolPose::from_joints(&own).state(1.0), &own, watch),
            None => self.travel(ToolPose::from_array(START).state(1.0), &poses::START, watch),
        }
    }

    /// Goes to the point of the workspace nearest to `state`, and sets the fingers unless they hold
    /// something.
    pub fn go_to(&mut self, state: ToolState) -> Result<(), RunError> {
        self.travel(state, &poses::START, |_| Ok(()))
    }

    /// As [`Rig::joints_for`], and tells of any limit that keeps them from `pose`.
    pub(crate) fn joints_within_limits(
        &self,
        pose: &ToolPose,
        near: &Joints,
    ) -> anyhow::Result<Joints> {
        let joints = self.rig.joints_for(pose, near)?;
        if let (_, Some(limit)) = self.rig.limits.envelope.nearest(&pose.isometry()) {
            self.events.emit(Event::Limited(limit));
        }
        Ok(joints)
    }

    fn travel(
        &mut self,
        state: ToolState,
        near: &Joints,
        mut watch: impl FnMut(&Self) -> Result<(), Stop>,
    ) -> Result<(), RunError> {
        let joints = self.joints_within_limits(&state.into(), near)?;
        self.arm.settle()?;
        if !self.arm.latest().is_holding() {
            self.arm.try_send(Command::Grip(state.opening()));
        }
        self.arm.set_off(&joints)?;
        while !self.arm.is_settled() {
            self.tick()?;
            watch(self)?;
        }
        Ok(self.arm.arrive(&joints)?)
    }
}
