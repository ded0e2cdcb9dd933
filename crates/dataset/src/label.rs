//! Turns episodes into Emma-X's training samples. This is the only place where they are worded.

use std::array;
use std::sync::Mutex;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use tendon_model::{ACTION_BINS, ActionStatistics, PromptFormat, Token};
use tendon_policy::actions::ActionScale;
use tendon_policy::{Question, movement, prompt};
use tendon_runtime::locator::{Detector, DetectorChoice};

use super::episode::{Truth, plain};
use super::folder::EPISODE;
use super::narrate::{self, Narrator};
use super::pictures::Pictures;
use super::segment::{self, Distance};
use super::track::{follow, track};
use super::{Episode, Fatal, Notes, Stored, VERSION};

pub(super) const FILE: &str = "labels.json";
pub(super) const QUESTIONS_FILE: &str = "questions.json";

/// Everything that is made from one episode.
#[derive(Serialize, Deserialize)]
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
        ensure!(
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

/// Each step that has a sample, with what a model is asked about its picture.
pub fn asked(stored: &Stored, episode: &Episode) -> anyhow::Result<Vec<(usize, Question)>> {
    let labels = Labels::read(stored, episode)?;
    let labels = labels.context("it has no labels; run `tendon dataset label`")?;
    let steps = (0..labels.steps.len()).filter(|&step| labels.steps[step].sample.is_some());
    let question = |step: usize| {
        let (instruction, gripper) = (plain(&episode.instruction), labels.gripper_pixels[step]);
        (step, Question { instruction, gripper, ..Question::default() })
    };
    Ok(steps.map(question).collect())
}

fn checksum(episode: &Episode) -> anyhow::Result<u32> {
    Ok(crc32fast::hash(&serde_json::to_vec(episode)?))
}

/// How to label.
pub struct Labeller<'a> {
    /// For segmenting.
    pub distance: Distance,
    /// The range that the action tokens span.
    pub statistics: ActionStatistics,
    /// The model that words the subtasks.
    pub narrator: Option<Narrator>,
    /// For episodes whose gripper pixels are not known. If the user named a detector, its pixels
    /// replace any others.
    pub choice: &'a DetectorChoice,
    /// It is started, and perhaps downloaded, only if an episode needs it.
    pub network: Mutex<Option<Detector>>,
}

impl Labeller<'_> {
    /// What was slow to make, the pixels and a model's words, is kept unless others are asked for.
    /// Also returns whether the labels are new.
    pub fn label(&self, stored: &Stored) -> anyhow::Result<(Labels, bool)> {
        let episode = stored.episode()?;
        let pictures = Pictures::open(stored, &episode)?;
        let (old, file_checksum) = (Labels::read(stored, &episode)?, stored.checksum_of(EPISODE)?);
        let keeps_own_words = episode.notes.as_ref().is_some_and(narrate::outrank_a_model);
        let narrator = self.narrator.as_ref().filter(|_| !keeps_own_words);
        let same_pixels = old.as_ref().filter(|old| {
            self.choice.name().is_none_or(|chosen| old.detector.as_deref() == Some(chosen))
        });
        let same_notes = old.as_ref().filter(|old| {
            old.distance == self.distance
                && narrator.is_none_or(|model| model.mark == old.notes.labelled_by)
        });
        let is_current =
            |old: &Labels| old.statistics == self.statistics && old.file_checksum == file_checksum;
        if same_pixels.and(same_notes).is_some_and(is_current)
            && let Some(old) = old
        {
            return Ok((old, false));
        }
        let (detector, gripper_pixels) = match same_pixels {
            Some(old) => (old.detector.clone(), old.gripper_pixels.clone()),
            None => (self.choice.name().map(Into::into), self.pixels(&episode, &pictures)?),
        };
        let by_model = |old: &Labels| old.notes.labelled_by.starts_with(narrate::MODEL_LABELLED);
        let starts = || segment::starts(&episode, self.distance);
        let notes = match (same_notes, narrator, &episode.notes) {
            (Some(old), ..) => old.notes.clone(),
            (None, Some(model), _) => model.narrate(&episode, &pictures, &starts())?,
            _ if !keeps_own_words && old.as_ref().is_some_and(by_model) => {
                bail!("a model worded its subtasks for the other --distance; give --planner too")
            }
            (None, None, Some(own)) => narrate::from_notes(own, starts()),
            (None, None, None) => narrate::from_motion(&episode, &starts()),
        };
        let instruction = plain(&episode.instruction);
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
            openvla_prompt: prompt::text(PromptFormat::OpenVla, &instruction, [0; 2]),
        };
        // They quote the old labels.
        stored.remove(QUESTIONS_FILE)?;
        stored.write(FILE, &labels)?;
        Ok((labels, true))
    }

    fn pixels(&self, episode: &Episode, pictures: &Pictures) -> anyhow::Result<Vec<[i32; 2]>> {
        let count = (0..episode.states.len()).filter(|&state| episode.has_picture(state)).count();
        if count == 0 || (self.choice.name().is_none() && !episode.gripper_pixels.is_empty()) {
            return Ok(episode.gripper_pixels.clone());
        }
        let detections = if self.choice.name().map_or(episode.is_simulated(), |it| it == "marker") {
            follow(&mut Detector::Marker, episode, pictures)?
        } else {
            let mut network = self.network.lock().expect("detecting does not panic");
            let detector = match &mut *network {
                Some(detector) => detector,
                none => none.insert(self.choice.detector(None, false).context(Fatal)?),
            };
            follow(detector, episode, pictures)?
        };
        track(&episode.states, &detections, count)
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
