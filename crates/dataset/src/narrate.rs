//! Each segment's subtask and reasoning: from a model, the demonstrator, or the motion alone.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::Context;
use image::RgbImage;
use tendon_planner::{Answer, Part, VisionLanguage, reply};

use super::episode::plain;
use super::pictures::Pictures;
use super::{Episode, Fatal, Note, Notes};

pub(super) const MODEL_LABELLED: &str = "model-labelled";
/// A reply is cut to its first sentence, and that at a comma to fit this many words: each word
/// costs time at run time.
const MAX_WORDS: [usize; 2] = [12, 30];
const MAX_TOKENS: usize = 64;
/// A segment that goes less far than this, in metres, has no direction.
const LEAST_TRAVEL: f64 = 0.01;
const DIRECTIONS: [[&str; 2]; 3] = [["backward", "forward"], ["right", "left"], ["down", "up"]];

/// A vision-language model.
pub struct Narrator {
    pub(super) mark: String,
    /// After a failure, its words: each thread would otherwise wait out a hung model in turn.
    model: Mutex<Result<Box<dyn VisionLanguage>, String>>,
}

impl Narrator {
    /// Its name goes into the labels.
    pub fn new(model: Box<dyn VisionLanguage>) -> Self {
        Self { mark: format!("{MODEL_LABELLED} ({})", model.name()), model: Mutex::new(Ok(model)) }
    }

    /// Two short questions a segment, because a small model cannot keep to a format.
    pub(super) fn narrate(
        &self,
        episode: &Episode,
        pictures: &Pictures,
        starts: &[usize],
    ) -> anyhow::Result<Notes> {
        let instruction = plain(&episode.instruction);
        let nearest = |wanted: usize| {
            let pictured = (0..episode.states.len()).filter(|&state| episode.has_picture(state));
            let state = pictured.min_by_key(|state| state.abs_diff(wanted));
            pictures.frame(state.context("it has no pictures for a model to see; import them too")?)
        };
        let mut segments = Vec::new();
        for (index, steps) in spans(episode, starts).enumerate() {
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
        let mut model = self.model.lock().expect("asking does not panic");
        let reply = model.as_mut().map_err(|earlier| earlier.clone()).and_then(|model| {
            model.answer_past_thinking(&parts, MAX_TOKENS).map_err(|error| error.to_string())
        });
        let reply = reply.inspect_err(|failure| *model = Err(failure.clone()));
        first_sentence(&reply.map_err(anyhow::Error::msg).context(Fatal)?, words)
    }
}

fn first_sentence(answer: &Answer, words: usize) -> anyhow::Result<String> {
    let said = plain(&reply::said(&answer.text)) + " ";
    let first = said.split_inclusive(". ").find(|part| part.contains(char::is_alphabetic));
    let first = first
        .filter(|first| !answer.is_cut_off || first.ends_with(". "))
        .context("the model's reply had no whole sentence; use a larger model")?;
    let mut sentence: Vec<_> = first.split_whitespace().collect();
    let comma = sentence.iter().take(words).rposition(|word| word.ends_with(','));
    if let Some(comma) = comma.filter(|&at| sentence.len() > words && 2 * at >= words) {
        sentence.truncate(comma + 1);
    }
    Ok(sentence.join(" ").trim_end_matches(',').into())
}

/// Words that were written or corrected with care, unlike a script's or a rule's.
pub(super) fn outrank_a_model(notes: &Notes) -> bool {
    !["script-labelled", "rule-labelled"].iter().any(|kind| notes.labelled_by.starts_with(kind))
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
        let closes = |mut steps: Range<usize>| steps.any(|step| !episode.is_open(step));
        let is_over = closes(0..steps.start) && !closes(steps.start..episode.actions.len());
        let reasoning = match (was_open, episode.is_open(steps.start)) {
            (true, true) if is_over => "The gripper has let go, so it can move clear.",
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
    let was_open = episode.is_open(steps.start.saturating_sub(1));
    let grip = match (was_open, episode.is_open(steps.start)) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_fragment_of_a_reply_becomes_a_label() {
        let read = |text: &str, is_cut_off| {
            first_sentence(&Answer { text: text.into(), is_cut_off }, 6).ok()
        };
        assert_eq!(read("<think>So. Hm</think> Lifting it. And", true).unwrap(), "Lifting it.");
        assert_eq!(read("It lifts the cup, which is red.", false).unwrap(), "It lifts the cup");
        assert_eq!(
            read("Here, it lifts the red cup up", false).unwrap(),
            "Here, it lifts the red cup up"
        );
        assert_eq!(read("It is moving towards the", true), None);
        assert_eq!(read("<think>It lifts. Or", true), None);
    }

    #[test]
    fn a_gripper_that_will_close_again_is_not_moving_clear() {
        let actions = [0., 1., 1., 0., 1., 1.]
            .map(|grip| tendon_types::Action([0., 0., 0., 0., 0., 0., grip]))
            .into();
        let episode =
            Episode { actions, states: vec![Default::default(); 7], ..Episode::default() };
        let notes = from_motion(&episode, &[0, 1, 2, 3, 4, 5]);
        assert!(notes.at(2).reasoning.contains("get to its target"));
        assert!(notes.at(5).reasoning.contains("move clear"));
    }
}
