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
    /// Reads the seven clauses, in their order and with any spacing.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut clauses =
            text.split(';').map(|clause| clause.split_whitespace().collect::<Vec<_>>());
        let mut values = [0; 6];
        for (value, (verb, directions)) in values.iter_mut().zip(CLAUSES) {
            let [found, direction, number, "steps"] = clauses.next()?[..] else { return None };
            let side = directions.iter().position(|known| found == verb && *known == direction)?;
            *value = i32::from(number.parse::<u16>().ok()?) * [-1, 1][side];
        }
        let open = match clauses.next()?[..] {
            ["open", "gripper"] => true,
            ["close", "gripper"] => false,
            _ => return None,
        };
        let [x, y, z, roll, pitch, yaw] = values;
        let ended = clauses.next()?.is_empty() && clauses.next().is_none();
        ended.then_some(Self::Words { mm: [x, y, z], degrees: [roll, pitch, yaw], open })
    }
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
