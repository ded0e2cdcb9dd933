//! The list of steps, whoever wrote it.

use super::error::{FORM, MAX_STEPS, PlanError};
use super::line::{Heading, Line};
use super::step::Step;
use super::wording::Entry;

/// The steps read so far.
#[derive(Default)]
pub struct StepList<'a> {
    pub steps: Vec<Step>,
    /// The line of a marker such as `done()`, which only the end may follow.
    marker: Option<&'a Line>,
}

impl<'a> StepList<'a> {
    pub fn add(&mut self, line: &'a Line, entry: Entry) -> Result<(), PlanError> {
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
pub fn sections(lines: &[Line], actions: Option<usize>) -> [&[Line]; 3] {
    let (before, list) = lines.split_at(actions.unwrap_or(0));
    let plan = before.iter().position(|line| line.heading == Some(Heading::Plan));
    let (opening, prose) = before.split_at(plan.unwrap_or(before.len()));
    [opening, prose, list]
}
