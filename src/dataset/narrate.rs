//! Each segment's subtask and reasoning: from a model, the demonstrator, or the motion alone.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, ensure};
use image::RgbImage;
use tendon_planner::{Part, VisionLanguage};

use super::label::plain;
use super::pictures::Pictures;
use super::{Episode, Fatal, Note, Notes};

pub(super) const MODEL_LABELLED: &str = "model-labelled";
/// A reply is cut to its first sentence, and to this many words: every word costs time at run time.
const MAX_WORDS: [usize; 2] = [12, 30];
/// A segment that goes less far than this, in metres, has no direction.
const LEAST_TRAVEL: f64 = 0.01;
const DIRECTIONS: [[&str; 2]; 3] = [["backward", "forward"], ["right", "left"], ["down", "up"]];

/// A vision-language model.
pub struct Narrator {
    mark: String,
    model: Mutex<Box<dyn VisionLanguage>>,
}

impl Narrator {
    /// Its name goes into the labels.
    pub fn new(model: Box<dyn VisionLanguage>) -> Self {
        Self { mark: format!("{MODEL_LABELLED} ({})", model.name()), model: Mutex::new(model) }
    }

    pub(super) fn mark(&self) -> &str {
        &self.mark
    }

    /// Two short questions a segment, because a small model cannot keep to a format.
    pub(super) fn narrate(
        &self,
        episode: &Episode,
        pictures: &Pictures,
        starts: &[usize],
    ) -> anyhow::Result<Notes> {
        let instruction = plain(&episode.instruction);
        let mut segments = Vec::new();
        for (index, steps) in spans(episode, starts).enumerate() {
            let nearest = |wanted: usize| {
                let pictured =
                    (0..episode.states.len()).filter(|&state| episode.has_picture(state));
                let state = pictured.min_by_key(|state| state.abs_diff(wanted));
                pictures
                    .frame(state.context("it has no pictures for a model to see; import them too")?)
            };
            let frames = [nearest(steps.start)?, nearest(steps.end)?];
            let scene = format!(
                "A robot arm carried out the instruction \"{instruction}\". These pictures show the start and the end of part {} of {}, in which its sensors say: {}.",
                index + 1,
                starts.len(),
                motion(episode, &steps).to_lowercase()
            );
            let what = format!("{scene} In a few words, what is the gripper doing in this part?");
            let subtask = self.sentence(&frames, &what, MAX_WORDS[0])?;
            let subtask = subtask.trim_end_matches('.').to_owned();
            let why = format!(
                "{scene} This part is: {subtask}. In one sentence, why does the scene call for that?"
            );
            let reasoning = self.sentence(&frames, &why, MAX_WORDS[1])?;
            segments.push(Note { start: steps.start, subtask, reasoning });
        }
        Ok(Notes { labelled_by: self.mark.clone(), segments })
    }

    fn sentence(
        &self,
        frames: &[RgbImage],
        question: &str,
        words: usize,
    ) -> anyhow::Result<String> {
        let parts: Vec<_> =
            frames.iter().cloned().map(Part::Image).chain([Part::Text(question.into())]).collect();
        let reply = self.model.lock().expect("asking does not panic").answer(&parts, 2 * words);
        let reply = plain(&reply.context(Fatal)?.text);
        let first = reply.split_inclusive(". ").find(|part| part.contains(char::is_alphabetic));
        let sentence: Vec<_> = first.unwrap_or_default().split_whitespace().take(words).collect();
        ensure!(!sentence.is_empty(), "the model's reply had no words; try a larger model");
        Ok(sentence.join(" "))
    }
}

/// The demonstrator's own subtasks, cut further at `starts`.
pub(super) fn from_notes(own: &Notes, mut starts: Vec<usize>) -> Notes {
    starts.extend(own.segments.iter().map(|note| note.start));
    starts.sort_unstable();
    starts.dedup();
    let segments = starts.into_iter().map(|start| Note { start, ..own.at(start).clone() });
    Notes { labelled_by: own.labelled_by.clone(), segments: segments.collect() }
}

/// Words that name no object, since the arm's sensors know of none.
pub(super) fn from_motion(episode: &Episode, starts: &[usize]) -> Notes {
    let note = |steps: Range<usize>| {
        let was_open = episode.is_open(steps.start.saturating_sub(1));
        let has_closed = (0..steps.start).any(|step| !episode.is_open(step));
        let reasoning = match (was_open, episode.is_open(steps.start)) {
            (true, true) if has_closed => "The gripper has let go, so it can move clear.",
            (true, true) => "The gripper is open, so it must first get to its target.",
            (true, false) => "The gripper is at its target, so the fingers can close.",
            (false, false) => "The gripper is closed, so it goes on to where the task leads.",
            (false, true) => "The gripper has arrived, so the fingers can open.",
        };
        Note { start: steps.start, subtask: motion(episode, &steps), reasoning: reasoning.into() }
    };
    let segments = spans(episode, starts).map(note).collect();
    Notes { labelled_by: "rule-labelled (the arm's motion)".into(), segments }
}

fn spans(episode: &Episode, starts: &[usize]) -> impl Iterator<Item = Range<usize>> {
    let ends = starts[1..].iter().copied().chain([episode.actions.len()]);
    starts.iter().zip(ends).map(|(&start, end)| start..end)
}

/// Such as "Closing the gripper and moving up".
fn motion(episode: &Episode, steps: &Range<usize>) -> String {
    let grip = match (episode.is_open(steps.start.saturating_sub(1)), episode.is_open(steps.start))
    {
        (true, false) => Some("Closing the gripper"),
        (false, true) => Some("Opening the gripper"),
        _ => None,
    };
    match (grip, direction(episode, steps)) {
        (Some(grip), Some(direction)) => format!("{grip} and moving {direction}"),
        (Some(grip), None) => grip.into(),
        (None, Some(direction)) => format!("Moving {direction}"),
        (None, None) => "Adjusting the gripper".into(),
    }
}

/// The way that the tool mostly goes, as the arm sees it.
pub(super) fn direction(episode: &Episode, steps: &Range<usize>) -> Option<&'static str> {
    let travel = episode.displacement(steps.start, steps.end);
    let axis = travel.iamax();
    (travel.norm() >= LEAST_TRAVEL).then_some(DIRECTIONS[axis][usize::from(travel[axis] > 0.0)])
}
