//! One step of a plan, and what it promises of the gripper.

use super::words::{GRASPING, PLACING, is_verb_word};

/// What the policy is told to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// A natural sentence, such as "put the cup on the plate".
    pub instruction: String,
}

/// What a step's verb promises of the gripper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grip {
    /// It ends holding something.
    Holds,
    /// It holds something on the way, and ends empty.
    LetsGo,
}

impl Step {
    /// `None` for a verb that may or may not grasp, such as "open" or "wipe".
    pub fn grip(&self) -> Option<Grip> {
        let words: Vec<_> = self.instruction.split(' ').collect();
        match words[..] {
            _ if words.windows(2).any(|pair| pair[0] == "and" && PLACING.has(pair[1])) => {
                Some(Grip::LetsGo)
            }
            [_, "the", "gripper" | "arm" | "hand", ..] | [_, "gripper", ..] => None,
            [verb, ..] if GRASPING.has(verb) => Some(Grip::Holds),
            [verb, ..] if PLACING.has(verb) => Some(Grip::LetsGo),
            ["move", "the" | "it" | "them", ..] => Some(Grip::LetsGo),
            _ => None,
        }
    }

    /// Whether it is like `place(bowl)` after `pick(block)`, where the noun may be meant as where to.
    pub(super) fn places_another_thing(&self, before: &Self) -> bool {
        let words: Vec<_> = self.instruction.split(' ').collect();
        let ["place" | "put" | "drop", "the", .., thing] = words[..] else { return false };
        before.grip() == Some(Grip::Holds)
            && !words[2..].iter().any(|word| is_verb_word(word))
            && !before.instruction.contains(thing)
    }
}
