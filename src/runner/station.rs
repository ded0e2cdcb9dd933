//! An attached arm, simulated or real, with its rig.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firmware_bridge::bus::Bus;
use firmware_bridge::serial::SerialLink;
use tendon_motion::PERIOD;
use tendon_motion::arm::gripper::HOLDING_OPENING;
use tendon_motion::arm::{
    BAUD, BUSY_HOST_REMEDY, Joints, Purpose, SERVO_COUNT, SERVOS, SILENT_CYCLES, attach, poses,
};
use tendon_motion::control::{Chunk, Command, MAX_CHUNK, Report};
use tendon_motion::kinematics::{Action, RotationRule, ToolPose, forward, inverse};
use tendon_motion::realtime::{ControlLoop, Pilot, RealTimeThread, Scheduling, StopHandle};
use tendon_motion::safety::{Cause, check_actions};
use tendon_record::recording::NoteKind;
use tendon_sim::{Fault, Physics, PlannedFault, Simulation, World};
use tendon_tabletop::Tabletop;

use super::events::{Event, Observer};
use super::feed::{Answered, Feed};
use super::journal::Journal;
use super::rig::Rig;
use super::sight::Unseen;

/// Where Emma-X begins.
const START: [f64; 6] = [0.3, -0.09, 0.26, 0.0, -0.27, 0.0];

/// An arm that is ours but has not been touched.
pub enum Arm {
    /// On a simulated clock.
    Simulated(Simulation, Vec<PlannedFault>),
    /// On a serial port, in real time.
    Real(PathBuf, SerialLink, Scheduling),
}

impl Arm {
    /// A limp arm at `table`, with the faults planned for step zero already in it.
    pub fn simulated(table: Tabletop, seed: u64, faults: &[PlannedFault]) -> Self {
        let mut world = World::new(table, Physics::default(), seed);
        let (before_attach, later): (Vec<PlannedFault>, _) =
            faults.iter().partition(|planned| planned.at == 0 && planned.fault.is_physical());
        before_attach.iter().for_each(|planned| world.inject(planned.fault));
        Self::Simulated(Simulation::new(world), later)
    }

    /// Opens the port exclusively, and checks for real-time rights. It sends nothing.
    pub fn on_port(path: &Path, scheduling: Scheduling) -> anyhow::Result<Self> {
        let link = SerialLink::open(path, BAUD)?;
        scheduling.check()?;
        Ok(Self::Real(path.to_owned(), link, scheduling))
    }

    /// The simulation, if this is one.
    pub fn simulation(&self) -> Option<&Simulation> {
        match self {
            Self::Simulated(simulation, _) => Some(simulation),
            Self::Real(..) => None,
        }
    }
}

enum Place {
    Simulated(Simulation, Vec<PlannedFault>),
    Port(PathBuf, Scheduling),
}

/// Dropping it leaves the servos holding.
pub struct Station {
    /// The control loop.
    pub pilot: Pilot,
    /// The limits that it was given.
    pub rig: Rig,
    /// Why the last frame without the gripper counted so. It explains a stop for that.
    pub last_unseen: Option<Unseen>,
    /// How a remote policy failed, if it did in this episode. It explains a stop for that.
    pub remote_failure: Option<(Cause, String)>,
    place: Place,
    journal: Journal,
    /// Chunks for which the loop's queue had no room yet.
    backlog: VecDeque<Chunk>,
    pub(super) feed: Feed,
    warned_of_heat: [bool; SERVO_COUNT],
    warned_of_host: bool,
}

impl Station {
    /// Takes the arm over where it is.
    pub fn attach(arm: Arm, rig: Rig, purpose: Purpose, stop: StopHandle) -> anyhow::Result<Self> {
        let (pilot, place) = match arm {
            Arm::Simulated(simulation, faults) => (
                simulation.attach(rig.limits.clone(), purpose, stop)?,
                Place::Simulated(simulation, faults),
            ),
            Arm::Real(path, link, scheduling) => (
                start_thread(link, &rig, purpose, stop, scheduling)?,
                Place::Port(path, scheduling),
            ),
        };
        Ok(Self {
            pilot,
            rig,
            last_unseen: None,
            remote_failure: None,
            place,
            journal: Journal::default(),
            backlog: VecDeque::new(),
            feed: Feed::default(),
            warned_of_heat: [false; SERVO_COUNT],
            warned_of_host: false,
        })
    }

    /// Takes the arm over again after its link or its loop was lost. It stays latched.
    pub fn reattach(&mut self) -> anyhow::Result<()> {
        let stop = self.pilot.stop_handle().clone();
        self.pilot.shut_down();
        stop.latch(self.pilot.latest().cause.unwrap_or(Cause::LinkLost));
        self.pilot = match &self.place {
            Place::Simulated(simulation, _) => {
                simulation.attach(self.rig.limits.clone(), Purpose::Park, stop)?
            }
            Place::Port(path, scheduling) => start_thread(
                SerialLink::open(path, BAUD)?,
                &self.rig,
                Purpose::Park,
                stop,
                *scheduling,
            )?,
        };
        self.keep(self.journal.clone());
        Ok(())
    }

    /// From now on, `journal` hears of every command and tick, whoever waits for them.
    pub fn keep(&mut self, journal: Journal) {
        self.journal = journal.clone();
        self.pilot.tap(Box::new(move |traffic| journal.hear(traffic)));
    }

    /// The journal that it keeps.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// The simulation, if this is one.
    pub fn simulation(&self) -> Option<&Simulation> {
        match &self.place {
            Place::Simulated(simulation, _) => Some(simulation),
            Place::Port(..) => None,
        }
    }

    /// Stages the faults planned for `step` or before, and returns them for the caller's share.
    pub fn inject_faults(&mut self, step: usize) -> Vec<Fault> {
        let Place::Simulated(_, planned) = &mut self.place else { return Vec::new() };
        let due: Vec<_> = planned
            .extract_if(.., |planned| planned.at as usize <= step)
            .map(|planned| planned.fault)
            .collect();
        due.iter().for_each(|fault| self.inject(*fault));
        if due.contains(&Fault::StopKey) {
            self.pilot.stop_handle().stop(Cause::StopKey);
        }
        due
    }

    /// Stages the simulated world's share of `fault`.
    pub fn inject(&self, fault: Fault) {
        self.simulation().inspect(|simulation| simulation.world().inject(fault));
        self.journal.fault(fault);
    }

    /// Follows the loop for one tick, and tells `observer` of it. Fails once the arm is stopped.
    pub fn tick(&mut self, observer: Observer) -> Result<Report, Cause> {
        while self.backlog.front().is_some_and(|chunk| self.pilot.try_send(Command::Act(*chunk))) {
            self.backlog.pop_front();
        }
        self.feed.top_up(&mut self.pilot);
        let blank_cycles = self.pilot.latest().readings.blank_cycles;
        let report = *self.pilot.next_report();
        if blank_cycles >= SILENT_CYCLES && report.readings.blank_cycles == 0 {
            self.warn_of_busy_host(blank_cycles * PERIOD);
        }
        self.feed.follow(&self.pilot);
        observer(Event::Tick(&report));
        if let Some(limit) = report.limited() {
            observer(Event::Limited(limit));
        }
        for servo in self.pilot.warm_servos() {
            if !std::mem::replace(&mut self.warned_of_heat[servo], true) {
                let celsius = report.readings.servos[servo].celsius;
                self.journal
                    .note(NoteKind::Warning, format!("{} is at {celsius} °C", SERVOS[servo]));
                observer(Event::Warm { servo, celsius });
            }
        }
        report.cause.map_or(Ok(report), Err)
    }

    fn warn_of_busy_host(&mut self, delay: Duration) {
        let words = format!("The servos' replies came {} ms late", delay.as_millis());
        self.journal.note(NoteKind::Warning, words.clone());
        if self.pilot.latest().cause.is_none() && !std::mem::replace(&mut self.warned_of_host, true)
        {
            tracing::warn!(
                "{words} while the arm rested, and would have stopped a move; {BUSY_HOST_REMEDY}."
            );
        }
    }

    /// Whether everything sent has been done and the arm is at rest.
    pub fn is_settled(&self) -> bool {
        self.backlog.is_empty() && self.feed.is_empty() && self.pilot.is_settled()
    }

    /// Whether the fingers are closed on something.
    pub fn is_holding(&self) -> bool {
        shows_holding(self.pilot.latest())
    }

    /// Queues `actions` to run without a pause, or none of them if any is broken.
    pub fn send(
        &mut self,
        actions: &[Action],
        rule: RotationRule,
        observed_at: Duration,
    ) -> Result<(), Cause> {
        check_actions(actions)?;
        // Each piece must look newer than the last, or the loop would drop it.
        let pieces = actions.chunks(MAX_CHUNK).zip(0..);
        self.backlog.extend(pieces.filter_map(|(piece, index)| {
            Chunk::new(piece, rule, observed_at + Duration::from_nanos(index))
        }));
        Ok(())
    }

    /// Has a remote policy's chunk take over from the one that is running, unless it is broken.
    pub(super) fn join(&mut self, answered: &Answered) -> Result<(), Cause> {
        check_actions(answered.actions)?;
        self.feed.join(answered, &self.pilot);
        Ok(())
    }

    /// Stops the arm and waits until it holds. Returns the first cause, which may be another.
    pub fn stop(&mut self, cause: Cause) -> Cause {
        self.backlog.clear();
        self.feed = Feed::default();
        self.pilot.stop(cause)
    }

    /// Goes to where every episode begins: the rig's `start` pose, or else Emma-X's.
    pub fn go_to_start(&mut self, observer: Observer) -> anyhow::Result<Result<(), Cause>> {
        match self.rig.poses.get("start").copied() {
            Some(own) => self.go_to(&ToolPose::from_isometry(&forward(&own)), &own, 1.0, observer),
            None => self.go_to(&ToolPose::from_array(START), &poses::START, 1.0, observer),
        }
    }

    /// Goes to the point of the workspace nearest to `pose`, and sets the fingers unless they hold
    /// something. The inner result is the cause of a stop on the way.
    pub fn go_to(
        &mut self,
        pose: &ToolPose,
        near: &Joints,
        opening: f64,
        observer: Observer,
    ) -> anyhow::Result<Result<(), Cause>> {
        let joints = joints_for(&self.rig, pose, near)?;
        if let (_, Some(limit)) = self.rig.limits.envelope.nearest(&pose.isometry()) {
            observer(Event::Limited(limit));
        }
        if let Err(cause) = self.pilot.settle() {
            return Ok(Err(cause));
        }
        if !self.is_holding() {
            self.pilot.try_send(Command::Grip(opening));
        }
        Ok(self.pilot.travel_watched(&joints, &mut |report| observer(Event::Tick(report)))?)
    }
}

/// Whether the fingers were closed on something in that tick.
pub(super) fn shows_holding(report: &Report) -> bool {
    report.is_squeezing() && report.readings.opening() >= HOLDING_OPENING
}

/// Joints for the point of the workspace nearest to `pose`.
pub fn joints_for(rig: &Rig, pose: &ToolPose, near: &Joints) -> anyhow::Result<Joints> {
    let inside = ToolPose { position: rig.limits.envelope.nearest(&pose.isometry()).0, ..*pose };
    Ok(inverse(&inside.isometry(), near)?)
}

fn start_thread(
    link: SerialLink,
    rig: &Rig,
    purpose: Purpose,
    stop: StopHandle,
    scheduling: Scheduling,
) -> anyhow::Result<Pilot> {
    let button = rig.open_stop_button()?;
    let mut bus = Bus::new(link);
    let attached = attach(&mut bus, purpose)?;
    let (control, channels) = ControlLoop::new(bus, &attached, rig.limits.clone(), stop, button);
    Ok(Pilot::new(Box::new(RealTimeThread::spawn(control, scheduling)?), channels))
}
