//! What a recording holds. Units are SI unless a name says otherwise, and steps count from 1.
//!
//! Foxglove reads neither nulls nor lists of lists, so none is written.

use std::borrow::Cow;
use std::sync::Arc;

use image::{ImageFormat, ImageResult, RgbImage};
use serde::{Deserialize, Serialize};
use tendon_types::ToolState;

/// One thing that happened.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Entry {
    Setup(Box<Setup>),
    Episode(Episode),
    Frame(Picture),
    WristFrame(Picture),
    Detection(Detection),
    Prompt(Prompt),
    Answer(Box<Answer>),
    Command(Command),
    Done(Done),
    Tick(Box<Tick>),
    Note(Note),
    Outcome(Outcome),
}

/// What was used. It comes first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// [`super::VERSION`].
    pub version: u32,
    /// The program's name and version.
    pub program: String,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// The simulator's starting state. Absent for an arm on a port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<Scene>,
    /// Absent if no model ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Model>,
    /// The arm was only watched.
    pub dry_run: bool,
    /// The rig file as it was. Empty if there was none.
    pub rig_text: String,
    /// The limits in force, after any option.
    pub limits: Limits,
}

/// What it takes to make the same simulated world again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    /// As text, because JavaScript would round it.
    pub seed: String,
    /// `seeded`, `empty`, or the name of a task of the simulated suite.
    pub table: String,
    /// The faults that were there before attaching.
    pub faults: Vec<String>,
    /// Its light, colours and camera pose were varied.
    #[serde(default)]
    pub varied: bool,
}

/// Which model answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Its file, format, level and device, in a line.
    pub description: String,
    /// Tells one file from another.
    pub fingerprint: String,
    /// How its prompts got the gripper's pixel.
    pub detector: String,
}

/// The numbers that the gate enforced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Limits {
    pub workspace_low: [f64; 3],
    pub workspace_high: [f64; 3],
    pub joint_low: [f64; 6],
    pub joint_high: [f64; 6],
    pub tool_speed: f64,
    pub joint_speed: f64,
    pub joint_acceleration: f64,
    pub joint_jerk: f64,
    /// The share of their own speed at which actions were played.
    pub pace: f64,
    pub payload: f64,
    pub torque_allowance: [f64; 6],
}

/// An episode begins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Episode {
    /// Empty in a replay.
    pub instruction: String,
}

/// A camera frame, pixel for pixel.
#[derive(Clone, Debug)]
pub enum Picture {
    /// On its way to a file.
    Pixels(Arc<RgbImage>),
    /// Read from one.
    Png(Vec<u8>),
}

impl Picture {
    /// Decodes it if need be.
    pub fn pixels(&self) -> ImageResult<Cow<'_, RgbImage>> {
        Ok(match self {
            Self::Pixels(pixels) => Cow::Borrowed(pixels),
            Self::Png(bytes) => Cow::Owned(
                image::load_from_memory_with_format(bytes, ImageFormat::Png)?.into_rgb8(),
            ),
        })
    }
}

/// Where the detector saw the gripper in the last frame.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detection {
    /// In the frame's own size. Absent if it was not found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pixel: Option<[f64; 2]>,
    /// The best candidate's, taken or not.
    pub score: f64,
}

/// What the policy was asked about the last frame.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Prompt {
    pub step: usize,
    pub instruction: String,
    /// In the prompt's 224 × 224 square.
    pub gripper: [i32; 2],
    /// The whole prompt, if its wording is known.
    pub text: String,
}

/// What the policy wrote.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Answer {
    pub step: usize,
    pub text: String,
    pub tokens: Vec<i64>,
    /// Why the answer gives no actions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    pub actions: Vec<Action>,
    pub forward_passes: usize,
    pub towers_s: f64,
    pub prefill_s: f64,
    pub decode_s: f64,
}

/// What an answer says before its actions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Plan {
    pub reasoning: String,
    pub subtask: String,
    pub movement: String,
    /// In the prompt's square.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_gripper: Option<[i32; 2]>,
}

/// One step's displacement in the base frame, and the gripper: 0 closed, 1 open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Action {
    pub dx: f64,
    pub dy: f64,
    pub dz: f64,
    pub droll: f64,
    pub dpitch: f64,
    pub dyaw: f64,
    pub gripper: f64,
}

impl From<tendon_types::Action> for Action {
    fn from(action: tendon_types::Action) -> Self {
        let [dx, dy, dz, droll, dpitch, dyaw, gripper] = action.0;
        Self { dx, dy, dz, droll, dpitch, dyaw, gripper }
    }
}

impl From<Action> for tendon_types::Action {
    fn from(Action { dx, dy, dz, droll, dpitch, dyaw, gripper }: Action) -> Self {
        Self([dx, dy, dz, droll, dpitch, dyaw, gripper])
    }
}

/// An input of the control loop. In the simulator these fix everything that the arm does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    /// The tick in which the loop took it.
    pub tick: u64,
    /// False if the loop discarded it.
    pub obeyed: bool,
    /// What it was.
    #[serde(flatten)]
    pub order: Order,
}

/// The kinds of [`Command`]. A route's `joints` are six angles for each point.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Order {
    Act {
        actions: Vec<Action>,
        compose: bool,
        /// How long each takes, if not 0.2 s.
        #[serde(skip_serializing_if = "Option::is_none")]
        step_s: Option<f64>,
    },
    Travel {
        joints: Vec<f64>,
    },
    Recover {
        joints: Vec<f64>,
    },
    Jog {
        velocity: [f64; 6],
        of_joints: bool,
    },
    Grip {
        opening: f64,
    },
    Reset,
    Release,
    Stop {
        name: String,
    },
    Fault {
        name: String,
    },
}

/// An action that has been carried out as far as it could be.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Done {
    pub step: usize,
    pub action: Action,
    /// The Bridge state that it began from.
    pub origin: ToolState,
    /// The one that it led to, after any limit.
    pub target: ToolState,
    /// What held it back, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
}

/// One cycle of the control loop. Lists of six are by joint, and lists of nine by servo.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Tick {
    /// Counts from 1.
    pub tick: u64,
    /// The Goal Position values that were sent.
    pub goals: [i32; 6],
    pub gripper_pwm: i32,
    /// Where the joints should be.
    pub intended: [f64; 6],
    /// The measured Bridge state.
    pub state: ToolState,
    pub positions: [i32; 9],
    /// The last two servos measure no current.
    pub amperes: [f32; 7],
    pub volts: [f32; 9],
    pub celsius: [u8; 9],
    /// Cycles since each servo answered.
    pub missed: [u32; 9],
    pub stopped: bool,
    pub wakeup_us: f32,
    pub compute_us: f32,
    /// Written to Foxglove's topics, and not read back.
    #[serde(skip)]
    pub motion: Motion,
}

/// The measured joints and tool.
#[derive(Clone, Debug, Default)]
pub struct Motion {
    /// Each joint's name, then its angle, speed and torque.
    pub joints: [(&'static str, [f64; 3]); 6],
    /// The tool's quaternion: x, y, z, w.
    pub orientation: [f64; 4],
}

/// Something that a person should know of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Note {
    #[serde(rename = "name")]
    pub kind: NoteKind,
    pub message: String,
}

/// What a [`Note`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// A limit held a move back.
    Limit,
    /// The latch closed. The message is the cause's name.
    Stop,
    /// The last stop's cause and remedy.
    Remedy,
    /// Heat, or a frame without the gripper.
    Warning,
    /// The disk fell behind, and entries before this one are missing.
    Gap,
    /// A plan as it was shown, or its approval.
    Plan,
    /// A question to the planner's model about the last frame, and its whole answer.
    Planner,
    /// Whether a step of a plan was done, and why that is thought.
    Verdict,
    /// The operator began to jog the arm in the middle of a run.
    Takeover,
    /// They stopped.
    HandBack,
    /// They changed the instruction, or dictated a part of the plan.
    Edit,
}

/// An episode ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Outcome {
    /// As in `run --json`.
    pub ended_by: String,
    pub words: String,
    pub steps: usize,
}
