//! Turns episodes into Emma-X's training samples. This is the only place where they are worded.

use std::array;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use tendon_model::{ACTION_BINS, ActionStatistics, PromptFormat, Token};
use tendon_policy::actions::ActionScale;
use tendon_policy::{movement, prompt};

use super::episode::{Truth, plain};
use super::narrate::{self, Narrator};
use super::pictures::Pictures;
use super::segment::{self, Distance};
use super::track::track;
use super::{Episode, Notes, Stored, Tally, VERSION, in_parallel};

pub(super) const FILE: &str = "labels.json";
pub(super) const QUESTIONS_FILE: &str = "questions.json";

/// Everything that is made from one episode.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Labels {
    version: u32,
    /// Of the episode that they were made from.
    checksum: u32,
    /// The same of its file's bytes, for the trainer to check.
    file_checksum: u32,
    distance: Distance,
    /// What found `gripper_pixels`, unless the episode has its own.
    detector: Option<String>,
    pub gripper_pixels: Vec<[i32; 2]>,
    #[serde(flatten)]
    pub notes: Notes,
    pub statistics: ActionStatistics,
    /// For training without reasoning.
    openvla_prompt: String,
    pub steps: Vec<Step>,
}

/// One action's labels.
#[derive(Serialize, Deserialize)]
pub struct Step {
    /// The state that its plan looks ahead to.
    pub look_ahead: usize,
    /// The way there, in Emma-X's words.
    pub movement: String,
    /// Counted from the vocabulary's first action token.
    action_tokens: [Token; 7],
    /// Absent without a picture, and in a pause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
}

/// What a model is shown, and what it should write before the action.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    /// Its offset and length in the episode's file of pictures.
    pub picture: [u64; 2],
    prompt: String,
    answer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    truth: Option<Truth>,
}

impl Labels {
    /// `None` if the episode has none, or has changed since.
    pub fn read(stored: &Stored, episode: &Episode) -> anyhow::Result<Option<Self>> {
        let Some(labels) = stored.read::<Self>(FILE)? else { return Ok(None) };
        if labels.checksum != checksum(episode)? {
            return Ok(None);
        }
        let (states, steps) = (episode.states.len(), episode.actions.len());
        anyhow::ensure!(
            labels.notes.fit(steps)
                && labels.steps.len() == steps
                && labels.steps.iter().all(|step| step.look_ahead < states)
                && (labels.gripper_pixels.len() == states
                    || labels.steps.iter().all(|step| step.sample.is_none())),
            "its {FILE} does not fit the episode; delete that file and label it again"
        );
        Ok(Some(labels))
    }
}

fn checksum(episode: &Episode) -> anyhow::Result<u32> {
    Ok(crc32fast::hash(&serde_json::to_vec(episode)?))
}

/// Follows the gripper through an episode. Each state gets a pixel of the prompt's square, or none.
pub type Detect<'a> =
    &'a (dyn Fn(&Episode, &Pictures) -> anyhow::Result<Vec<Option<[i32; 2]>>> + Sync);

/// How to label.
pub struct Labeller<'a> {
    /// For segmenting.
    pub distance: Distance,
    /// The range that the action tokens span.
    pub statistics: ActionStatistics,
    /// The model that words the subtasks.
    pub narrator: Option<&'a Narrator>,
    /// For episodes whose gripper pixels are not known.
    pub detect: Detect<'a>,
    /// The name of a detector that the user chose. Its pixels then replace any others.
    pub chosen_detector: Option<&'a str>,
}

/// What a dataset holds once labelled.
#[derive(Default, Serialize)]
#[allow(missing_docs)]
pub struct Yield {
    pub segments: usize,
    pub samples: usize,
    /// Episodes, by what wrote their subtasks.
    pub labelled_by: std::collections::BTreeMap<String, usize>,
}

impl Labeller<'_> {
    /// Labels the episodes that need it.
    pub fn label_all(&self, episodes: &[Stored]) -> anyhow::Result<(Tally, Yield)> {
        let total = Mutex::new(Yield::default());
        let tally = in_parallel(episodes, |stored| {
            let (labels, is_new) = self.label(stored)?;
            let mut total = total.lock().expect("counting does not panic");
            total.segments += labels.notes.segments.len();
            total.samples += labels.steps.iter().filter(|step| step.sample.is_some()).count();
            *total.labelled_by.entry(labels.notes.labelled_by).or_default() += 1;
            Ok(is_new)
        })?;
        Ok((tally, total.into_inner().expect("counting does not panic")))
    }

    /// What was slow to make, the pixels and a model's words, is kept unless others are asked for.
    fn label(&self, stored: &Stored) -> anyhow::Result<(Labels, bool)> {
        let episode = stored.episode()?;
        let pictures = Pictures::open(stored, &episode)?;
        let (old, file_checksum) = (Labels::read(stored, &episode)?, stored.file_checksum()?);
        let keeps_own_words = episode.notes.as_ref().is_some_and(narrate::outrank_a_model);
        let narrator = self.narrator.filter(|_| !keeps_own_words);
        let same_pixels = |old: &&Labels| {
            self.chosen_detector.is_none_or(|chosen| old.detector.as_deref() == Some(chosen))
        };
        let same_notes = |old: &&Labels| {
            old.distance == self.distance
                && narrator.is_none_or(|model| model.mark() == old.notes.labelled_by)
        };
        let is_current = |old: &Labels| {
            same_pixels(&old)
                && same_notes(&old)
                && old.statistics == self.statistics
                && old.file_checksum == file_checksum
        };
        let old = match old {
            Some(old) if is_current(&old) => return Ok((old, false)),
            other => other,
        };
        let (pixels, notes) = (old.as_ref().filter(same_pixels), old.as_ref().filter(same_notes));
        let (detector, gripper_pixels) = match pixels {
            Some(old) => (old.detector.clone(), old.gripper_pixels.clone()),
            None => (self.chosen_detector.map(Into::into), self.pixels(&episode, &pictures)?),
        };
        let notes = match notes {
            Some(old) => old.notes.clone(),
            None if narrator.is_none()
                && !keeps_own_words
                && old.as_ref().is_some_and(|old| {
                    old.notes.labelled_by.starts_with(narrate::MODEL_LABELLED)
                }) =>
            {
                anyhow::bail!(
                    "a model worded its subtasks for the other --distance; give --planner too"
                )
            }
            None => self.notes(narrator, &episode, &pictures)?,
        };
        let labels = Labels {
            version: VERSION,
            checksum: checksum(&episode)?,
            file_checksum,
            distance: self.distance,
            steps: self.steps(&episode, &pictures, &notes, &gripper_pixels),
            detector,
            gripper_pixels,
            notes,
            statistics: self.statistics.clone(),
            openvla_prompt: prompt::text(
                PromptFormat::OpenVla,
                &plain(&episode.instruction),
                [0; 2],
            ),
        };
        // They quote the old labels.
        stored.remove(QUESTIONS_FILE)?;
        stored.write(FILE, &labels)?;
        Ok((labels, true))
    }

    fn pixels(&self, episode: &Episode, pictures: &Pictures) -> anyhow::Result<Vec<[i32; 2]>> {
        let count = (0..episode.states.len()).filter(|&state| episode.has_picture(state)).count();
        if count == 0 || (self.chosen_detector.is_none() && !episode.gripper_pixels.is_empty()) {
            return Ok(episode.gripper_pixels.clone());
        }
        track(&episode.states, &(self.detect)(episode, pictures)?, count)
    }

    fn notes(
        &self,
        narrator: Option<&Narrator>,
        episode: &Episode,
        pictures: &Pictures,
    ) -> anyhow::Result<Notes> {
        let starts = segment::starts(episode, self.distance);
        match (narrator, &episode.notes) {
            (Some(model), _) => model.narrate(episode, pictures, &starts),
            (None, Some(own)) => Ok(narrate::from_notes(own, starts)),
            (None, None) => Ok(narrate::from_motion(episode, &starts)),
        }
    }

    fn steps(
        &self,
        episode: &Episode,
        pictures: &Pictures,
        notes: &Notes,
        pixels: &[[i32; 2]],
    ) -> Vec<Step> {
        let scale = ActionScale { tokens: 0..ACTION_BINS, statistics: self.statistics.clone() };
        let (count, instruction) = (episode.actions.len(), plain(&episode.instruction));
        // A model that learns a pause never leaves it, since it sees one frame. The last rest stays.
        let last_move = (0..count).rfind(|&step| !episode.is_idle(step)).unwrap_or(0);
        let label = |step: usize| {
            let starts = notes.segments.iter().map(|note| note.start);
            let look_ahead = starts.into_iter().find(|&start| start > step).unwrap_or(count);
            let to_go = episode.displacement(step, look_ahead);
            let values = array::from_fn(|axis| match axis {
                0..3 => 1000.0 * to_go[axis],
                _ => episode.states[look_ahead][axis].to_degrees(),
            });
            let movement = movement::wording(values, episode.is_open(look_ahead));
            let is_pause = step < last_move && episode.is_idle(step);
            let sample = (episode.has_picture(step) && !is_pause).then(|| {
                let note = notes.at(step);
                let (reasoning, subtask) = (plain(&note.reasoning), plain(&note.subtask));
                Sample {
                    picture: pictures.place(step),
                    prompt: prompt::text(PromptFormat::EmmaX, &instruction, pixels[step]),
                    answer: prompt::plan(&reasoning, &subtask, pixels[look_ahead], &movement),
                    truth: episode.truth.get(&step).cloned(),
                }
            });
            let mut action = episode.actions[step];
            action[6] = episode.is_open(step).into();
            Step { look_ahead, movement, action_tokens: scale.encode(&action), sample }
        };
        (0..count).map(label).collect()
    }
}
