//! The movement in a plan. It is shown to the user and never executed.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Token;

/// Each clause's verb, then its negative and its positive direction.
const CLAUSES: [(&str, [&str; 2]); 6] = [
    ("move", ["backward", "forward"]),
    ("move", ["right", "left"]),
    ("move", ["downward", "upward"]),
    ("roll", ["downward", "upward"]),
    ("pitch", ["downward", "upward"]),
    ("yaw", ["clockwise", "counterclockwise"]),
];

/// The other wordings that Emma-X's solver knows, each with its place in [`CLAUSES`].
const SYNONYMS: [(usize, (&str, [&str; 2])); 3] = [
    (3, ("swing", ["downward", "upward"])),
    (5, ("yaw", ["downward", "upward"])),
    (5, ("rotate", ["clockwise", "counterclockwise"])),
];

/// Where the model means to be at the end of the subtask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Movement {
    /// The usual form.
    Words {
        /// Still to go: forward, left and up.
        mm: [i32; 3],
        /// The target's absolute roll, pitch and yaw.
        degrees: [i32; 3],
        /// Whether the gripper is then open.
        open: bool,
    },
    /// One training variant writes action tokens, on a scale that no checkpoint records.
    Tokens {
        /// Their ids.
        token_ids: [Token; 7],
    },
}

impl Movement {
    /// Reads clauses as the solver does: in any order, and with zero for an axis that has none.
    /// Nothing may be said twice, and the gripper must be named.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut values = [None; 6];
        let mut open = None;
        for clause in text.trim().split_terminator(';') {
            let is_repeated = match clause.split_whitespace().collect::<Vec<_>>()[..] {
                [verb @ ("open" | "close"), "gripper", ref rest @ ..] => {
                    if !rest.is_empty() {
                        steps(rest)?;
                    }
                    open.replace(verb == "open").is_some()
                }
                [verb, direction, ref rest @ ..] => {
                    let (axis, sign) = axis_and_sign(verb, direction)?;
                    values[axis].replace(sign * steps(rest)?).is_some()
                }
                _ => return None,
            };
            if is_repeated {
                return None;
            }
        }
        let [x, y, z, roll, pitch, yaw] = values.map(Option::unwrap_or_default);
        Some(Self::Words { mm: [x, y, z], degrees: [roll, pitch, yaw], open: open? })
    }
}

fn axis_and_sign(verb: &str, direction: &str) -> Option<(usize, i32)> {
    CLAUSES.into_iter().enumerate().chain(SYNONYMS).find_map(|(axis, (known, directions))| {
        let side = directions.iter().position(|own| known == verb && *own == direction)?;
        Some((axis, [-1, 1][side]))
    })
}

/// Whether `letters` begin a positive direction's word, or a negative one's.
pub(crate) fn direction_begun_by(letters: &[u8]) -> Option<bool> {
    let begins = |direction: &&str| letters.len() > 1 && direction.as_bytes().starts_with(letters);
    CLAUSES
        .iter()
        .find_map(|(_, directions)| directions.iter().position(begins))
        .map(|side| side == 1)
}

fn steps(words: &[&str]) -> Option<i32> {
    let ([number] | [number, "step" | "steps"]) = words else { return None };
    number.parse::<u16>().ok().map(i32::from)
}

/// Millimetres and degrees as the training labels word them.
pub fn wording(values: [f64; 6], open: bool) -> String {
    let clause = |(value, (verb, directions)): (f64, (&str, [&str; 2]))| {
        let direction = directions[usize::from(value > 0.0)];
        format!("{verb} {direction} {} steps; ", value.abs().round_ties_even())
    };
    let clauses: String = values.into_iter().zip(CLAUSES).map(clause).collect();
    format!("{clauses}{} gripper;", if open { "open" } else { "close" })
}

impl fmt::Display for Movement {
    /// A short form, such as `forward 36 mm, downward 85 mm, yaw 22°, open`.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mm, degrees, open) = match self {
            Self::Words { mm, degrees, open } => (mm, degrees, open),
            Self::Tokens { token_ids } => return write!(formatter, "tokens {token_ids:?}"),
        };
        for (&value, (_, directions)) in mm.iter().zip(CLAUSES).filter(|(value, _)| **value != 0) {
            write!(formatter, "{} {} mm, ", directions[usize::from(value > 0)], value.abs())?;
        }
        for (value, (axis, _)) in degrees.iter().zip(&CLAUSES[3..]).filter(|(v, _)| **v != 0) {
            write!(formatter, "{axis} {value}°, ")?;
        }
        formatter.write_str(if *open { "open" } else { "close" })
    }
}
