//! What is gathered from a run's events, and said at its end.

use std::fmt;

use serde::Serialize;
use tendon_driver::ParkError;
use tendon_record::text::count;
use tendon_record::{Animation, Caption};
use tendon_types::ToolState;

use crate::journal::describe_answer;
use crate::latency::{Latencies, percentile_us};
use crate::plan::History;
use crate::{Ending, Event, Observer, Robot};

/// How one instruction went.
#[derive(Clone, Serialize, derive_more::Display)]
#[display("{}, after {}.", ending.words(), count(*steps, "step"))]
#[allow(missing_docs)]
pub struct Summary {
    pub instruction: String,
    #[serde(flatten)]
    pub ending: Ending,
    pub steps: usize,
    /// Moves that a limit held back.
    pub limited: usize,
    pub forward_passes: usize,
    pub plan: Option<History>,
    /// How many of the task's parts a judge found done, and of how many.
    pub judged: Option<[usize; 2]>,
    /// The control loop's, on a real clock.
    pub wakeup_p99_us: Option<f64>,
    pub compute_p99_us: Option<f64>,
}

/// How a run went, and how it left the arm.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct RunReport {
    /// Of the last instruction.
    #[serde(flatten)]
    pub last: Summary,
    pub torque_on: bool,
    pub state: ToolState,
    pub recording: Option<String>,
    /// Why the planner was given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Of every instruction, if they were typed one after another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub episodes: Option<Vec<Summary>>,
    #[serde(skip)]
    pub animation: Option<Animation>,
    #[serde(skip)]
    pub parked: Result<(), ParkError>,
}

impl Summary {
    pub(super) fn new(instruction: &str) -> Self {
        Self {
            instruction: instruction.into(),
            ending: Ending::Key,
            steps: 0,
            limited: 0,
            forward_passes: 0,
            plan: None,
            judged: None,
            wakeup_p99_us: None,
            compute_p99_us: None,
        }
    }

    pub(super) fn planner_error(&self) -> Option<&str> {
        self.plan.as_ref()?.error.as_deref()
    }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.episodes {
            Some(episodes) => write!(f, "Ran {}.", count(episodes.len(), "instruction")),
            None => self.last.fmt(f),
        }
    }
}

pub(super) struct Tally {
    limited: usize,
    forward_passes: usize,
    /// A virtual clock has none.
    latencies: Option<Latencies>,
}

impl Tally {
    pub fn new(robot: &Robot) -> Self {
        let latencies = (!robot.arm.has_virtual_clock()).then(Latencies::default);
        Self { limited: 0, forward_passes: 0, latencies }
    }

    pub fn sum_up(&mut self, summary: &mut Summary) {
        summary.limited = self.limited;
        summary.forward_passes = self.forward_passes;
        if let Some(Latencies { wakeups, computes }) = &mut self.latencies {
            summary.wakeup_p99_us = percentile_us(wakeups, 99);
            summary.compute_p99_us = percentile_us(computes, 99);
        }
    }
}

impl Observer for Tally {
    fn observe(&mut self, event: Event) {
        match event {
            Event::Limited(_) => self.limited += 1,
            Event::Answered { reply, .. } => self.forward_passes += reply.forward_passes,
            // A wait at the menu may be hours long.
            Event::Tick(report) if report.cause.is_none() => {
                self.latencies.iter_mut().for_each(|latencies| latencies.push(report));
            }
            _ => {}
        }
    }
}

pub(super) struct Film(pub Animation);

impl Observer for Film {
    fn observe(&mut self, event: Event) {
        if let Event::Answered { step, frame, gripper, reply } = event {
            self.0.push(frame, &Caption::of(&describe_answer(step, reply), Some(gripper)));
        }
    }
}
