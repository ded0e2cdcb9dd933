//! One line of a plan: its heading, its bullet or number, and its steps.

use crate::Step;
use crate::plan::MAX_STEPS;
use crate::step::continues_verb;

pub const FORM: &str = "write it as verb(noun), such as `put on(cup, plate)`";
pub const STEPS_HEADINGS: [&str; 3] = ["actions", "action", "steps"];
const BULLETS: [char; 5] = ['-', '+', '•', '–', ' '];

/// A line in lower case, with single spaces, and without comment, quotes or Markdown.
pub fn tidy(line: &str) -> String {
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
        '*' | '\\' | '`' | '"' | '“' | '”' | '\u{200b}' => None,
        '_' => Some(' '),
        '（' => Some('('),
        '）' => Some(')'),
        '，' => Some(','),
        '：' => Some(':'),
        other => Some(other),
    };
    let kept: String =
        line[..comment.map_or(line.len(), |(at, _)| at)].chars().filter_map(plain).collect();
    kept.replace("[ ]", " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The name of a known heading that begins the line, and the rest.
pub fn heading(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_once(':')?;
    let name = name.trim_matches(BULLETS);
    (["task", "plan"].contains(&name) || STEPS_HEADINGS.contains(&name))
        .then(|| (name, rest.trim()))
}

pub fn is_listed(line: &str) -> bool {
    without_marker(line).1.len() < line.len()
}

/// Whether its first bracket has a space in front, as in prose.
pub fn has_aside(line: &str) -> bool {
    line.split_once('(').is_some_and(|(before, _)| before.ends_with(' '))
}

/// A listed line that is no call, as the step that it says.
pub fn sentence(words: &str) -> Result<Step, String> {
    if words.ends_with(':') {
        Err("is it a step or a heading? Leave out the colon, or start it with #".into())
    } else if words.starts_with('[') {
        Err("it is ticked off; delete the line, or the tick".into())
    } else if words.contains('(') && !has_aside(words) {
        Err(FORM.into())
    } else {
        Ok(Step { instruction: words.trim_end_matches(['.', ',', ';']).into() })
    }
}

/// What follows a bullet, or a number such as `1.`, `(1)` or `step 1:`, and that number.
pub fn without_marker(line: &str) -> (Option<usize>, &str) {
    let line = line.trim_start_matches(BULLETS);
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
pub fn calls(line: &str) -> Result<Vec<Step>, Option<String>> {
    let (mut steps, mut rest) = (Vec::new(), without_marker(line).1);
    while !rest.is_empty() && steps.len() <= MAX_STEPS {
        let unreadable = || (!steps.is_empty()).then(|| format!("{rest:.40} is no step; {FORM}"));
        let (verb, inside) = rest.split_once('(').ok_or_else(unreadable)?;
        let (is_aside, verb) = (verb.ends_with(' '), verb.replace('-', " "));
        let verb = verb.trim();
        // "Lift cup (the red one)" is a sentence, but "move to the left of (…)" is a verb.
        let has_object = (verb.split(' ').any(|word| word == "the") && !verb.ends_with(" of"))
            || (is_aside && !verb.split(' ').skip(1).all(continues_verb));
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
