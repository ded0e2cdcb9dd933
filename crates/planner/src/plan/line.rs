//! One line of a plan, taken apart once: its heading, its bullet or number, and what follows.

use super::error::{FORM, MAX_STEPS, PlanError};
use super::wording::{self, Entry};
use super::words::{NEGATIONS, OTHER_SECTIONS};

/// How much of a line an error quotes, in characters.
const QUOTED: usize = 60;
/// Markup that takes lines out of a document. It may span several, so a plan with any is refused.
const HIDING: [&str; 4] = ["<!--", "~~", "/*", "\"\"\""];

pub struct Line {
    number: usize,
    quoted: String,
    /// White space before it, with a tab as four.
    pub indent: usize,
    pub heading: Option<Heading>,
    pub bullet: Bullet,
    pub body: Body,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Heading {
    Task,
    Plan,
    Actions,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Bullet {
    None,
    Dash,
    Number(usize),
    /// With only a space after it, so it may be a count: "2 cups".
    BareNumber(usize),
}

pub enum Body {
    /// Also a comment, a rule or a code fence.
    Empty,
    /// A title with `#`, such as "Do not" or "Objects", under which nothing is a step.
    OtherSection,
    Words(String),
    /// At least one, each with its own number if it has one.
    Calls(Vec<(Option<usize>, Entry)>),
    /// It was meant as a step, and this is what is wrong with it.
    Unreadable(String),
}

impl Bullet {
    pub fn number(self) -> Option<usize> {
        match self {
            Self::Number(number) | Self::BareNumber(number) => Some(number),
            Self::None | Self::Dash => None,
        }
    }
}

impl Line {
    /// Every line that holds something.
    pub fn all(text: &str) -> Result<Vec<Self>, PlanError> {
        let text = text.replace("\r\n", "\n");
        let mut lines: Vec<Self> = Vec::new();
        for (number, raw) in (1..).zip(text.split(['\n', '\r', '\u{b}', '\u{2028}', '\u{2029}'])) {
            let mut line = Self::parse(number, raw)?;
            let awaits_task = lines.last().is_some_and(|last| {
                last.heading == Some(Heading::Task) && matches!(last.body, Body::Empty)
            });
            if awaits_task && line.is_prose() {
                line.heading.get_or_insert(Heading::Task);
            }
            if line.heading.is_some() || !matches!(line.body, Body::Empty) {
                lines.push(line);
            }
        }
        Ok(lines)
    }

    /// Words with no bullet or number.
    pub fn is_prose(&self) -> bool {
        self.bullet == Bullet::None && matches!(self.body, Body::Words(_))
    }

    pub fn has_calls(&self) -> bool {
        matches!(self.body, Body::Calls(_))
    }

    pub fn refusal(&self, problem: impl Into<String>) -> PlanError {
        PlanError::Line { number: self.number, text: self.quoted.clone(), problem: problem.into() }
    }

    fn parse(number: usize, raw: &str) -> Result<Self, PlanError> {
        let indent = raw.chars().take_while(|c| c.is_whitespace());
        let text = plain_characters(raw);
        let mut line = Self {
            number,
            quoted: raw.trim().chars().take(QUOTED).collect(),
            indent: indent.map(|c| if c == '\t' { 4 } else { 1 }).sum(),
            heading: None,
            bullet: Bullet::None,
            body: Body::Empty,
        };
        if is_decoration(&text) {
            return Ok(line);
        }
        let name = without_emphasis(text.trim_start_matches('#'));
        line.heading = heading_named(name.trim_end_matches([':', ' ']));
        if line.heading.is_some() {
            return Ok(line);
        } else if text.starts_with('#') {
            let is_heading = text.starts_with("##") || name.ends_with(':');
            if OTHER_SECTIONS.has(name.trim_end_matches(':')) || (is_heading && negates(&name)) {
                line.body = Body::OtherSection;
            }
            return Ok(line);
        }
        let text = without_comment(&text);
        if let Some(markup) = HIDING.iter().find(|&markup| text.contains(markup)) {
            let problem = format!("`{markup}` hides steps; delete them, or start each with #");
            return Err(line.refusal(problem));
        }
        let text = without_emphasis(text);
        let (heading, rest) = split_heading(&text);
        line.heading = heading;
        if heading == Some(Heading::Task) && !rest.is_empty() {
            line.body = Body::Words(rest.into());
        } else {
            let (bullet, rest) = split_bullet(rest);
            line.bullet = bullet;
            line.body = body(bullet, rest);
        }
        Ok(line)
    }
}

/// Whether a heading's last clause says that what follows is not to be done.
pub fn negates(heading: &str) -> bool {
    let clause = heading.trim_end_matches([':', '.']).rsplit([',', '.']).next().unwrap_or_default();
    OTHER_SECTIONS.has(clause.trim()) || clause.split(' ').any(|word| NEGATIONS.has(word))
}

/// In lower case with single spaces, and with a word processor's characters as a keyboard's.
fn plain_characters(raw: &str) -> String {
    let plain = |character| match character {
        '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{ad}' => None,
        '‐'..='—' | '−' => Some('-'),
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '！'..='～' => char::from_u32(u32::from(character) - u32::from('！') + u32::from('!')),
        other => Some(other),
    };
    single_spaced(&raw.to_lowercase().chars().filter_map(plain).collect::<String>())
}

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An empty line, a rule, a code fence or a `//` comment.
fn is_decoration(text: &str) -> bool {
    let language = text.strip_prefix("```").or(text.strip_prefix("~~~"));
    language.is_some_and(|language| language.trim().chars().all(char::is_alphanumeric))
        || text.chars().all(|c| "-=_* ".contains(c))
        || text.starts_with("//")
}

/// "Block #2" has no comment.
fn without_comment(text: &str) -> &str {
    let hashes = text.match_indices(" #").map(|(at, _)| at);
    let hashes = hashes.filter(|at| !text[at + 2..].starts_with(char::is_numeric));
    &text[..hashes.chain(text.find(" //")).min().unwrap_or(text.len())]
}

fn without_emphasis(text: &str) -> String {
    let text = text.strip_prefix("* ").map_or_else(|| text.into(), |item| format!("- {item}"));
    single_spaced(&text.replace(['*', '\\', '`', '"'], "").replace('_', " "))
}

fn heading_named(name: &str) -> Option<Heading> {
    match name {
        "task" => Some(Heading::Task),
        "plan" | "plans" => Some(Heading::Plan),
        "actions" | "action" | "steps" => Some(Heading::Actions),
        _ => None,
    }
}

fn split_heading(text: &str) -> (Option<Heading>, &str) {
    let Some((name, rest)) = text.split_once(':') else { return (None, text) };
    match (heading_named(name.trim_matches(['-', '•', ' '])), rest.split_once("; actions:")) {
        // EmbodiedGPT's paper writes both on one line.
        (Some(Heading::Plan), Some((_, steps))) => (Some(Heading::Actions), steps.trim()),
        (None, _) => (None, text),
        (heading, _) => (heading, rest.trim()),
    }
}

/// A dash, or a number such as `1.`, `(1)` or `step 1:`, and what follows it and any empty box.
fn split_bullet(text: &str) -> (Bullet, &str) {
    let dashed = text.strip_prefix(['-', '+', '•', '◦', '▪', '·']).map(str::trim_start);
    let (bullet, rest) = match (split_number(dashed.unwrap_or(text)), dashed) {
        (Some((Bullet::BareNumber(_), _)) | None, Some(item)) => (Bullet::Dash, item),
        (Some(numbered), _) => numbered,
        (None, None) => return (Bullet::None, text),
    };
    (bullet, rest.strip_prefix("[ ]").unwrap_or(rest).trim_start())
}

fn split_number(text: &str) -> Option<(Bullet, &str)> {
    let digits = text.strip_prefix("step").unwrap_or(text).trim_start_matches([' ', '(']);
    let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = digits[..digits.len() - after.len()].parse().ok()?;
    let rest = after.trim_start_matches(['.', ')', ':', '-', ' ']);
    match &after[..after.len() - rest.len()] {
        "" => None,
        "." | ":" | "-" if rest.starts_with(char::is_numeric) => None,
        " " if digits == text => Some((Bullet::BareNumber(number), rest)),
        _ => Some((Bullet::Number(number), rest)),
    }
}

fn body(bullet: Bullet, text: &str) -> Body {
    let is_listed = bullet != Bullet::None;
    let words = || Body::Words(text.into());
    if text.is_empty() {
        return Body::Empty;
    } else if is_listed && text.starts_with("[x]") {
        return Body::Unreadable("it is ticked off; delete the line, or the tick".into());
    }
    let Some((before, _)) = text.split_once('(') else { return words() };
    let verb = verb_of(before);
    // With a space before its bracket it may be prose: "Kitchen (Monday)", "Lift it (gently)".
    let is_spaced = before.ends_with(' ');
    let ends_as_call = text.trim_end_matches(['.', ',', ';']).ends_with(')');
    let is_call = match is_spaced {
        true => {
            let is_known = bullet.number().is_some() || wording::is_common_verb(&verb);
            wording::is_verb(&verb) && is_known && (is_listed || ends_as_call)
        }
        false => wording::is_verb(&verb) || is_listed || ends_as_call,
    };
    if is_call { calls(bullet, text).map_or_else(Body::Unreadable, Body::Calls) } else { words() }
}

fn verb_of(before_bracket: &str) -> String {
    let mut verb = before_bracket;
    for joiner in ["first", "and", "then", "next", "finally"] {
        let rest = verb.strip_prefix(joiner).filter(|rest| rest.starts_with([',', ' ']));
        verb = rest.map_or(verb, |rest| rest.trim_start_matches([',', ' ']));
    }
    // A dash before the verb stays, since two may mean that the line is commented out.
    if verb.starts_with('-') { verb.into() } else { single_spaced(&verb.replace('-', " ")) }
}

/// The `verb(nouns)` calls that make up all of `rest`.
fn calls(mut bullet: Bullet, mut rest: &str) -> Result<Vec<(Option<usize>, Entry)>, String> {
    let mut calls = Vec::new();
    while !rest.is_empty() && calls.len() <= MAX_STEPS {
        let no_step = || format!("\"{rest:.40}\" is no step; {FORM}");
        let (before, inside) = rest.split_once('(').ok_or_else(no_step)?;
        let verb = verb_of(before);
        let is_aside = before.ends_with(' ') && !wording::is_common_verb(&verb);
        let is_words = verb.chars().all(|c| c.is_alphabetic() || " '".contains(c));
        if verb.is_empty() || !is_words || (is_aside && bullet.number().is_none()) {
            return Err(no_step());
        }
        let (nouns, after) = (inside.split_once(')').filter(|(nouns, _)| !nouns.contains('(')))
            .ok_or("its brackets do not match")?;
        let mut nouns: Vec<_> =
            nouns.split([',', ';']).map(|noun| noun.trim_matches([' ', '\''])).collect();
        nouns.pop_if(|last| last.is_empty());
        if nouns.contains(&"") {
            return Err("a noun is missing".into());
        }
        calls.push((bullet.number(), wording::from_call(&verb, &nouns)?));
        let after = after.trim_start_matches([' ', ',', ';', '.', '→']);
        let after = after.strip_prefix("->").unwrap_or(after).trim_start();
        (bullet, rest) = split_number(after).unwrap_or((Bullet::None, after));
    }
    Ok(calls)
}
