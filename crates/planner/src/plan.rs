//! Reads plans in EmbodiedGPT's form: `Task:`, `Plan:`, then `Actions:` and `verb(noun)` steps.
//!
//! Numbering, letter case, spacing and Markdown may vary. A line that might be a step and cannot be
//! read as one is an error, because the steps after it would run without it.

use crate::{Answer, Step};

/// The most steps in a plan.
pub const MAX_STEPS: usize = 32;
/// The longest step, in bytes.
const MAX_STEP_LENGTH: usize = 200;
const FORM: &str = "write it as verb(noun), such as `put on(cup, plate)`";
const STEPS_HEADINGS: [&str; 3] = ["actions", "action", "steps"];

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
    #[error("it was cut off before its end")]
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
        let lines: Vec<_> = text.replace("\r\n", "\n").split(['\n', '\r']).map(tidy).collect();
        let task = lines.iter().filter_map(|line| heading(line)).find(|(name, _)| *name == "task");
        let task = task.map(|(_, words)| words.to_owned()).filter(|words| !words.is_empty());
        let opens_steps =
            |line: &String| heading(line).is_some_and(|(name, _)| STEPS_HEADINGS.contains(&name));
        let first = lines.iter().position(opens_steps);

        let (mut steps, mut remark) = (Vec::new(), None);
        for (index, whole) in lines.iter().enumerate() {
            let at_line = |problem: String| {
                let text = whole.chars().take(60).collect();
                PlanError::Line { number: index + 1, text, problem }
            };
            let line = match heading(whole) {
                Some((name, rest)) if STEPS_HEADINGS.contains(&name) => rest,
                // With no other heading, "Plan:" may be followed by the steps themselves.
                Some(("plan", rest)) if first.is_none() && calls(rest).is_ok() => rest,
                Some(("task" | "plan", _)) => continue,
                _ => whole,
            };
            let (number, body) = without_marker(line);
            let (is_listed, found) = (body.len() < line.len(), calls(body));
            if first.is_some_and(|first| index < first) {
                if author == Author::Person && found.is_ok() {
                    return Err(at_line("this step comes before the heading of the steps".into()));
                }
                continue;
            }
            if body.is_empty() || (body.ends_with(':') && !is_listed) {
                continue;
            }
            let found = match (found, author) {
                (Ok(found), _) => found,
                (Err(None), Author::Person) if is_listed => {
                    vec![Step { instruction: body.trim_end_matches(['.', ',', ';']).into() }]
                }
                (Err(None), Author::Person) => {
                    let choices = format!("{FORM}, number it, or start a title or comment with #");
                    return Err(at_line(choices));
                }
                (Err(None), Author::Model) if !is_listed => {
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

/// What a model says once it has done thinking aloud.
pub(crate) fn after_thoughts(text: &str) -> &str {
    match text.rsplit_once("</think>") {
        Some((_, said)) => said,
        None if text.contains("<think>") => "",
        None => text,
    }
}

/// A line in lower case, with single spaces, and without comment, quotes or Markdown.
fn tidy(line: &str) -> String {
    let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_lowercase();
    let title = line.trim_start_matches(['#', ' ']).trim_end_matches([':', '*']).trim_matches('*');
    if STEPS_HEADINGS.contains(&title) {
        return "actions:".into();
    } else if line.starts_with("```")
        || line.starts_with("//")
        || !line.contains(char::is_alphanumeric)
    {
        return String::new();
    }
    let line = line.strip_prefix("* ").map_or_else(|| line.clone(), |item| format!("- {item}"));
    let comment = line.match_indices('#').find(|&(at, _)| {
        at == 0
            || line[..at].ends_with([' ', '\t']) && !line[at + 1..].starts_with(char::is_numeric)
    });
    let plain = |character| match character {
        '*' | '`' | '"' | '“' | '”' | '\u{200b}' => None,
        '_' => Some(' '),
        '（' => Some('('),
        '）' => Some(')'),
        '，' => Some(','),
        '：' => Some(':'),
        other => Some(other),
    };
    let kept: String =
        line[..comment.map_or(line.len(), |(at, _)| at)].chars().filter_map(plain).collect();
    kept.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn heading(line: &str) -> Option<(&str, &str)> {
    line.split_once(':').map(|(name, rest)| (name.trim(), rest.trim()))
}

/// What follows a bullet, or a number such as `1.`, `(1)` or `step 1:`, and that number.
fn without_marker(line: &str) -> (Option<usize>, &str) {
    let line = line.trim_start_matches(['-', '+', '•', '–', ' ']);
    let numbered = line.strip_prefix("step").unwrap_or(line).trim_start_matches([' ', '(']);
    let rest = numbered.trim_start_matches(|c: char| c.is_ascii_digit());
    match numbered[..numbered.len() - rest.len()].parse() {
        Ok(number) if rest.starts_with(['.', ')', ':', ' ']) => {
            (Some(number), rest.trim_start_matches(['.', ')', ':', '-', ' ']))
        }
        _ => (None, line),
    }
}

/// The `verb(nouns)` steps that make up all of `line`. The error is `None` if it is prose.
fn calls(line: &str) -> Result<Vec<Step>, Option<String>> {
    let (mut steps, mut rest) = (Vec::new(), without_marker(line).1);
    while !rest.is_empty() && steps.len() <= MAX_STEPS {
        let unreadable = || (!steps.is_empty()).then(|| format!("{rest:.40} is no step; {FORM}"));
        let (verb, inside) = rest.split_once('(').ok_or_else(unreadable)?;
        let verb = verb.trim();
        // "Lift the cup (the red one)" is a sentence, but "move to the left of(…)" is a verb.
        let has_object = verb.split(' ').any(|word| word == "the") && !verb.ends_with(" of");
        if verb.is_empty() || has_object || !verb.chars().all(|c| c.is_alphabetic() || c == ' ') {
            return Err(unreadable());
        }
        let (nouns, after) = (inside.split_once(')').filter(|(nouns, _)| !nouns.contains('(')))
            .ok_or_else(|| Some("its brackets do not match".into()))?;
        let nouns = nouns.split([',', ';']).map(|noun| noun.trim_matches([' ', '\'', '‘', '’']));
        let mut nouns: Vec<String> = nouns.map(Into::into).collect();
        nouns.pop_if(|last| last.is_empty());
        if nouns.iter().any(String::is_empty) {
            return Err(Some("a noun is missing".into()));
        }
        steps.push(Step::from_call(verb, &nouns)?);
        rest = after.trim_start_matches([' ', ',', ';', '.', '-', '>', '→']);
        for joiner in ["and ", "then "] {
            rest = rest.strip_prefix(joiner).unwrap_or(rest);
        }
        rest = without_marker(rest).1;
    }
    if steps.is_empty() { Err(None) } else { Ok(steps) }
}
