//! Reads plans in EmbodiedGPT's form: `Task:`, `Plan:`, then `Actions:` and `verb(noun)` steps.
//!
//! Numbering, letter case, spacing and Markdown may vary. A line that might be a step and cannot be
//! read as one is an error, because the steps after it would run without it.

use crate::line::{
    FORM, STEPS_HEADINGS, calls, has_aside, heading, is_listed, sentence, tidy, without_marker,
};
use crate::{Answer, Step};

/// The most steps in a plan.
pub const MAX_STEPS: usize = 32;
/// The longest step, in bytes.
const MAX_STEP_LENGTH: usize = 200;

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
    #[error("line {number} ({text:?}): {problem}")]
    Line { number: usize, text: String, problem: String },
}

#[derive(Clone, Copy, PartialEq)]
enum Author {
    /// May list plain sentences too, and marks whatever is no step.
    Person,
    /// May talk before and after its steps.
    Model,
}

impl Plan {
    /// From a file that a person typed.
    pub fn typed(text: &str) -> Result<Self, PlanError> {
        Self::read(text, Author::Person)
    }

    /// From a model's answer.
    pub fn answered(answer: &Answer) -> Result<Self, PlanError> {
        match answer.is_cut_off {
            true => Err(PlanError::CutOff),
            false => Self::read(after_thoughts(&answer.text), Author::Model),
        }
    }

    /// The task in words: its own, or else its steps in one sentence.
    pub fn instruction(&self) -> String {
        let steps = || self.steps.iter().map(|step| step.instruction.as_str()).collect::<Vec<_>>();
        self.task.clone().unwrap_or_else(|| steps().join(", then "))
    }

    fn read(text: &str, author: Author) -> Result<Self, PlanError> {
        let mut lines: Vec<_> = text.replace("\r\n", "\n").split(['\n', '\r']).map(tidy).collect();
        let is_call = |line: &String| calls(heading(line).map_or(line, |(_, rest)| rest)).is_ok();
        if author == Author::Model {
            // It may go on as the question's examples do, with a task of its own invention.
            let answered = lines.iter().position(is_call).unwrap_or(lines.len());
            lines.truncate(find_heading(&lines, answered + 1, &["task"]).unwrap_or(lines.len()));
        }
        let task = find_heading(&lines, 0, &["task"]).and_then(|at| heading(&lines[at]));
        let task = task.map(|(_, words)| words.to_owned()).filter(|words| !words.is_empty());
        let (prose, first) =
            (find_heading(&lines, 0, &["plan"]), find_heading(&lines, 0, &STEPS_HEADINGS));
        let has_numbers =
            lines.iter().any(|line| without_marker(line).0.is_some() && is_call(line));
        let has_sure_step =
            lines.iter().any(|line| is_listed(line) || (is_call(line) && !has_aside(line)));

        let (mut steps, mut remark) = (Vec::new(), None);
        for (index, whole) in lines.iter().enumerate() {
            let at_line = |problem: String| {
                let text = whole.chars().take(60).collect();
                PlanError::Line { number: index + 1, text, problem }
            };
            let line = match heading(whole) {
                Some((name, rest)) if STEPS_HEADINGS.contains(&name) => rest,
                // With no other heading, "Plan:" may be followed by the steps themselves.
                Some(("plan", rest))
                    if first.is_none() && (is_listed(rest) || calls(rest) != Err(None)) =>
                {
                    rest
                }
                Some(_) => continue,
                None => whole,
            };
            let ((number, body), is_listed) = (without_marker(line), is_listed(line));
            // Beside surer steps, "Kitchen (Monday)" is a title.
            let may_be_title = has_sure_step && !is_listed && has_aside(body);
            let found = match calls(body) {
                Ok(found) if may_be_title && found[0].grip().is_none() => Err(None),
                found => found,
            };
            if first.is_some_and(|first| index < first) {
                let is_in_prose = prose.is_some_and(|prose| prose < index);
                if author == Author::Person && (found.is_ok() || (is_listed && !is_in_prose)) {
                    return Err(at_line("this step comes before the heading of the steps".into()));
                }
                continue;
            }
            if body.is_empty() || (body.ends_with(':') && !is_listed) {
                continue;
            }
            let found = match (found, author) {
                (Ok(found), _) => found,
                (Err(None), Author::Person) if is_listed => vec![sentence(body).map_err(at_line)?],
                (Err(None), Author::Person) => {
                    let choices = format!("{FORM}, number it, or start a title or comment with #");
                    return Err(at_line(choices));
                }
                (Err(None), Author::Model) if !is_listed || (has_numbers && number.is_none()) => {
                    let error = || at_line(FORM.into());
                    remark = remark.or((!steps.is_empty()).then(error));
                    continue;
                }
                (Err(problem), _) => return Err(at_line(problem.unwrap_or_else(|| FORM.into()))),
            };
            if let Some(between_steps) = remark.take() {
                return Err(between_steps);
            }
            // A person's gaps come of editing. A model's mean a lost step, or a second list.
            if author == Author::Model && number.is_some_and(|number| number != steps.len() + 1) {
                return Err(at_line("number the steps from 1, in one list".into()));
            }
            for Step { instruction } in &found {
                if instruction.len() > MAX_STEP_LENGTH {
                    return Err(at_line(format!("a step may have {MAX_STEP_LENGTH} characters")));
                } else if instruction.contains(|c: char| c.is_control() || c == '\u{fffd}') {
                    return Err(at_line("it holds an unreadable character; use UTF-8 text".into()));
                }
            }
            steps.extend(found);
            if steps.len() > MAX_STEPS {
                return Err(PlanError::TooLong);
            }
        }
        if steps.is_empty() { Err(PlanError::Empty) } else { Ok(Self { task, steps }) }
    }
}

fn find_heading(lines: &[String], from: usize, names: &[&str]) -> Option<usize> {
    (from..lines.len())
        .find(|&at| heading(&lines[at]).is_some_and(|(name, _)| names.contains(&name)))
}

/// What a model says once it has done thinking aloud.
pub fn after_thoughts(text: &str) -> &str {
    match text.rsplit_once("</think>") {
        Some((_, said)) => said,
        None if text.contains("<think>") => "",
        None => text,
    }
}
