//! Jogging by hand: each key repeat or gamepad reading buys 0.15 s of motion.

use nalgebra::Vector3;
use tendon::dataset::take::Studio;
use tendon::runner::calibrate::workspace;
use tendon::runner::station::Station;
use tendon::runner::stop_report;
use tendon_motion::control::{Command, Jog};
use tendon_motion::safety::Cause;

use super::gamepad::Gamepad;
use super::keys::{Interlock, Request, request_for};
use super::screen::Screen;
use crate::cli::aftermath;
use crate::cli::operator::Operator;

/// m/s. A latched arm moves at no more than the second.
const SPEEDS: [f64; 4] = [0.005, 0.02, 0.05, 0.1];
const RADIANS_PER_METRE: f64 = 5.0;
const TICKS_PER_DRAW: usize = 8;
const TICKS_PER_GAMEPAD_READ: usize = 3;

struct Session<'a> {
    station: &'a mut Station,
    joint: usize,
    gear: usize,
    status: String,
    marks: Vec<Vector3<f64>>,
    /// What the gripper was last told.
    is_open: bool,
    interlock: Interlock,
    /// An operator's stop was unanswered before this tick's keys were read.
    stop_stands: bool,
}

/// What Enter is for.
pub enum Errand<'a> {
    None,
    /// Marking points, as this asks.
    Mark(&'a str),
    /// Beginning and saving demonstrations.
    Demonstrate(&'a mut Studio),
}

/// Runs until the operator quits or parks. Returns the points that were marked.
pub fn by_hand(
    station: &mut Station,
    operator: &Operator,
    mut errand: Errand,
) -> Vec<Vector3<f64>> {
    let screen = Screen::open();
    let found = Gamepad::find();
    let status = found.as_ref().err().copied().unwrap_or_default().into();
    let gamepad = found.ok().flatten();
    let is_open =
        !station.pilot.latest().is_squeezing() && station.pilot.latest().readings.opening() > 0.5;
    let mut session = Session {
        is_open,
        station,
        joint: 0,
        gear: 2,
        status,
        marks: Vec::new(),
        interlock: Interlock::default(),
        stop_stands: false,
    };
    let mut parks = false;
    operator.take_keys(true);
    for tick in 0.. {
        session.watch();
        if let Errand::Demonstrate(studio) = &mut errand {
            studio.follow(session.station.pilot.latest(), session.is_open);
        }
        let from_pad = gamepad
            .as_ref()
            .filter(|_| tick % TICKS_PER_GAMEPAD_READ == 0)
            .and_then(Gamepad::request);
        // Old repeats must not go on moving the arm, and a stop must not wait behind them.
        let mut requests: Vec<_> =
            std::iter::from_fn(|| operator.key()).filter_map(request_for).chain(from_pad).collect();
        session.interlock.filter(&mut requests);
        let first_of =
            |wanted: &[Request]| requests.iter().find(|request| wanted.contains(request));
        let pressed_once = || first_of(&[Request::Mark, Request::Discard]);
        match first_of(&[Request::Stop]).or_else(pressed_once).or(requests.last()) {
            _ if !operator.is_present() => break,
            Some(request @ (Request::Quit | Request::Park)) => {
                parks = *request == Request::Park;
                session.answer_stop();
                break;
            }
            Some(request @ (Request::Mark | Request::Discard)) => {
                session.run_errand(&mut errand, *request)
            }
            Some(request) => session.obey(*request),
            None => {}
        }
        if tick % TICKS_PER_DRAW == 0 {
            let source = if gamepad.is_some() { "keyboard or gamepad" } else { "keyboard" };
            let heading = format!(
                "Jogging by {source} at {:.0} mm/s. {}",
                session.speed() * session.station.rig.limits.pace * 1e3,
                match &errand {
                    Errand::None => String::new(),
                    Errand::Mark(task) => task.to_string(),
                    Errand::Demonstrate(studio) => studio.status(),
                }
            );
            screen.draw(session.station, session.joint, &heading, &session.status);
        }
    }
    operator.take_keys(false);
    drop(screen);
    if let Err(cause) = session.station.pilot.settle() {
        aftermath::report_stop(cause, session.station);
    }
    if parks && let Err(failure) = session.station.pilot.park() {
        tracing::error!("Not parked: {failure}");
    }
    session.marks
}

impl Session<'_> {
    fn speed(&self) -> f64 {
        SPEEDS
            [if self.station.pilot.latest().cause.is_some() { self.gear.min(1) } else { self.gear }]
    }

    fn watch(&mut self) {
        let before = self.station.pilot.latest().cause;
        aftermath::watch(self.station);
        let (pilot, report) = (&self.station.pilot, self.station.pilot.latest());
        let stop_stood =
            std::mem::replace(&mut self.stop_stands, pilot.stop_handle().standing().is_some());
        if (self.stop_stands && !stop_stood) || (before.is_none() && report.cause.is_some()) {
            self.interlock.engage();
        }
        match (before, report.cause, report.refused) {
            (None, Some(cause), _) => {
                self.status = format!(
                    "STOPPED ({}): {}. Press 0 to reset.",
                    cause.name(),
                    stop_report::explain(cause, pilot)
                )
            }
            (Some(_), None, _) => self.status = "Reset.".into(),
            (_, None, Some(limit)) => {
                self.status = format!("Held at {}.", self.station.rig.describe(limit))
            }
            _ => {}
        }
    }

    fn run_errand(&mut self, errand: &mut Errand, request: Request) {
        match (errand, request) {
            (Errand::Mark(_), Request::Mark) => {
                self.marks.push(workspace::touch(self.station.pilot.latest()));
                self.status =
                    format!("Marked point {}. Press q when all are marked.", self.marks.len());
            }
            (Errand::Demonstrate(studio), Request::Mark) => {
                if let Err(failure) = studio.toggle() {
                    self.status = format!("{failure:#}");
                }
            }
            (Errand::Demonstrate(studio), _) => studio.discard(),
            _ => {}
        }
    }

    fn obey(&mut self, request: Request) {
        let speed = self.speed();
        // The loop drops a jog that is faster than the rig's joints may go.
        let turning = (speed * RADIANS_PER_METRE).min(self.station.rig.limits.joint_speed);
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
            Request::Stop => return self.station.pilot.stop_handle().stop(Cause::StopKey),
            Request::Choose(joint) => return self.joint = joint,
            Request::Slower => return self.gear = self.gear.saturating_sub(1),
            Request::Faster => return self.gear = (self.gear + 1).min(SPEEDS.len() - 1),
            Request::Mark | Request::Discard | Request::Park | Request::Quit => return,
        };
        if self.station.pilot.latest().cause.is_none() {
            self.status.clear();
        }
        self.answer_stop();
        self.station.pilot.try_send(command);
    }

    /// A fresh request answers the stop before it, and never one that has come since.
    fn answer_stop(&mut self) {
        if std::mem::take(&mut self.stop_stands) {
            self.station.pilot.acknowledge_stop();
        }
    }

    fn reset(&mut self) {
        let Some(cause) = self.station.pilot.latest().cause else { return };
        // The stop's record is saved before the reset makes it history.
        if let Err(failure) = stop_report::save(cause, self.station) {
            self.status = format!("{failure:#}");
        }
        self.answer_stop();
        match self.station.pilot.latest().fault {
            Some(fault) => {
                self.status =
                    format!("Not reset: {}.", stop_report::explain(fault, &self.station.pilot))
            }
            None => drop(self.station.pilot.try_send(Command::Reset)),
        }
    }
}
