//! Jogging by hand: each key repeat or gamepad reading buys 0.15 s of motion.

use tendon_driver::ArmHandle;
use tendon_motion::control::{Command, Jog};
use tendon_motion::safety::Cause;

use super::interlock::Interlock;
use crate::pendant::{JogView, Pendant, Request};
use crate::{Robot, RunError, Session, stop_report};

/// m/s. A latched arm moves at no more than the second.
const SPEEDS: [f64; 4] = [0.005, 0.02, 0.05, 0.1];
const RADIANS_PER_METRE: f64 = 5.0;
const TICKS_PER_VIEW: usize = 8;

/// What jogging is for. `()` is for nothing but moving.
#[allow(unused_variables)]
pub trait JogTask {
    /// One line for the operator.
    fn describe(&self) -> String {
        String::new()
    }

    /// Called every tick, with whether the gripper was last told to open.
    fn follow(&mut self, robot: &mut Robot, is_open: bool) {}

    /// For [`Request::Mark`]. Returns what to tell the operator.
    fn mark(&mut self, robot: &Robot) -> Option<String> {
        None
    }

    /// For [`Request::Discard`].
    fn discard(&mut self) {}

    /// For [`Request::Start`]. Returns why the arm may not go there now, if it may not.
    fn bar_to_start(&self) -> Option<&'static str> {
        Some("Only a demonstration has a start pose to go to.")
    }
}

impl JogTask for () {}

struct Jogger<'a> {
    session: &'a mut Session,
    joint: usize,
    gear: usize,
    status: String,
    /// What the gripper was last told.
    is_open: bool,
    interlock: Interlock,
    /// An operator's stop was unanswered before this tick's keys were read.
    stop_stands: bool,
}

/// Runs until the operator quits or parks.
pub fn by_hand(session: &mut Session, mut pendant: impl Pendant, task: &mut dyn JogTask) {
    let report = session.robot.arm.latest();
    let mut jogger = Jogger {
        is_open: !report.is_squeezing() && report.readings.opening() > 0.5,
        session,
        joint: 0,
        gear: 2,
        status: String::new(),
        interlock: Interlock::default(),
        stop_stands: false,
    };
    let parks = jogger.run(&mut pendant, task) == Request::Park;
    drop(pendant);
    if let Err(cause) = session.robot.arm.settle() {
        session.report_stop(&cause.into());
    }
    if parks && let Err(failure) = session.robot.arm.park() {
        tracing::error!("Not parked: {failure}");
    }
}

impl Jogger<'_> {
    /// Returns the request that ends it.
    fn run(&mut self, pendant: &mut impl Pendant, task: &mut dyn JogTask) -> Request {
        let mut ticks = 0;
        loop {
            self.watch();
            task.follow(&mut self.session.robot, self.is_open);
            let mut requests = pendant.requests();
            self.interlock.filter(&mut requests);
            // Old repeats must not go on moving the arm, and a stop must not wait behind them.
            let first_of =
                |wanted: &[Request]| requests.iter().find(|request| wanted.contains(request));
            let pressed_once = || first_of(&[Request::Mark, Request::Discard]);
            match first_of(&[Request::Stop]).or_else(pressed_once).or(requests.last()) {
                _ if !self.session.operator.is_present() => return Request::Quit,
                Some(&last @ (Request::Quit | Request::Park)) => {
                    self.answer_stop();
                    return last;
                }
                Some(Request::Mark) => {
                    task.mark(&self.session.robot)
                        .into_iter()
                        .for_each(|words| self.status = words);
                }
                Some(Request::Discard) => task.discard(),
                Some(Request::Start) => {
                    self.status = self.go_to_start(task);
                    // What was pressed on the way is stale.
                    pendant.requests();
                }
                Some(request) => self.obey(*request),
                None => {}
            }
            if ticks % TICKS_PER_VIEW == 0 {
                let robot = &self.session.robot;
                let speed = self.speed() * robot.rig.limits.pace;
                pendant.show(JogView {
                    robot,
                    joint: self.joint,
                    speed,
                    task: &task.describe(),
                    status: &self.status,
                });
            }
            ticks += 1;
        }
    }

    fn speed(&self) -> f64 {
        SPEEDS[if self.session.is_latched() { self.gear.min(1) } else { self.gear }]
    }

    fn watch(&mut self) {
        let before = self.session.robot.arm.latest().cause;
        self.session.hold();
        let Robot { arm, rig, .. } = &self.session.robot;
        let report = arm.latest();
        let stop_stood =
            std::mem::replace(&mut self.stop_stands, arm.stop_handle().standing().is_some());
        if (self.stop_stands && !stop_stood) || (before.is_none() && report.cause.is_some()) {
            self.interlock.engage();
        }
        self.status = match (before, report.cause, report.refused) {
            (None, Some(cause), _) => describe_stop(cause, arm),
            (Some(_), None, _) => "Reset.".into(),
            (_, None, Some(limit)) => format!("Held at {}.", rig.describe(limit)),
            _ => return,
        };
    }

    fn obey(&mut self, request: Request) {
        let speed = self.speed();
        // The loop drops a jog that is faster than the rig's joints may go.
        let turning = (speed * RADIANS_PER_METRE).min(self.session.robot.rig.limits.joint_speed);
        let command = match request {
            Request::Tool(shares) => Command::Jog(Jog::Tool(std::array::from_fn(|axis| {
                shares[axis] * if axis < 3 { speed } else { turning }
            }))),
            Request::Turn(direction) => Command::Jog(Jog::Joints(std::array::from_fn(|joint| {
                f64::from(joint == self.joint) * direction * turning
            }))),
            Request::Grip(opening) => {
                self.is_open = opening > 0.5;
                Command::Grip(opening)
            }
            Request::Reset => return self.reset(),
            Request::Stop => return self.session.robot.arm.stop_handle().stop(Cause::StopKey),
            Request::Choose(joint) => return self.joint = joint,
            Request::Slower => return self.gear = self.gear.saturating_sub(1),
            Request::Faster => return self.gear = (self.gear + 1).min(SPEEDS.len() - 1),
            Request::Mark | Request::Discard | Request::Start | Request::Park | Request::Quit => {
                return;
            }
        };
        if !self.session.is_latched() {
            self.status.clear();
        }
        self.answer_stop();
        self.session.robot.arm.try_send(command);
    }

    /// Returns what to tell the operator.
    fn go_to_start(&mut self, task: &dyn JogTask) -> String {
        if let Some(bar) = task.bar_to_start() {
            return bar.into();
        } else if self.session.is_latched() {
            return "Press 0 to reset first.".into();
        }
        self.answer_stop();
        let robot = &mut self.session.robot;
        let gone = robot.go_to_start(|_| Ok(()));
        self.is_open = !robot.arm.latest().is_squeezing();
        match gone {
            Ok(()) => "At the start pose.".into(),
            Err(RunError::Failed(failure)) => format!("{failure:#}"),
            Err(RunError::Stopped(stop)) => {
                let cause = robot.stop(stop).cause();
                self.interlock.engage();
                describe_stop(cause, &robot.arm)
            }
        }
    }

    /// A fresh request answers the stop before it, and never one that has come since.
    fn answer_stop(&mut self) {
        if std::mem::take(&mut self.stop_stands) {
            self.session.robot.arm.acknowledge_stop();
        }
    }

    fn reset(&mut self) {
        let Some(cause) = self.session.robot.arm.latest().cause else { return };
        // The stop's record is saved before the reset makes it history.
        let Session { robot, stops_folder, .. } = &self.session;
        if let Err(failure) = stop_report::save(&cause.into(), &robot.arm, stops_folder) {
            self.status = format!("{failure:#}");
        }
        self.answer_stop();
        let arm = &mut self.session.robot.arm;
        match arm.latest().fault {
            Some(fault) => {
                self.status = format!("Not reset: {}.", stop_report::explain(fault, arm))
            }
            None => drop(arm.try_send(Command::Reset)),
        }
    }
}

fn describe_stop(cause: Cause, arm: &ArmHandle) -> String {
    format!("STOPPED ({cause}): {}. Press 0 to reset.", stop_report::explain(cause, arm))
}
