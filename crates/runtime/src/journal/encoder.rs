//! Turns events into a recording's entries.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tendon_motion::arm::{JOINTS, SERVOS};
use tendon_motion::control::{ACTION_SECONDS, Command, CommandId, Jog, Report};
use tendon_motion::kinematics::{RotationRule, ToolPose, forward};
use tendon_policy::Reply;
use tendon_record::recording::{self as record, Done, Entry, Motion, Note, NoteKind, Order, Tick};
use tendon_types::ToolState;

use crate::locator::Finding;
use crate::{Event, Rig};

/// The unit of an XM430's Present Current.
const AMPERES_PER_UNIT: f64 = 0.00269;

#[derive(Default)]
pub struct EntryEncoder {
    rig: Rig,
    /// The step whose actions are sent next. Without a policy, each action is a step.
    step: Option<usize>,
    ticks: u64,
    first_time: Option<Duration>,
    last: Report,
    /// A command is entered in the tick that takes it.
    untaken: VecDeque<(CommandId, Order)>,
    /// The step of each chunk that may have actions left.
    steps: VecDeque<(CommandId, usize)>,
    actions_done: usize,
    /// The state that the next action starts from, with the opening last asked for.
    origin: ToolState,
}

fn note(kind: NoteKind, message: impl Into<String>) -> Entry {
    Entry::Note(Note { kind, message: message.into() })
}

impl EntryEncoder {
    pub fn new(rig: Rig) -> Self {
        Self { rig, ..Self::default() }
    }

    /// The loop's time since the first tick that was heard.
    pub fn elapsed(&self) -> Duration {
        self.last.time.saturating_sub(self.first_time.unwrap_or_default())
    }

    pub fn encode(&mut self, event: Event) -> Vec<Entry> {
        let entry = match event {
            Event::Attached(report) => {
                self.begin(report);
                return Vec::new();
            }
            Event::Sent(id, command) => {
                self.untaken.push_back((id, describe_command(command)));
                if let (Command::Act(_), Some(step)) = (command, self.step) {
                    self.steps.push_back((id, step));
                }
                return Vec::new();
            }
            Event::Limited(_) | Event::Writing(_) => return Vec::new(),
            Event::Tick(report) => return self.encode_tick(report),
            Event::Began { instruction } => {
                Entry::Episode(record::Episode { instruction: instruction.into() })
            }
            Event::Looked(frame) => Entry::Frame(record::Picture::Pixels(Arc::new(frame.clone()))),
            Event::LookedFromWrist(frame) => {
                Entry::WristFrame(record::Picture::Pixels(frame.clone()))
            }
            Event::Found(Finding { pixel, score }) => {
                Entry::Detection(record::Detection { pixel, score })
            }
            Event::NotLocated { why, .. } => note(NoteKind::Warning, format!("Holding: {why}")),
            Event::Asked { step, question, prompt } => Entry::Prompt(record::Prompt {
                step,
                instruction: question.instruction.clone(),
                gripper: question.gripper,
                text: prompt.into(),
            }),
            Event::Answered { step, reply, .. } => {
                self.step = Some(step);
                Entry::Answer(Box::new(describe_answer(step, reply)))
            }
            Event::Ended { ending, steps } => Entry::Outcome(record::Outcome {
                ended_by: ending.name().into(),
                words: ending.words().into(),
                steps,
            }),
            Event::Fault(name) => {
                let order = Order::Fault { name: name.into() };
                Entry::Command(record::Command { tick: self.ticks + 1, obeyed: true, order })
            }
            Event::Note(kind, message) => note(kind, message),
        };
        vec![entry]
    }

    fn begin(&mut self, report: &Report) {
        // A new loop numbers its commands afresh.
        self.untaken.clear();
        self.steps.clear();
        // Fingers that were closed before now stay so until told otherwise.
        self.origin[6] = if report.is_squeezing() { 0.0 } else { report.readings.opening() };
        self.first_time.get_or_insert(report.time);
        self.last = *report;
    }

    fn encode_tick(&mut self, report: &Report) -> Vec<Entry> {
        let mut entries = Vec::new();
        // A dead loop repeats its last report.
        if report.time != self.last.time {
            self.ticks += 1;
            self.encode_inputs(report, &mut entries);
            entries.push(Entry::Tick(Box::new(describe_tick(self.ticks, report))));
        }
        if let Some(finished) = report.finished {
            self.actions_done += 1;
            self.steps.retain(|(id, _)| *id >= finished.command);
            entries.push(Entry::Done(Done {
                step: self.steps.front().map_or(self.actions_done, |(_, step)| *step),
                action: finished.action.into(),
                origin: std::mem::replace(&mut self.origin, finished.state()),
                target: finished.state(),
                limit: finished.limit.map(|limit| self.rig.describe(limit)),
            }));
        }
        if let Some(limit) = report.limited() {
            entries.push(note(NoteKind::Limit, format!("Held at {}", self.rig.describe(limit))));
        } else if let Some(limit) = report.refused {
            entries.push(note(NoteKind::Limit, format!("Braked for {}", self.rig.describe(limit))));
        }
        if let Some(cause) = report.cause.filter(|_| self.last.cause.is_none()) {
            entries.push(note(NoteKind::Stop, cause.name()));
        }
        self.last = *report;
        entries
    }

    fn encode_inputs(&mut self, report: &Report, entries: &mut Vec<Entry>) {
        let tick = self.ticks;
        let mut add =
            |obeyed, order| entries.push(Entry::Command(record::Command { tick, obeyed, order }));
        if let Some(fault) = report.fault
            && report.fault != self.last.fault
            && fault.can_be_called()
        {
            add(true, Order::Stop { name: fault.name().into() });
        }
        let taken = self.untaken.partition_point(|(id, _)| *id <= report.last_taken);
        let obeyed = report.commands_discarded == self.last.commands_discarded;
        for (_, order) in self.untaken.drain(..taken) {
            match order {
                Order::Act { .. } if obeyed && self.last.settled => {
                    self.origin =
                        ToolPose::from_joints(&self.last.intended).state(self.origin.opening());
                }
                Order::Grip { opening } if obeyed => self.origin[6] = opening,
                _ => {}
            }
            add(obeyed, order);
        }
    }
}

/// A reply as it is recorded.
pub fn describe_answer(step: usize, reply: &Reply) -> record::Answer {
    let answer = reply.answer.as_ref().ok();
    let plan = answer.and_then(|answer| answer.plan.as_ref()).map(|plan| record::Plan {
        reasoning: plan.reasoning.clone(),
        subtask: plan.subtask.clone(),
        movement: plan.movement_words(),
        next_gripper: plan.next_gripper,
    });
    record::Answer {
        step,
        text: reply.text.clone(),
        tokens: reply.tokens.iter().map(|&token| token.into()).collect(),
        error: reply.answer.as_ref().err().map(ToString::to_string),
        plan,
        actions: answer.iter().flat_map(|answer| &answer.actions).map(|&a| a.into()).collect(),
        forward_passes: reply.forward_passes,
        towers_s: reply.timings.towers_s,
        prefill_s: reply.timings.prefill_s,
        decode_s: reply.timings.decode_s,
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
