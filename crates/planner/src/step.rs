//! One step of a plan, and the instruction that it becomes.

/// Words after which a noun needs no "the".
const DETERMINERS: [&str; 12] =
    ["the", "a", "an", "it", "them", "this", "that", "all", "both", "each", "one", "its"];
/// Words that can begin a place, as in `put(cup, on the plate)`.
const PREPOSITIONS: [&str; 16] = [
    "in", "into", "inside", "on", "onto", "to", "from", "with", "under", "over", "near", "next",
    "beside", "behind", "off", "out",
];
/// Words that belong to the verb and say nothing of a second noun, as in `put down(cup, plate)`.
const PARTICLES: [&str; 3] = ["up", "down", "away"];
/// Alone, as in `move(left)`, these are no nouns.
const DIRECTIONS: [&str; 7] = ["left", "right", "up", "down", "forward", "backward", "back"];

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
    /// From `verb(nouns)`, in lower case. The error says what to write instead.
    pub(crate) fn from_call(verb: &str, nouns: &[String]) -> Result<Self, String> {
        let instruction = match nouns {
            [] => verb.into(),
            [way] if is_way(way) => format!("{verb} {way}"),
            [noun] => format!("{verb} {}", with_article(noun)),
            [first, second] => {
                let words: Vec<_> = verb.split(' ').collect();
                let particles = words[1..].iter().take_while(|word| PARTICLES.contains(word));
                let (head, relation) = words.split_at(1 + particles.count());
                let place = match (relation, starts_with_any(second, &PREPOSITIONS)) {
                    ([], _) if is_way(second) => second.clone(),
                    ([word], true) if starts_with_any(second, &[word]) => second.clone(),
                    ([], _) if verb == "stack" => format!("on {}", with_article(second)),
                    ([], _) => {
                        return Err(format!(
                            "it does not say how the two are related; write it like `{verb} on({first}, {second})`"
                        ));
                    }
                    _ => format!("{} {}", relation.join(" "), with_article(second)),
                };
                format!("{} {} {place}", head.join(" "), with_article(first))
            }
            _ => return Err("a step takes at most two nouns; split it into several".into()),
        };
        Ok(Self { instruction })
    }

    /// `None` for a verb that may or may not grasp, such as "open" or "wipe".
    pub fn grip(&self) -> Option<Grip> {
        let words: Vec<_> = self.instruction.split(' ').collect();
        let puts =
            |word: &&str| ["put", "place", "stack", "drop", "release", "insert"].contains(word);
        match words[..] {
            _ if words.windows(2).any(|pair| pair[0] == "and" && puts(&pair[1])) => {
                Some(Grip::LetsGo)
            }
            [_, "the", "gripper" | "arm" | "hand", ..] | [_, "gripper", ..] => None,
            ["pick" | "grab" | "grasp" | "lift" | "hold" | "raise", ..] => Some(Grip::Holds),
            [verb, ..] if puts(&verb) => Some(Grip::LetsGo),
            ["move", "the" | "it" | "them", ..] => Some(Grip::LetsGo),
            _ => None,
        }
    }
}

/// Whether the word can be part of a verb, as in "put down on top of".
pub(crate) fn continues_verb(word: &str) -> bool {
    let others = ["the", "of", "top", "front", "side", "at", "by", "above", "towards"];
    [&PREPOSITIONS[..], &PARTICLES, &DIRECTIONS, &others].iter().any(|list| list.contains(&word))
}

/// Whether the words say where to, and name no thing to act on. "Next block" does name one.
fn is_way(words: &str) -> bool {
    let is_next_thing = words.starts_with("next ") && !words.starts_with("next to ");
    DIRECTIONS.contains(&words) || (starts_with_any(words, &PREPOSITIONS) && !is_next_thing)
}

fn with_article(noun: &str) -> String {
    if starts_with_any(noun, &DETERMINERS) { noun.into() } else { format!("the {noun}") }
}

fn starts_with_any(text: &str, words: &[&str]) -> bool {
    text.split(' ').next().is_some_and(|first| words.contains(&first))
}
