//! Turns the control loop's commands and reports into a recording's entries.

use std::collections::VecDeque;
use std::time::Duration;

use tendon_motion::arm::{JOINTS, SERVOS};
use tendon_motion::control::{ACTION_SECONDS, Command, Jog, Report};
use tendon_motion::kinematics::{RotationRule, ToolPose, forward};
use tendon_motion::realtime::{StopHandle, Traffic};
use tendon_record::recording::{
    self as record, Action, Done, Entry, Motion, Note, NoteKind, Order, Tick,
};
use tendon_sim::Fault;

use crate::runner::rig::Rig;

/// The unit of an XM430's Present Current.
const AMPERES_PER_UNIT: f64 = 0.00269;

pub struct Scribe {
    rig: Rig,
    /// The step whose actions are sent next. Without a policy, each action is a step.
    pub step: Option<usize>,
    ticks: u64,
    first_time: Option<Duration>,
    last: Report,
    /// Commands that the loop has not taken yet, by number, with their step.
    sent: VecDeque<(u64, Order, Option<usize>)>,
    /// Actions that it has taken and not finished.
    owed: VecDeque<(Action, Option<usize>)>,
    actions_done: usize,
    /// The Bridge state that the next action starts from, with the opening last asked for.
    origin: [f64; 7],
}

impl Scribe {
    pub fn new(rig: Rig) -> Self {
        Self {
            rig,
            step: None,
            ticks: 0,
            first_time: None,
            last: Report::default(),
            sent: VecDeque::new(),
            owed: VecDeque::new(),
            actions_done: 0,
            origin: [0.0; 7],
        }
    }

    /// The loop's time since the first tick that was heard.
    pub fn elapsed(&self) -> Duration {
        self.last.time.saturating_sub(self.first_time.unwrap_or_default())
    }

    pub fn fault(&self, fault: Fault) -> Entry {
        let order = Order::Fault { name: fault.to_string() };
        Entry::Command(record::Command { tick: self.ticks + 1, obeyed: true, order })
    }

    pub fn hear(&mut self, traffic: Traffic) -> Vec<Entry> {
        match traffic {
            Traffic::Begins(report) => {
                // A new loop numbers its commands afresh.
                self.sent.clear();
                // Fingers that were closed before now stay so until told otherwise.
                self.origin[6] =
                    if report.is_squeezing() { 0.0 } else { report.readings.opening() };
                self.first_time.get_or_insert(report.time);
                self.last = *report;
                Vec::new()
            }
            Traffic::Command(number, command) => {
                self.sent.push_back((number, describe_command(command), self.step));
                Vec::new()
            }
            Traffic::Report(report) => {
                let entries = self.describe(report);
                self.last = *report;
                entries
            }
        }
    }

    fn describe(&mut self, report: &Report) -> Vec<Entry> {
        let mut entries = Vec::new();
        let note = |kind, message| Entry::Note(Note { kind, message });
        // A dead loop repeats its last report.
        if report.time != self.last.time {
            self.ticks += 1;
            self.describe_inputs(report, &mut entries);
            entries.push(Entry::Tick(Box::new(describe_tick(self.ticks, report))));
        }
        if let Some(finished) = report.finished
            && let Some((action, step)) = self.owed.pop_front()
        {
            self.actions_done += 1;
            let target = finished.target.state(finished.opening);
            entries.push(Entry::Done(Done {
                step: step.unwrap_or(self.actions_done),
                action,
                origin: std::mem::replace(&mut self.origin, target),
                target,
                limit: finished.limit.map(|limit| self.rig.describe(limit)),
            }));
        }
        if let Some(limit) = report.limited() {
            entries.push(note(NoteKind::Limit, format!("Held at {}", self.rig.describe(limit))));
        } else if let Some(limit) = report.refused {
            entries.push(note(NoteKind::Limit, format!("Braked for {}", self.rig.describe(limit))));
        }
        if let Some(cause) = report.cause.filter(|_| self.last.cause.is_none()) {
            self.owed.clear();
            entries.push(note(NoteKind::Stop, cause.name().into()));
        }
        entries
    }

    fn describe_inputs(&mut self, report: &Report, entries: &mut Vec<Entry>) {
        let tick = self.ticks;
        let mut add =
            |obeyed, order| entries.push(Entry::Command(record::Command { tick, obeyed, order }));
        if let Some(name) = report.fault.map(|fault| fault.name())
            && report.fault != self.last.fault
            && StopHandle::cause_named(name).is_some()
        {
            add(true, Order::Stop { name: name.into() });
        }
        let taken = self.sent.iter().take_while(|sent| sent.0 <= report.commands_taken).count();
        let obeyed = report.commands_discarded == self.last.commands_discarded;
        for (_, order, step) in self.sent.drain(..taken) {
            if let (Order::Act { actions, .. }, true) = (&order, obeyed) {
                if self.last.settled {
                    let resting = ToolPose::from_isometry(&forward(&self.last.intended));
                    self.origin = resting.state(self.origin[6]);
                }
                self.owed.extend(actions.iter().map(|action| (*action, step)));
            }
            if let (Order::Grip { opening }, true) = (&order, obeyed) {
                self.origin[6] = *opening;
            }
            add(obeyed, order);
        }
    }
}

fn describe_command(command: &Command) -> Order {
    match command {
        Command::Act(chunk) => Order::Act {
            actions: chunk.actions().iter().map(|&action| action.into()).collect(),
            compose: chunk.rule == RotationRule::Compose,
            step_s: Some(chunk.step_seconds()).filter(|seconds| *seconds != ACTION_SECONDS),
        },
        Command::Travel(route) => Order::Travel { joints: route.points().concat() },
        Command::Recover(route) => Order::Recover { joints: route.points().concat() },
        Command::Jog(Jog::Tool(velocity)) => Order::Jog { velocity: *velocity, of_joints: false },
        Command::Jog(Jog::Joints(velocity)) => Order::Jog { velocity: *velocity, of_joints: true },
        Command::Grip(opening) => Order::Grip { opening: *opening },
        Command::Reset => Order::Reset,
        Command::Release => Order::Release,
    }
}

fn describe_tick(tick: u64, report: &Report) -> Tick {
    let (servos, angles) = (&report.readings.servos, report.readings.joints());
    let joint = |index: usize| {
        let own = JOINTS[index].servos;
        let torque = own.iter().map(|&servo| servos[servo].torque).sum();
        (JOINTS[index].name, [angles[index], servos[own[0]].speed, torque])
    };
    let amperes = |index: usize| {
        (servos[index].torque / SERVOS[index].model.torque_per_effort * AMPERES_PER_UNIT) as f32
    };
    Tick {
        tick,
        goals: report.goals.map(|goal| goal.0),
        gripper_pwm: report.gripper_pwm,
        intended: report.intended,
        state: report.measured_state(),
        positions: servos.map(|servo| servo.position.0),
        amperes: std::array::from_fn(amperes),
        volts: servos.map(|servo| servo.volts as f32),
        celsius: servos.map(|servo| servo.celsius),
        missed: servos.map(|servo| servo.missed),
        stopped: report.cause.is_some(),
        wakeup_us: report.woke_late_by.as_secs_f32() * 1e6,
        compute_us: report.computed_in.as_secs_f32() * 1e6,
        motion: Motion {
            joints: std::array::from_fn(joint),
            orientation: forward(&angles).rotation.coords.into(),
        },
    }
}
