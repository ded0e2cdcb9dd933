//! Answers made from a recorded episode, as Emma-X's training labels are, for benchmarks.
//!
//! Random weights write no real answers, so a benchmark forces these through the decoder. The
//! movements and actions are the recording's. The prose is invented, and the pixels come from an
//! imagined camera.

use std::array;

use tendon_model::{EOS, PromptFormat, Token};
use tendon_types::{Action, BridgeEpisode, ToolState};

use crate::{Parser, actions::ActionScale, ecot, movement, prompt};

/// How often Emma-X's reasoning changes in its training data, in steps.
pub const STEPS_PER_SEGMENT: usize = 6;

/// Reasons and subtasks with little wording in common, since shared wording flatters drafts.
const PROSE: [(&str, &str); 12] = [
    (
        "The hand is still far from its target, so it has to get closer before anything else.",
        "Approaching the target",
    ),
    (
        "A firm hold needs one finger on each side, which calls for lining up from above.",
        "Aligning over the object",
    ),
    (
        "Having found a good position, the robot can now go down until it reaches the item.",
        "Lowering to grasp",
    ),
    (
        "Closing the fingers at this point secures the load for the rest of the task.",
        "Gripping firmly",
    ),
    (
        "Dragging would disturb other things on the table; some height gives enough clearance.",
        "Lifting clear of the surface",
    ),
    (
        "With the way free, the arm carries what it holds toward the place that was named.",
        "Transporting to the goal",
    ),
    (
        "It is almost there but slightly off centre, and a small correction avoids a miss.",
        "Adjusting its position",
    ),
    (
        "Dropping from this height could make it bounce, so a gentle descent comes first.",
        "Setting it down",
    ),
    ("Everything now rests where the instruction asked, and may safely be let go.", "Releasing"),
    (
        "To leave the scene undisturbed, the end effector backs away along a vertical path.",
        "Retracting the arm",
    ),
    (
        "Turning the wrist matches the opening to the narrow side of the shape below.",
        "Rotating into place",
    ),
    (
        "Nothing more is required here, which means returning to a neutral pose is sensible.",
        "Moving back to rest",
    ),
];

/// One step's question and answer.
#[derive(Clone, Debug)]
pub struct Step {
    /// The prompt's pixel.
    pub gripper: [i32; 2],
    /// The answer.
    pub tokens: Vec<Token>,
}

/// A made-up pick and place in which every value changes at every step.
pub fn synthetic() -> BridgeEpisode {
    let state = |step: u32| {
        let wave = |rate: f64, phase: f64| (f64::from(step) * rate + phase).sin();
        let opening = f64::from(!(10..22).contains(&step));
        let [x, y, z] =
            [0.3 + 0.06 * wave(0.21, 0.0), 0.12 * wave(0.13, 4.0), 0.1 + 0.06 * wave(0.37, 2.0)];
        let [roll, pitch, yaw] =
            [0.12 * wave(0.31, 1.0), 0.2 * wave(0.23, 3.0), 0.5 * wave(0.17, 5.0)];
        ToolState([x, y, z, roll, pitch, yaw, opening])
    };
    let states: Vec<_> = (0..=30).map(state).collect();
    let action = |pair: &[ToolState]| Action::between(&pair[0], &pair[1], pair[1].opening());
    let actions = states.windows(2).map(action).collect();
    BridgeEpisode {
        instruction: "Put the metal pot on the blue cloth.".into(),
        source: String::new(),
        states,
        actions,
    }
}

/// With the actions that a model of this scale can write. What a bin rounds away or clips is
/// made up in the next steps, so that an arm stays by the recorded states.
pub fn within(episode: &BridgeEpisode, scale: &ActionScale) -> BridgeEpisode {
    let mut owed = [0.0; 7];
    let writable = |action: &Action| {
        let wanted = Action(array::from_fn(|axis| action[axis] + owed[axis]));
        let written = scale.decode(&scale.encode(&wanted));
        (0..6).for_each(|axis| owed[axis] = wanted[axis] - written[axis]);
        written
    };
    BridgeEpisode { actions: episode.actions.iter().map(writable).collect(), ..episode.clone() }
}

/// Each step's answer, with new prose every `prose_every` steps. Whatever that is, the plan
/// looks ahead to the next multiple of six steps, about one of Emma-X's segments.
pub fn steps(episode: &BridgeEpisode, parser: &Parser, prose_every: usize) -> Vec<Step> {
    let Parser { vocabulary, dialect, scale } = parser;
    let count = episode.actions.len().min(episode.states.len().saturating_sub(1));
    let step = |index: usize| {
        let end = (index + 1).next_multiple_of(6).min(count);
        let (now, target) = (episode.states[index], episode.states[end]);
        let values = array::from_fn(|axis| match axis {
            0..3 => 1000.0 * (target[axis] - now[axis]),
            _ => target[axis].to_degrees(),
        });
        let open = episode.actions[end.min(count - 1)][6] > 0.5;
        let (reasoning, subtask) = prose(index / prose_every);
        let movement = movement::wording(values, open);
        let plan = prompt::plan_in(dialect.layout, &reasoning, subtask, pixel(&target), &movement);
        let action = scale.encode(&episode.actions[index]);
        let tokens = match dialect.format {
            PromptFormat::EmmaX => [&vocabulary.encode(&plan), &action[..], &[EOS]].concat(),
            PromptFormat::OpenVla => action.into(),
            PromptFormat::Ecot => {
                let text = ecot::answer(&episode.instruction, &reasoning, subtask, pixel(&now));
                [&vocabulary.encode(&text), &action[..], &[EOS]].concat()
            }
        };
        Step { gripper: pixel(&now), tokens }
    };
    (0..count).map(step).collect()
}

/// Once the list is used up, its sentences return with their words in another order.
fn prose(index: usize) -> (String, &'static str) {
    let (reasoning, subtask) = PROSE[index % PROSE.len()];
    let words: Vec<_> = reasoning.trim_end_matches('.').split(' ').collect();
    let stride = index / PROSE.len() + 1;
    let reordered = (0..stride).flat_map(|start| words.iter().skip(start).step_by(stride).copied());
    (format!("{}.", reordered.collect::<Vec<_>>().join(" ")), subtask)
}

/// A camera behind the arm and above it.
fn pixel(&ToolState([x, y, z, ..]): &ToolState) -> [i32; 2] {
    [(112.0 - 400.0 * y) as i32, (220.0 - 300.0 * x - 350.0 * z) as i32]
}
