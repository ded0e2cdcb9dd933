//! A person's plan. It may list plain sentences too, and marks whatever is no step.

use super::error::{FORM, PlanError, SET_ASIDE, TOO_EARLY};
use super::line::{Body, Bullet, Heading, Line};
use super::list::{StepList, sections};
use super::wording;

/// So much further in than the step before it, Markdown takes an item for a part of that step.
const NESTED_INDENT: usize = 2;

pub(super) fn steps(lines: &[Line]) -> Result<StepList<'_>, PlanError> {
    let actions = lines.iter().position(|line| line.heading == Some(Heading::Actions));
    let [opening, prose, list] = sections(lines, actions);
    let is_text = |line: &&Line| line.heading.is_none() && !matches!(line.body, Body::OtherSection);
    if let Some(line) = opening.iter().find(is_text) {
        return Err(if line.is_prose() { stray(line) } else { line.refusal(TOO_EARLY) });
    } else if let Some(line) = prose.iter().filter(is_text).find(|line| line.has_calls()) {
        return Err(line.refusal(TOO_EARLY));
    }

    let mut steps = StepList::default();
    let mut previous: Option<&Line> = None;
    for line in list {
        let entries = match (&line.body, line.heading) {
            (Body::Empty | Body::OtherSection, _) | (_, Some(Heading::Task)) => Vec::new(),
            (_, Some(Heading::Plan)) if line.is_prose() => Vec::new(),
            (Body::Unreadable(problem), _) => return Err(line.refusal(problem)),
            (Body::Calls(calls), _) => calls.iter().map(|(_, entry)| entry.clone()).collect(),
            (Body::Words(words), _) if is_listed(line, steps.steps.len() + 1) => {
                vec![wording::from_sentence(words).map_err(|problem| line.refusal(problem))?]
            }
            (Body::Words(_), _) => return Err(stray(line)),
        };
        if let Some(previous) = previous.filter(|_| !entries.is_empty()) {
            check_place(line, previous)?;
        }
        entries.into_iter().try_for_each(|entry| steps.add(line, entry))?;
        previous = Some(line);
    }
    Ok(steps)
}

fn is_listed(line: &Line, next_step: usize) -> bool {
    match line.bullet {
        Bullet::None => false,
        Bullet::Dash | Bullet::Number(_) => true,
        Bullet::BareNumber(number) => number == next_step,
    }
}

/// Refuses a step that the line before it makes something else.
fn check_place(line: &Line, previous: &Line) -> Result<(), PlanError> {
    let goes_on = (previous.bullet.number().zip(line.bullet.number()))
        .is_some_and(|(before, own)| own > before);
    let is_nested = previous.heading.is_none()
        && line.bullet != Bullet::None
        && line.indent >= previous.indent + NESTED_INDENT;
    if line.heading.is_none() && matches!(previous.body, Body::OtherSection) {
        Err(previous.refusal(SET_ASIDE))
    } else if is_nested && !goes_on {
        Err(line.refusal("is it a step, or a note on the last? Unindent it, or start it with #"))
    } else {
        Ok(())
    }
}

fn stray(line: &Line) -> PlanError {
    match &line.body {
        Body::Words(words) if words.ends_with(':') => line.refusal(
            "the only headings are Task:, Plan: and Actions:; \
             delete it and any lines under it that are no steps",
        ),
        _ => line.refusal(format!("{FORM}, number it, or start a title or comment with #")),
    }
}
