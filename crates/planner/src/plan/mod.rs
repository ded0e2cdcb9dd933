//! Reads plans in EmbodiedGPT's form: `Task:`, `Plan:`, then `Actions:` and `verb(noun)` steps.
//!
//! A step is never a guess. A line that might be a step and cannot be read as one is an error,
//! because the steps after it would run without it.

mod answered;
mod line;
mod step;
mod typed;
mod wording;
pub(crate) mod words;

use line::{Body, Heading, Line};
pub use step::{Grip, Step};
use wording::Entry;

use crate::{Answer, reply};

/// The most steps in a plan.
pub const MAX_STEPS: usize = 32;
const FORM: &str = "write it as verb(noun), such as `put on(cup, plate)`";
const TOO_EARLY: &str = "this step comes before the heading of the steps";
const SET_ASIDE: &str = "what is listed under this is not to be done; delete both";

/// Steps to carry out in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What a `Task:` line says.
    pub task: Option<String>,
    /// At least one.
    pub steps: Vec<Step>,
}

/// Why a text is no plan.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum PlanError {
    #[error("it has no steps; give one on each line, and {FORM}")]
    Empty,
    #[error("it has more than {MAX_STEPS} steps; split the task")]
    TooLong,
    #[error("it was cut off before its end; raise --planner-tokens")]
    CutOff,
    #[error("its JSON is not an object with a list of strings under \"actions\": {0}")]
    Json(String),
    #[error("line {number} ({text:?}): {problem}")]
    Line { number: usize, text: String, problem: String },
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

/// The steps read so far.
#[derive(Default)]
struct StepList<'a> {
    steps: Vec<Step>,
    /// The line of a marker such as `done()`, which only the end may follow.
    marker: Option<&'a Line>,
}

impl<'a> StepList<'a> {
    fn add(&mut self, line: &'a Line, entry: Entry) -> Result<(), PlanError> {
        let last = self.steps.last();
        match (entry, self.marker) {
            (Entry::Marker, _) => self.marker = Some(line),
            (Entry::Step(_), Some(marker)) => {
                return Err(marker.refusal("it is no move, and steps follow it; leave it out"));
            }
            (Entry::Step(_), None) if self.steps.len() == MAX_STEPS => {
                return Err(PlanError::TooLong);
            }
            (Entry::Step(step), None)
                if last.is_some_and(|last| step.places_another_thing(last)) =>
            {
                let problem = format!("is that the thing or the place? Name both, and {FORM}");
                return Err(line.refusal(problem));
            }
            (Entry::Step(step), None) => self.steps.push(step),
        }
        Ok(())
    }
}

/// What comes before any `Plan:` prose, that prose, and all from `Actions:` on.
fn sections(lines: &[Line], actions: Option<usize>) -> [&[Line]; 3] {
    let (before, list) = lines.split_at(actions.unwrap_or(0));
    let plan = before.iter().position(|line| line.heading == Some(Heading::Plan));
    let (opening, prose) = before.split_at(plan.unwrap_or(before.len()));
    [opening, prose, list]
}
