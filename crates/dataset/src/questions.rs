//! Questions about a frame that the episode's own data answers, after CometVLA.
//!
//! CometVLA has a large model write its answers. Ours are read from the arm's sensors and the
//! labels, so its kinds that need a second camera or knowledge of objects are left out.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use tendon_model::PromptFormat;
use tendon_motion::arm::gripper::HOLDING_OPENING;
use tendon_policy::prompt;

use super::batch::gather;
use super::episode::plain;
use super::label::{Labels, QUESTIONS_FILE};
use super::narrate::direction;
use super::pictures::Pictures;
use super::spread::Spread;
use super::{Episode, Stored, Tally, VERSION};

/// What a model writes before its answer. No such reply can be parsed as an action.
pub const ANSWER_HEADER: &str = "ANSWER:";
/// Wrong task descriptions are drawn from this many of the dataset's own.
const MAX_INSTRUCTIONS: usize = 500;
/// Within this of its lowest height in the episode, the tool is at the table. In metres.
const AT_THE_TABLE: f64 = 0.02;
/// Spatial questions leave out differences that a picture cannot show. In the prompt's pixels.
const CLEAR_PIXELS: i32 = 8;
const FILLER: [&str; 13] =
    ["a", "and", "in", "inside", "into", "it", "of", "on", "put", "the", "to", "top", "up"];

/// One question and its answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Pair {
    pub kind: String,
    pub step: usize,
    pub question: String,
    pub answer: String,
    pub gripper: [i32; 2],
    /// For training: as a label's sample has them.
    picture: [u64; 2],
    prompt: String,
    reply: String,
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    pairs: Vec<Pair>,
}

/// An episode's questions.
pub fn read(stored: &Stored) -> anyhow::Result<Vec<Pair>> {
    let file: Option<File> = stored.read(QUESTIONS_FILE)?;
    Ok(file.context("it has no questions; run `tendon dataset vqa`")?.pairs)
}

/// Writes up to `per_kind` questions of each kind for each episode. Returns how many, by kind.
pub fn write_all(
    episodes: &[Stored],
    per_kind: usize,
) -> anyhow::Result<(Tally, BTreeMap<String, usize>)> {
    let mut step_lengths = Spread::default();
    let mut instructions = BTreeSet::new();
    for episode in episodes.iter().filter_map(|stored| stored.episode().ok()) {
        let lengths = (0..episode.actions.len()).map(|at| episode.displacement(at, at + 1).norm());
        lengths.for_each(|length| step_lengths.add(length));
        if instructions.len() < MAX_INSTRUCTIONS {
            instructions.insert(plain(&episode.instruction));
        }
    }
    let tertiles = [1.0, 2.0].map(|thirds| step_lengths.quantile(thirds / 3.0));
    let write = |stored: &Stored| {
        let episode = stored.episode()?;
        // Each question points into the pictures.
        Pictures::open(stored, &episode)?;
        let labels = Labels::read(stored, &episode)?
            .context("it has no labels, or has changed since; run `tendon dataset label`")?;
        let quiz =
            Quiz { episode: &episode, labels: &labels, tertiles, instructions: &instructions };
        let seed = crc32fast::hash(stored.to_string().as_bytes());
        let file = File { version: VERSION, pairs: quiz.pairs(per_kind, seed.into()) };
        stored.write(QUESTIONS_FILE, &file)?;
        Ok(file.pairs)
    };
    let mut counts = BTreeMap::new();
    let tally = gather(episodes, write, |pairs| {
        pairs.into_iter().for_each(|pair| *counts.entry(pair.kind).or_default() += 1);
        true
    })?;
    Ok((tally, counts))
}

struct Quiz<'a> {
    episode: &'a Episode,
    labels: &'a Labels,
    tertiles: [f64; 2],
    instructions: &'a BTreeSet<String>,
}

/// A question and its answer, if the step has one of that kind.
type Posed = Option<(String, String)>;
type Pose<'a> = fn(&Quiz<'a>, usize, &mut ChaCha8Rng) -> Posed;

impl<'a> Quiz<'a> {
    const KINDS: [(&'static str, Pose<'a>); 10] = [
        ("spatial", Self::spatial),
        ("planning", Self::planning),
        ("progress", Self::progress),
        ("physics", Self::physics),
        ("motion", Self::motion),
        ("speed", Self::speed),
        ("gripper", Self::gripper),
        ("error", Self::error),
        ("recovery", Self::recovery),
        ("constraint", Self::constraint),
    ];

    fn pairs(&self, per_kind: usize, seed: u64) -> Vec<Pair> {
        let (mut rng, mut pairs) = (ChaCha8Rng::seed_from_u64(seed), Vec::new());
        for (kind, pose) in Self::KINDS {
            let pair = |step: usize| {
                let picture = self.labels.steps[step].sample.as_ref()?.picture;
                let (question, answer) = pose(self, step, &mut rng)?;
                let gripper = self.labels.gripper_pixels[step];
                let prompt = prompt::text(PromptFormat::EmmaX, &question, gripper);
                let reply = format!("{ANSWER_HEADER} {answer}");
                let kind = kind.into();
                Some(Pair { kind, step, question, answer, gripper, picture, prompt, reply })
            };
            let all: Vec<Pair> = (0..self.labels.steps.len()).filter_map(pair).collect();
            pairs.extend(all.choose_multiple(&mut rng, per_kind).cloned());
        }
        pairs
    }

    fn about_task(&self, question: &str, answer: &str) -> Posed {
        let task = plain(&self.episode.instruction);
        Some((format!("Task: {}. {question}", task.trim_end_matches('.')), plain(answer)))
    }

    fn spatial(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let grip = (step + 1..self.labels.steps.len())
            .find(|&later| self.episode.is_open(later) != self.episode.is_open(step))?;
        let across = self.labels.gripper_pixels[grip][0] - self.labels.gripper_pixels[step][0];
        let side =
            (across.abs() >= CLEAR_PIXELS).then_some(if across < 0 { "left" } else { "right" })?;
        self.about_task("In the picture, is the gripper's next target to its left or right?", side)
    }

    fn planning(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let notes = &self.labels.notes;
        let mut later = notes.segments.iter().filter(|note| note.start > step);
        let next = later.find(|note| note.subtask != notes.at(step).subtask)?;
        self.about_task("Which subtask comes next?", &next.subtask)
    }

    /// Half from the segments that are done, half from the steps.
    fn progress(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let Labels { notes, steps, .. } = self.labels;
        let done = notes.index_at(step);
        let share = done as f64 / notes.segments.len() as f64 + step as f64 / steps.len() as f64;
        let percent = 25.0 * (2.0 * share).round();
        self.about_task("What percentage is done: 0, 25, 50, 75 or 100?", &percent.to_string())
    }

    fn physics(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let (opening, is_steady) = (self.episode.states[step][6], self.episode.fingers_rest(step));
        let falls = !self.episode.is_open(step) && opening >= HOLDING_OPENING && !self.is_low(step);
        let question = "If the gripper opened now, would something fall: yes or no?";
        is_steady.then(|| (question.into(), yes_or_no(falls)))
    }

    fn motion(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let way = direction(self.episode, &(step..self.labels.steps[step].look_ahead))?;
        self.about_task("Does the arm now move forward, backward, left, right, up or down?", way)
    }

    fn speed(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let length = self.episode.displacement(step, step + 1).norm();
        let third = self.tertiles.iter().filter(|&&edge| length > edge).count();
        self.about_task("Is the next move static, slow or fast?", ["static", "slow", "fast"][third])
    }

    fn gripper(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let is_open = self.episode.is_open(step.saturating_sub(1));
        let answer = if is_open { "open" } else { "closed" };
        // Fingers that are on their way look like neither.
        let is_clear = is_open == (self.episode.states[step][6] > 0.9);
        is_clear.then(|| ("Is the gripper open or closed?".into(), answer.into()))
    }

    /// Only late in an episode does a frame show what the task was.
    fn error(&self, step: usize, rng: &mut ChaCha8Rng) -> Posed {
        (4 * step >= 3 * self.labels.steps.len()).then_some(())?;
        let own = plain(&self.episode.instruction);
        let meaning = gist(&own);
        let other = self.instructions.iter().filter(|other| !gist(other).is_subset(&meaning));
        let (other, is_right) = (other.choose(rng)?, rng.random_bool(0.5));
        let told = if is_right { &own } else { other }.trim_end_matches('.');
        Some((format!("Has the robot been told to \"{told}\": yes or no?"), yes_or_no(is_right)))
    }

    fn recovery(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let last_open = (0..=step).rfind(|&earlier| self.episode.is_open(earlier))?;
        let subtask = (last_open < step).then(|| &self.labels.notes.at(last_open).subtask)?;
        self.about_task("If the grip slipped, which subtask would be done again?", subtask)
    }

    fn constraint(&self, step: usize, _: &mut ChaCha8Rng) -> Posed {
        let question = "Is there room for the gripper to go lower: yes or no?";
        Some((question.into(), yes_or_no(!self.is_low(step))))
    }

    fn is_low(&self, state: usize) -> bool {
        let lowest = self.episode.states.iter().map(|state| state[2]).fold(f64::INFINITY, f64::min);
        self.episode.states[state][2] < lowest + AT_THE_TABLE
    }
}

fn yes_or_no(is_so: bool) -> String {
    if is_so { "yes" } else { "no" }.into()
}

/// An instruction's words but for its verb and filler, which other wordings of it share.
fn gist(instruction: &str) -> BTreeSet<String> {
    let words = words(instruction).into_iter().skip(1);
    words.filter(|word| !FILLER.contains(&word.as_str())).collect()
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

impl Pair {
    /// Whether `reply` is the answer, in any letter case and with any punctuation.
    pub fn accepts(&self, reply: &str) -> bool {
        let reply = reply.trim_start();
        words(reply.strip_prefix(ANSWER_HEADER).unwrap_or(reply)) == words(&self.answer)
    }
}
