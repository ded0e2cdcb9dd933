//! The words that have a meaning of their own in a plan.

/// Words or phrases, with a comma after each but the last.
#[derive(Clone, Copy)]
pub struct WordList(&'static str);

impl WordList {
    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split(", ")
    }

    pub fn has(self, word: &str) -> bool {
        self.iter().any(|own| own == word)
    }

    /// Whether `text` begins with one of them, as whole words.
    pub fn begins(self, text: &str) -> bool {
        let mut rests = self.iter().filter_map(|own| text.strip_prefix(own));
        rests.any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '-'))
    }
}

/// After these a noun needs no "the".
pub const DETERMINERS: WordList =
    WordList("the, a, an, it, them, this, that, all, both, each, one, its");
/// These relate two nouns.
pub const PREPOSITIONS: WordList = WordList(
    "in, into, inside, on, onto, to, toward, towards, from, with, under, underneath, beneath, \
     below, over, above, near, beside, behind, off, out, at, by, for, against, around, across, \
     along, through, atop, upon, outside",
);
/// These belong to the verb and say nothing of a second noun, as in `put down(cup, plate)`.
pub const PARTICLES: WordList = WordList("up, down, away, back, aside, apart, open, shut");
/// Alone, as in `move(left)`, these are no nouns.
pub const DIRECTIONS: WordList = WordList(
    "left, right, up, down, forward, backward, back, forwards, backwards, upward, downward, \
     upwards, downwards, clockwise, counterclockwise, anticlockwise",
);
/// The other words that may follow a verb, as in `put on top of` and `let go of`.
pub const LINKS: WordList =
    WordList("the, of, top, front, side, middle, center, centre, next, close, closer, go, hold");
/// As a last noun, these are what the arm acts with: `grasp(handle, gripper)`.
pub const GRIPPERS: WordList = WordList(
    "gripper, grippers, robot gripper, robot arm, end effector, end-effector, finger, fingers, \
     hand, left hand, right hand",
);
/// A number before one of these is an amount, and no thing.
pub const UNITS: WordList =
    WordList("mm, cm, m, inch, inches, °, deg, degrees, rad, radians, s, sec, second, seconds");

/// Verbs that end with something held.
pub const GRASPING: WordList = WordList("pick, grab, grasp, lift, hold, raise");
/// Verbs that end with something let go.
pub const PLACING: WordList = WordList("put, place, stack, drop, release, insert");
/// With those, the verbs by which `Wipe (table)` is told from the title `Kitchen (Monday)`.
pub const OTHER_VERBS: WordList = WordList(
    "move, push, pull, open, close, wipe, turn, rotate, flip, fold, unfold, slide, sweep, press, \
     pour, take, reach, lower, set, remove, touch, stir, twist, tilt, shake, go, approach",
);

/// A step made only of these marks the plan's beginning or end, as `task_complete()` does.
pub const MARKER_WORDS: WordList = WordList(
    "done, finish, finished, end, stop, halt, complete, completed, completion, terminate, exit, \
     quit, return, success, successful, successfully, true, start, begin, none, nothing, noop, no, \
     op, pass, idle, do, mark, report, declare, signal, task, plan, goal, mission, episode, \
     action, actions, execution, sequence, program, robot, achieved, accomplished, reached, all, \
     the, of, is, as, arm, motion, moving, final, answer",
);
/// These mark the end whatever follows, as in `done(the cup is on the plate)`.
pub const ENDING_VERBS: WordList = WordList("done, finished, completed, terminate, end");
/// A policy takes no notice of these, and would do what they forbid or make conditional.
pub const CONDITIONS: WordList = WordList(
    "do not, don't, dont, never, not, no, avoid, skip, ignore, if, unless, else, otherwise, or, \
     maybe, optional, optionally, repeat",
);
/// What a model may plan for itself. The policy would answer each with a move.
pub const NO_MOVES: WordList = WordList(
    "wait, pause, sleep, say, speak, ask, print, think, note, answer, verify, check, confirm, \
     ensure, observe, verb",
);
/// What stands under such a title is not to be done.
pub const OTHER_SECTIONS: WordList = WordList(
    "do not, don't, don'ts, never, avoid, skip, skipped, done, already done, completed, optional, \
     later, objects, items, notes, note, rules, constraints, warnings",
);
/// The same, anywhere in a heading.
pub const NEGATIONS: WordList =
    WordList("not, don't, never, avoid, skip, forbidden, already, wrong, incorrect");
/// Nor is what follows a model's line that begins with one of these.
pub const CAVEATS: WordList = WordList("do not, don't, never, avoid, if, unless");

/// Whether it may follow a verb's first word.
pub fn is_verb_word(word: &str) -> bool {
    [PREPOSITIONS, PARTICLES, DIRECTIONS, LINKS].iter().any(|list| list.has(word))
}
