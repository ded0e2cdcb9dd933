//! One demonstration. Its JSON is a Bridge episode with further keys, so `replay` plays it.

use std::collections::BTreeMap;

use anyhow::ensure;
use nalgebra::Vector3;
use serde::{Deserialize, Serialize};
use tendon_policy::prompt::MAX_INSTRUCTION_BYTES;
use tendon_record::text::count;
use tendon_types::{Action, ToolState};

/// Ten minutes. Clustering takes time with the square of this.
pub(super) const MAX_STEPS: usize = 3000;
/// How a simulated episode's `source` begins.
pub(super) const SIMULATOR: &str = "Tendon's simulator";
/// Below these a step moves nothing: metres, radians, and the gripper's opening.
const STILL: (f64, f64, f64) = (0.0005, 0.005, 0.02);

/// Each list has an item for each state, or none at all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Episode {
    /// The task.
    pub instruction: String,
    /// Where it came from, with any credit.
    pub source: String,
    /// Where the hand was.
    pub states: Vec<ToolState>,
    /// What the demonstrator did in each state but the last.
    pub actions: Vec<Action>,
    /// When each state was seen, in seconds from the first.
    pub times: Vec<f64>,
    /// In the prompt's 224 × 224 square, if the camera was calibrated.
    pub gripper_pixels: Vec<[i32; 2]>,
    /// The length of each picture in the episode's file of pictures. 0 where there is none.
    pub picture_bytes: Vec<u32>,
    /// The demonstrator's own account.
    pub notes: Option<Notes>,
    /// By state. Only a trainer's extra losses read it.
    pub truth: BTreeMap<usize, Truth>,
    /// The joints' angles, from the waist outwards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub joints: Vec<[f64; 6]>,
    /// As `picture_bytes`, for the wrist camera's file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wrist_picture_bytes: Vec<u32>,
    /// The steps that an operator made by hand in a policy's run: each the first, and one past the last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub takeovers: Vec<[usize; 2]>,
    /// What its run scored, if it was scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
}

/// An episode's subtasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// What wrote them.
    pub labelled_by: String,
    /// In order, the first at step 0.
    pub segments: Vec<Note>,
}

/// What is done from step `start` on, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Note {
    pub start: usize,
    pub subtask: String,
    pub reasoning: String,
}

/// Across and down in the prompt's square, then height in metres.
pub type Landmark = [f64; 3];

/// What the simulator knows of a picture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Truth {
    pub objects: BTreeMap<String, Landmark>,
    pub tool: Landmark,
    pub block: Landmark,
    pub destination: Landmark,
    /// From the tool to the expert's waypoint.
    pub to_go: [f64; 3],
    pub opening: f64,
    pub holding: bool,
    /// What the expert would do from here if nothing jostled it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chunk: Vec<Action>,
}

impl Notes {
    /// The note in force at `step`.
    pub fn at(&self, step: usize) -> &Note {
        &self.segments[self.index_at(step)]
    }

    pub(super) fn index_at(&self, step: usize) -> usize {
        self.segments.partition_point(|note| note.start <= step) - 1
    }

    pub(super) fn fit(&self, steps: usize) -> bool {
        self.segments.first().is_some_and(|first| first.start == 0)
            && self.segments.is_sorted_by(|a, b| a.start < b.start)
            && self.segments.iter().all(|note| {
                note.start < steps
                    && !note.subtask.trim().is_empty()
                    && !note.reasoning.trim().is_empty()
            })
    }
}

impl Episode {
    /// Refuses states and actions that do not go together.
    pub fn check_motion(&self) -> anyhow::Result<()> {
        let (states, steps) = (self.states.len(), self.actions.len());
        ensure!(steps > 0, "it has no actions; record it again");
        ensure!(steps <= MAX_STEPS, "it has {steps} steps, and the limit is {MAX_STEPS}; split it");
        ensure!(
            states == steps + 1,
            "it has {} for {}; give one more state than actions",
            count(states, "state"),
            count(steps, "action")
        );
        let states = self.states.iter().flat_map(|state| state.iter());
        let actions = self.actions.iter().flat_map(|action| action.iter());
        ensure!(
            states.chain(actions).chain(&self.times).all(|number| number.abs() < 1e6),
            "it holds a number that is huge or not finite; record it again"
        );
        ensure!(
            self.states.iter().all(|state| state[..3].iter().all(|axis| axis.abs() <= 1.0)),
            "a state is over 1 m from the base; give the tool's position, in metres"
        );
        Ok(())
    }

    /// Refuses all that could not be labelled.
    pub fn check(&self) -> anyhow::Result<()> {
        self.check_motion()?;
        check_instruction(&self.instruction)?;
        for (key, count) in [
            ("times", self.times.len()),
            ("gripper_pixels", self.gripper_pixels.len()),
            ("picture_bytes", self.picture_bytes.len()),
            ("wrist_picture_bytes", self.wrist_picture_bytes.len()),
            ("joints", self.joints.len()),
        ] {
            let states = self.states.len();
            ensure!(
                count == 0 || count == states,
                "it has {count} `{key}` for {states} states; give one for each"
            );
        }
        ensure!(
            self.notes.as_ref().is_none_or(|notes| notes.fit(self.actions.len())),
            "its `notes` must start at step 0, rise, and each have a subtask and a reasoning"
        );
        Ok(())
    }

    /// Whether the gripper is told to be open at `step`. The last state keeps the last command.
    pub fn is_open(&self, step: usize) -> bool {
        self.actions[step.min(self.actions.len() - 1)][6] > 0.5
    }

    /// Whether there is a picture of this state.
    pub fn has_picture(&self, state: usize) -> bool {
        self.picture_bytes.get(state).is_some_and(|&bytes| bytes > 0)
    }

    /// From one state's position to another's.
    pub fn displacement(&self, from: usize, to: usize) -> Vector3<f64> {
        Vector3::from_fn(|axis, _| self.states[to][axis] - self.states[from][axis])
    }

    /// Whether `step` asks for nothing and the fingers are at rest.
    pub fn is_idle(&self, step: usize) -> bool {
        let length = |axes: &[f64]| Vector3::from_row_slice(axes).norm();
        let action = &self.actions[step];
        length(&action[..3]) < STILL.0 && length(&action[3..6]) < STILL.1 && self.fingers_rest(step)
    }

    pub(super) fn fingers_rest(&self, step: usize) -> bool {
        (self.states[step + 1][6] - self.states[step][6]).abs() < STILL.2
            && self.is_open(step) == self.is_open(step.saturating_sub(1))
    }

    /// Whether Tendon's simulator drew its pictures.
    pub fn is_simulated(&self) -> bool {
        self.source.starts_with(SIMULATOR)
    }
}

pub(super) fn check_instruction(instruction: &str) -> anyhow::Result<()> {
    ensure!(!instruction.trim().is_empty(), "it has no instruction; say what the arm does in it");
    ensure!(
        instruction.len() <= MAX_INSTRUCTION_BYTES,
        "its instruction is over {MAX_INSTRUCTION_BYTES} bytes; shorten it"
    );
    Ok(())
}

/// To six decimals, which is a micrometre, and survives a format of 32-bit numbers.
pub(super) fn rounded<const N: usize>(values: [f64; N]) -> [f64; N] {
    values.map(|value| (value * 1e6).round() / 1e6 + 0.0)
}

/// On one line, so that no text can pass for a section of the prompt or the answer.
pub(super) fn plain(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
