//! A model's plan: one list of calls, with talk before and after it, or the same as JSON.

use serde::Deserialize;

use super::error::{FORM, PlanError, SET_ASIDE, TOO_EARLY};
use super::line::{Body, Bullet, Heading, Line, negates};
use super::list::{StepList, sections};
use super::wording::{self, Entry};
use super::words::{CAVEATS, NO_MOVES};

const ONE_LIST: &str = "number the steps from 1, in one list";

/// What a server that is held to the schema writes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Json {
    actions: Vec<String>,
}

pub(super) fn lines(said: &str) -> Result<Vec<Line>, PlanError> {
    let unfenced = said.trim_start_matches("```json").trim_matches('`').trim();
    if unfenced.starts_with('{') {
        return json_lines(unfenced);
    }
    let mut lines = Line::all(said)?;
    // It may go on as the question's examples do, with a task of its own invention.
    let first = lines.iter().position(Line::has_calls).unwrap_or(lines.len());
    let own = lines[first..].iter().take_while(|line| line.heading != Some(Heading::Task)).count();
    lines.truncate(first + own);
    Ok(lines)
}

fn json_lines(text: &str) -> Result<Vec<Line>, PlanError> {
    let Json { actions } =
        serde_json::from_str(text).map_err(|error| PlanError::Json(error.to_string()))?;
    let lines = Line::all(&actions.join("\n"))?;
    // Here nothing is talk.
    match lines.iter().find(|line| line.is_prose()) {
        Some(line) => Err(line.refusal(FORM)),
        None => Ok(lines),
    }
}

pub(super) fn steps(lines: &[Line]) -> Result<StepList<'_>, PlanError> {
    let end = lines.iter().rposition(Line::has_calls).map_or(lines.len(), |last| last + 1);
    let actions = lines[..end].iter().position(|line| line.heading == Some(Heading::Actions));
    let [opening, _, list] = sections(lines, actions);
    if let Some(line) = opening.iter().find(|line| line.has_calls()) {
        return Err(line.refusal(TOO_EARLY));
    }
    let bullet = list.iter().find(|line| line.has_calls()).map_or(Bullet::None, |line| line.bullet);

    let mut steps = StepList::default();
    let mut numbered = 0;
    // The line before this one, if that was no step.
    let mut talk: Option<&Line> = None;
    for line in list {
        let entries = entries(line, bullet)?;
        let has_step = entries.iter().any(|(_, entry)| matches!(entry, Entry::Step(_)));
        match talk.filter(|_| has_step) {
            Some(talk) if sets_aside(talk) => return Err(talk.refusal(SET_ASIDE)),
            Some(talk) if !steps.steps.is_empty() => return Err(talk.refusal(FORM)),
            _ if has_step && !is_same_kind(line.bullet, bullet) => {
                return Err(line.refusal(ONE_LIST));
            }
            _ => talk = entries.is_empty().then_some(line),
        }
        for (number, entry) in entries {
            // A person's gaps come of editing. A model's mean a lost step, or a second list.
            numbered += usize::from(number.is_some());
            if number.is_some_and(|number| number != numbered) {
                return Err(line.refusal(ONE_LIST));
            } else if matches!(&entry, Entry::Step(step) if NO_MOVES.begins(&step.instruction)) {
                return Err(line.refusal("it is no move of the arm; leave it out"));
            }
            steps.add(line, entry)?;
        }
    }
    Ok(steps)
}

/// None for talk. `bullet` is that of the list's first step.
fn entries(line: &Line, bullet: Bullet) -> Result<Vec<(Option<usize>, Entry)>, PlanError> {
    match (&line.body, line.bullet) {
        (Body::Calls(calls), _) => Ok(calls.clone()),
        (Body::Unreadable(problem), _) => Err(line.refusal(problem)),
        (Body::Words(words), _) if goes_on(words) && line.heading.is_none() => {
            Err(line.refusal(FORM))
        }
        (Body::Empty | Body::OtherSection, _) | (_, Bullet::None) => Ok(Vec::new()),
        (Body::Words(_), Bullet::Dash) if bullet.number().is_some() => Ok(Vec::new()),
        (Body::Words(words), own) => match wording::from_bare_action(words) {
            Some(entry) => Ok(vec![(own.number(), entry)]),
            None => Err(line.refusal(FORM)),
        },
    }
}

/// "Then put it down" is a step, though it stands where talk may.
fn goes_on(words: &str) -> bool {
    let rests = ["then", "and then", "finally"].map(|joiner| words.strip_prefix(joiner));
    rests.into_iter().flatten().any(|rest| wording::is_common_verb(rest.trim_matches([',', ' '])))
}

fn sets_aside(talk: &Line) -> bool {
    match &talk.body {
        Body::OtherSection => true,
        Body::Words(words) => CAVEATS.begins(words) || (words.ends_with(':') && negates(words)),
        _ => false,
    }
}

fn is_same_kind(bullet: Bullet, other: Bullet) -> bool {
    bullet == other || (bullet.number().is_some() && other.number().is_some())
}
