//! The sentence that a call or a listed line becomes. Each error says what to write instead.

use super::words::*;
use super::{error::FORM, step::Step};

/// The longest step, in characters.
const MAX_LENGTH: usize = 200;

/// What a list can hold.
#[derive(Clone)]
pub enum Entry {
    Step(Step),
    /// Such as `done()`. The arm would move on it if it were sent.
    Marker,
}

/// From `verb(nouns)`, in lower case.
pub fn from_call(verb: &str, nouns: &[&str]) -> Result<Entry, String> {
    let as_written = [&[verb], nouns].concat().join(" ");
    if is_marker(verb) && (ENDING_VERBS.has(verb) || verb.contains(' ') || is_marker(&as_written)) {
        return Ok(Entry::Marker);
    }
    check_words(&as_written)?;
    if nouns.is_empty() {
        return step(verb.into());
    } else if !is_verb(verb) {
        return Err(format!("{verb:?} is not one verb with its prepositions; {FORM}"));
    } else if let Some(amount) = nouns.iter().find(|noun| is_amount(noun)) {
        return Err(format!("{amount:?} names no thing; {FORM}"));
    }
    let (action, relation) = split_verb(verb);
    let takes_place = PLACING.begins(verb) && !verb.starts_with("release") || verb == "move";
    let is_gripper = |noun: &str| GRIPPERS.has(noun.trim_start_matches("the "));
    step(match *nouns {
        [way] if is_way(way) => format!("{verb} {way}"),
        [thing] => format!("{verb} {}", with_article(thing)),
        [thing, means] if is_gripper(means) && relation.is_empty() && !takes_place => {
            format!("{verb} {}", with_article(thing))
        }
        [thing, other] => {
            let place = place(verb, relation, other).ok_or_else(|| {
                let example = match takes_place && relation.is_empty() {
                    true if verb == "move" => format!("`move to({thing}, {other})`"),
                    true => format!("`{verb} on({thing}, {other})`"),
                    false => "`put on(cup, plate)` or `wipe with(table, cloth)`".into(),
                };
                format!("it does not say how the two are related; write it like {example}")
            })?;
            format!("{action} {} {place}", with_article(thing))
        }
        _ => return Err("a step takes at most two nouns; split it into several".into()),
    })
}

/// From a listed line that is no call.
pub fn from_sentence(words: &str) -> Result<Entry, String> {
    let words = words.trim_end_matches(['.', ',', ';', '!']);
    let aside = words.strip_suffix(')').and_then(|words| words.rsplit_once('('));
    if words.ends_with(':') {
        return Err("is it a step or a heading? Leave out the colon, or start it with #".into());
    } else if is_marker(words) {
        return Ok(Entry::Marker);
    } else if let Some((_, aside)) = aside.filter(|(_, aside)| OTHER_SECTIONS.has(aside)) {
        return Err(format!("it is marked {aside:?}; delete the line, or the mark"));
    }
    check_words(words)?;
    step(words.into())
}

/// EmbodiedGPT's form with no noun, such as "turn left", or a marker.
pub fn from_bare_action(words: &str) -> Option<Entry> {
    let words = words.trim_end_matches(['.', '!']);
    let is_move = (words.split_once(' '))
        .is_some_and(|(verb, way)| is_common_verb(verb) && DIRECTIONS.has(way));
    from_sentence(words).ok().filter(|entry| is_move || matches!(entry, Entry::Marker))
}

/// Whether it is one word, and then only such words as in "put down on top of".
pub fn is_verb(words: &str) -> bool {
    let (first, rest) = words.split_once(' ').unwrap_or((words, ""));
    !first.is_empty()
        && first.chars().all(char::is_alphabetic)
        && !words.ends_with(" the")
        && rest.split_whitespace().all(is_verb_word)
}

pub fn is_common_verb(words: &str) -> bool {
    [GRASPING, PLACING, OTHER_VERBS].iter().any(|list| list.begins(words))
}

fn step(instruction: String) -> Result<Entry, String> {
    match instruction.chars().count() {
        0..=MAX_LENGTH => Ok(Entry::Step(Step { instruction })),
        _ => Err(format!("a step may have {MAX_LENGTH} characters")),
    }
}

fn check_words(words: &str) -> Result<(), String> {
    // Some systems save an accent as a character of its own.
    let is_accent = |c| ('\u{300}'..='\u{333}').contains(&c);
    let is_text = |c: char| c.is_alphanumeric() || is_accent(c) || " '-,.;()#%°&/+".contains(c);
    match words.chars().find(|&c| !is_text(c)) {
        Some(c) if c.is_control() || c == char::REPLACEMENT_CHARACTER => {
            Err("it holds an unreadable character; use UTF-8 text".into())
        }
        Some(sign) => Err(format!("{sign:?} is no part of a step; write it in plain words")),
        None if !words.starts_with(char::is_alphanumeric) => Err(FORM.into()),
        None if CONDITIONS.begins(words) => {
            Err("the policy cannot follow a ban or a condition; list only what to do".into())
        }
        None => Ok(()),
    }
}

fn is_marker(words: &str) -> bool {
    words.split(' ').all(|word| MARKER_WORDS.has(word))
}

fn is_amount(noun: &str) -> bool {
    let unit = noun.trim_start_matches(|c: char| c.is_ascii_digit() || " .+-".contains(c));
    unit.is_empty() || (unit.len() < noun.len() && UNITS.has(unit))
}

/// "put down on top of" is "put down" and "on top of". In "turn on", the "on" relates nothing.
fn split_verb(verb: &str) -> (&str, &str) {
    let mut words = verb.split(' ');
    let first = words.next().unwrap_or_default();
    let is_particle = |word: &&str| {
        PARTICLES.has(word)
            || matches!((first, *word), ("turn" | "switch" | "flip", "on" | "off" | "over"))
    };
    let particles: usize = words.take_while(is_particle).map(|word| 1 + word.len()).sum();
    let (action, relation) = verb.split_at(first.len() + particles);
    (action, relation.trim_start())
}

/// The second noun with the words that relate it to the first, if either gives them.
fn place(verb: &str, relation: &str, noun: &str) -> Option<String> {
    let last = relation.rsplit(' ').next().unwrap_or_default();
    if names_relation(noun) {
        (relation.is_empty() || noun.starts_with(&format!("{relation} "))).then(|| noun.into())
    } else if relation.is_empty() && DIRECTIONS.has(noun) {
        Some(noun.into())
    } else if verb == "stack" {
        Some(format!("on {}", with_article(noun)))
    } else {
        (last == "of" || PREPOSITIONS.has(last))
            .then(|| format!("{relation} {}", with_article(noun)))
    }
}

/// Whether the words say where to, and name no thing to act on.
fn is_way(words: &str) -> bool {
    DIRECTIONS.has(words) || names_relation(words)
}

fn names_relation(words: &str) -> bool {
    let phrases = ["next to ", "left of ", "right of "];
    PREPOSITIONS.begins(words) || phrases.iter().any(|phrase| words.starts_with(phrase))
}

fn with_article(noun: &str) -> String {
    if DETERMINERS.begins(noun) { noun.into() } else { format!("the {noun}") }
}
