//! Reads plans in EmbodiedGPT's form: `Task:`, `Plan:`, then `Actions:` and `verb(noun)` steps.
//!
//! A step is never a guess. A line that might be a step and cannot be read as one is an error,
//! because the steps after it would run without it.

mod answered;
mod error;
mod line;
mod list;
mod step;
mod typed;
mod wording;
pub(crate) mod words;

pub use error::{MAX_STEPS, PlanError};
use line::{Body, Heading, Line};
use list::StepList;
pub use step::{Grip, Step};

use crate::{Answer, reply};

/// Steps to carry out in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What a `Task:` line says.
    pub task: Option<String>,
    /// At least one.
    pub steps: Vec<Step>,
}

impl Plan {
    /// From a file that a person typed.
    pub fn typed(text: &str) -> Result<Self, PlanError> {
        let lines = Line::all(text)?;
        Self::new(&lines, typed::steps(&lines)?)
    }

    /// From a model's answer.
    pub fn answered(answer: &Answer) -> Result<Self, PlanError> {
        if answer.is_cut_off {
            return Err(PlanError::CutOff);
        }
        let lines = answered::lines(&reply::said(&answer.text))?;
        Self::new(&lines, answered::steps(&lines)?)
    }

    /// The task in words: its own, or else its steps in one sentence.
    pub fn instruction(&self) -> String {
        let steps = || self.steps.iter().map(|step| step.instruction.as_str()).collect::<Vec<_>>();
        self.task.clone().unwrap_or_else(|| steps().join(", then "))
    }

    fn new(lines: &[Line], StepList { steps, .. }: StepList) -> Result<Self, PlanError> {
        let task = lines.iter().find_map(|line| match (line.heading, &line.body) {
            (Some(Heading::Task), Body::Words(words)) => Some(words.clone()),
            _ => None,
        });
        if steps.is_empty() { Err(PlanError::Empty) } else { Ok(Self { task, steps }) }
    }
}
