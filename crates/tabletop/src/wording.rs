//! The many ways to word a task. One grammar makes them for training and reads them for the judge.

use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::{Colour, Goal, Object, Shape, Task};

// A choice that is listed twice is drawn twice as often.
const OPENINGS: &str = "|||||please|now|can you|could you|go and|i want you to";
const TAKE: &str = "pick up|pick up|pick|lift|lift up|grab|grasp|take|get|hold|fetch";
const AFTER_TAKING: &str = "|||up|and hold it|and lift it|and lift it up";
const PUT: &str = "put|put|place|move|set|drop|leave|bring|carry|stack";
const ARTICLES: &str = "the|the|the|the|the||a|that";
const BLOCKS: &str = "block|block|block|brick|box|one|piece|object";
const CLOSINGS: &str = "|||||please|for me|carefully|gently";
/// Words of the model's own answers. One that it had only ever written would mislead it in a prompt.
const ECHOES: &str = "the the the of is so it must can first down above top table gripper fingers task done empty clear open close between";

/// Of sentences that have stray words, and of their words that are replaced or get one in front.
const NOISY_SHARE: f64 = 0.6;
const REPLACED_SHARE: f64 = 0.25;
const INSERTED_SHARE: f64 = 0.12;
/// Of those sentences, the ones that trail off in a few more.
const TRAILING_SHARE: f64 = 0.4;
const ECHO_SHARE: f64 = 0.4;
/// Of the other stray words, those made of digits, signs or letters beyond ASCII.
const ODD_SHARE: f64 = 0.15;
const ODD_LETTERS: &str = "0123456789,.!?'\":;-()/%äéñßд把红块🙂";
/// Sentences that leave the task in doubt. They teach that any text still gets a well-formed answer.
const GARBLED_SHARE: f64 = 0.03;
const NONSENSE_SHARE: f64 = 0.025;

/// One place in a sentence.
struct Slot {
    /// Separated by `|`.
    choices: String,
    /// Without it the task would be in doubt.
    is_needed: bool,
}

fn free(choices: &str) -> Slot {
    Slot { choices: choices.into(), is_needed: false }
}

fn needed(choices: impl ToString) -> Slot {
    Slot { choices: choices.to_string(), is_needed: true }
}

impl Task {
    /// One of its wordings, often with stray words where they leave the task in no doubt. From
    /// those a small model learns to read past words that it does not know.
    pub fn loosely_worded(&self, objects: &[Object], rng: &mut impl Rng) -> String {
        if rng.random_bool(NONSENSE_SHARE) {
            let longest = if rng.random_bool(0.5) { 3 } else { 14 };
            let words = (0..rng.random_range(1..=longest)).map(|_| stray_word(rng));
            return words.collect::<Vec<_>>().join(" ");
        }
        let forms = self.forms(objects);
        let (is_noisy, mut words) = (rng.random_bool(NOISY_SHARE), Vec::new());
        let is_garbled = rng.random_bool(GARBLED_SHARE);
        for slot in forms.choose(rng).expect("every task has a form") {
            let choices: Vec<_> = slot.choices.split('|').collect();
            if is_noisy && !slot.is_needed && rng.random_bool(INSERTED_SHARE) {
                words.push(stray_word(rng));
            }
            for word in choices.choose(rng).expect("splitting gives one").split_whitespace() {
                let is_replaced = match slot.is_needed {
                    true => is_garbled && rng.random_bool(0.6),
                    false => is_noisy && rng.random_bool(REPLACED_SHARE),
                };
                words.push(if is_replaced { stray_word(rng) } else { word.into() });
            }
        }
        if is_noisy && rng.random_bool(TRAILING_SHARE) {
            words.extend((0..rng.random_range(1..=3)).map(|_| stray_word(rng)));
        }
        words.join(" ")
    }

    /// Whether `words`, in lower case, are one of its wordings.
    pub(crate) fn is_worded(&self, words: &[&str], objects: &[Object]) -> bool {
        self.forms(objects).iter().any(|form| fits(form, words))
    }

    fn forms(&self, objects: &[Object]) -> Vec<Vec<Slot>> {
        let sentence = |verb, rest: Vec<Slot>| {
            let named = name(&objects[self.block], objects);
            let slots = [free(OPENINGS), free(verb)].into_iter().chain(named).chain(rest);
            slots.chain([free(CLOSINGS)]).collect()
        };
        let Some(other) = self.goal.reference() else {
            return vec![sentence(TAKE, vec![free(AFTER_TAKING)])];
        };
        let place = |mut slots: Vec<Slot>| {
            slots.extend(preposition(self.goal));
            slots.extend(name(&objects[other], objects));
            slots
        };
        let second_verb = vec![free("and|and|and then"), free(PUT), free("it")];
        vec![sentence(PUT, place(Vec::new())), sentence(TAKE, place(second_verb))]
    }
}

fn preposition(goal: Goal) -> Vec<Slot> {
    match goal {
        Goal::PickUp => Vec::new(),
        Goal::In(_) => vec![free("in|in|into")],
        Goal::On(_) => vec![free("on|on|onto|on top of")],
        Goal::Beside(_, side) => {
            vec![free("to the|to the|on the|"), needed(side), free("of|of|side of")]
        }
    }
}

fn name(object: &Object, objects: &[Object]) -> [Slot; 3] {
    let (shape, mut colours) = (object.shape, object.colour.to_string());
    if object.colour == Colour::Grey {
        colours += "|gray";
    }
    if objects.iter().filter(|other| other.shape == shape).count() == 1 {
        colours = format!("{colours}|{colours}|");
    }
    let noun = if shape == Shape::Block { free(BLOCKS) } else { needed(shape) };
    [free(ARTICLES), needed(colours), noun]
}

fn fits(slots: &[Slot], words: &[&str]) -> bool {
    let Some((slot, later)) = slots.split_first() else { return words.is_empty() };
    let mut choices: Vec<Vec<_>> =
        slot.choices.split('|').map(|choice| choice.split_whitespace().collect()).collect();
    choices.dedup();
    choices
        .iter()
        .filter_map(|choice| words.strip_prefix(&choice[..]))
        .any(|rest| fits(later, rest))
}

fn stray_word(rng: &mut impl Rng) -> String {
    let echo = ECHOES.split(' ').choose(rng).filter(|_| rng.random_bool(ECHO_SHARE));
    match echo {
        Some(echo) => echo.into(),
        None if rng.random_bool(ODD_SHARE) => {
            (0..rng.random_range(1..=3)).filter_map(|_| ODD_LETTERS.chars().choose(rng)).collect()
        }
        None => made_up_word(rng),
    }
}

fn made_up_word(rng: &mut impl Rng) -> String {
    const LETTERS: [&[u8]; 2] = [b"bcddfghhjkllmnnpqrrsssttttvwxyz", b"aaeeeiioou"];
    let (length, mut is_vowel) = (rng.random_range(2..=7), rng.random_bool(0.3));
    let letter = |_| {
        let letter = *LETTERS[usize::from(is_vowel)].choose(rng).expect("it is not empty");
        is_vowel ^= rng.random_bool(0.75);
        char::from(letter)
    };
    (0..length).map(letter).collect()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::Tabletop;

    fn read(table: &Tabletop, words: &str) -> Option<(usize, Goal)> {
        let mut table = table.clone();
        table.set_task_by_words(words);
        table.task().map(|task| (task.block, task.goal))
    }

    #[test]
    fn the_judge_takes_a_wording_for_its_own_task_or_for_none() {
        let (mut rng, mut understood) = (ChaCha8Rng::seed_from_u64(0), 0);
        for table in (0..300).map(Tabletop::new) {
            let task = table.task().unwrap();
            let meant = (task.block, task.goal);
            assert_eq!(read(&table, &table.instruction()), Some(meant));
            let words = task.loosely_worded(table.objects(), &mut rng);
            if let Some(found) = read(&table, &words) {
                assert_eq!(found, meant, "{words}");
                understood += 1;
            }
        }
        assert!((100..200).contains(&understood), "{understood} had no made-up word");
    }

    #[test]
    fn a_dish_needs_its_colour_only_beside_another_of_its_shape() {
        for table in (0..40).map(Tabletop::new) {
            let objects = table.objects();
            let bowls: Vec<_> = (0..5).filter(|&at| objects[at].shape == Shape::Bowl).collect();
            let colour = objects[4].colour;
            let found = read(&table, &format!("Please drop the {colour} cube into the bowl!"));
            assert_eq!(found, (bowls.len() == 1).then(|| (4, Goal::In(bowls[0]))));
            assert_eq!(read(&table, &format!("do not pick up the {colour} block")), None);
        }
    }
}
