//! What a runner sees of any policy.

use std::sync::Arc;
use std::time::Duration;

use image::RgbImage;
use serde::{Deserialize, Serialize};
use tendon_model::{Card, GripperPoint, Head};
use tendon_types::ToolState;

use crate::{Answer, ParseFailure, PolicyError, Steer, Token};

/// An answer may take minutes on a CPU, but no stage of it takes this long.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// Something that answers frames with actions, slowly. Only `restart` blocks, and `poll` for its `wait`.
pub trait Policy {
    /// What it is, and what it needs.
    fn info(&self) -> &PolicyInfo;

    /// Refuses an instruction that is empty or too long.
    fn check_instruction(&self, instruction: &str) -> Result<(), PolicyError>;

    /// Refuses an edit of its plan that it could not go on from.
    fn check_steer(&self, steer: &Steer) -> Result<(), PolicyError> {
        let problem = "this policy's plan cannot be edited; give it a new instruction";
        if steer.is_empty() { Ok(()) } else { Err(PolicyError::Steer(problem)) }
    }

    /// Its process on this machine, if it has one.
    fn pid(&self) -> Option<u32> {
        None
    }

    /// Replaces that process, after it has crashed or hung.
    fn restart(&mut self) -> Result<(), PolicyError> {
        Ok(())
    }

    /// It counts as hung once a question has been open this long with no news.
    fn longest_silence(&self) -> Duration {
        LONGEST_SILENCE
    }

    /// Forgets the last plan, and any question that is still open.
    fn begin_episode(&mut self) -> Result<(), PolicyError>;

    /// Starts work on a frame of any size. It replaces the frame before, asked about or not.
    fn look(&mut self, frame: &RgbImage) -> Result<(), PolicyError>;

    /// Asks about the last frame. The reply to an earlier question that is still open is dropped.
    fn ask(&mut self, question: &Question) -> Result<(), PolicyError>;

    /// Waits up to `wait` for news.
    fn poll(&mut self, wait: Duration) -> Result<Progress, PolicyError>;

    /// The words in which `question` is put to the model. Empty if they are not known here.
    fn prompt(&self, _question: &Question) -> String {
        String::new()
    }

    /// The open question's answer as far as `poll` has heard it, for showing.
    fn unfinished(&self) -> &str {
        ""
    }
}

/// What does not change while a policy runs.
#[derive(Clone, Debug, Default)]
pub struct PolicyInfo {
    /// One line: what answers, and where it runs.
    pub description: String,
    /// Tells what answers from anything else of the same name.
    pub fingerprint: String,
    /// What it asks of the gripper's detector.
    pub needs: PixelNeeds,
    /// `None` if each answer is played whole, at Bridge's rate.
    pub cadence: Option<Cadence>,
    /// A local model's.
    pub head: Head,
    /// The size of a local model's file.
    pub file_bytes: Option<u64>,
}

impl PolicyInfo {
    /// Whether a server answers. Only a head gives a local model a cadence.
    pub fn is_remote(&self) -> bool {
        self.cadence.is_some() && self.head == Head::Tokens
    }
}

/// What a policy asks of the gripper's detector.
#[derive(Clone, Copy, Debug, Default)]
pub struct PixelNeeds {
    /// Its prompt or request holds the gripper's pixel. If not, it needs no detector.
    pub takes_pixel: bool,
    /// It was trained on the simulated marker's pixel, and not on the fingertips'.
    pub wants_marker: bool,
}

impl From<&Card> for PixelNeeds {
    fn from(card: &Card) -> Self {
        let wants_marker = card.gripper_point == GripperPoint::Marker;
        Self { takes_pixel: card.dialect().takes_pixel(), wants_marker }
    }
}

/// How the chunks of a head or a remote policy are played.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cadence {
    /// How long each action takes.
    pub step_seconds: f64,
    /// The actions lead from the question's [`ArmState`] to absolute poses, which are what counts.
    pub as_poses: bool,
    /// Whether to ask for the next chunk while this one runs.
    pub prefetch: bool,
    /// Steps over which one chunk gives way to the next.
    pub blend_steps: usize,
}

/// The arm as its servos measured it when a frame was taken.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ArmState {
    /// Where the hand is.
    pub tool: ToolState,
    /// From the waist outwards.
    pub joints: [f64; 6],
}

/// What to do with the last frame.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The task, in the user's words.
    pub instruction: String,
    /// The gripper's pixel in the 224×224 image.
    pub gripper: [i32; 2],
    /// Keep the previous answer's plan, if it had one, and write only the actions.
    pub reuse_reasoning: bool,
    /// A lower limit than the usual 512 tokens.
    pub max_tokens: Option<usize>,
    /// What the operator dictates of the plan.
    pub steer: Steer,
    /// Only a remote policy is told this.
    #[serde(skip)]
    pub arm: ArmState,
    /// Likewise: the wrist camera's frame, if there is one.
    #[serde(skip)]
    pub wrist: Option<Arc<RgbImage>>,
}

/// What a policy has done since the last `poll`.
#[derive(Debug)]
pub enum Progress {
    /// Nothing.
    Silent,
    /// It finished some real work, but not yet the answer.
    Working,
    /// It answered.
    Done(Box<Reply>),
}

/// What the model wrote, and what that means.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The answer as text. It can hold control characters.
    pub text: String,
    /// Its ids, with EOS if the model ended it.
    pub tokens: Vec<Token>,
    /// The actions, or why there are none.
    pub answer: Result<Answer, ParseFailure>,
    /// Passes that chose tokens. Without drafts there is one for each token.
    pub forward_passes: usize,
    /// Where the time went.
    pub timings: Timings,
    /// From the query head, whose text is that of a plan written about an earlier frame.
    pub plan_use: Option<PlanUse>,
}

/// How the query head came by the plan that it acted on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanUse {
    /// Frames since the one that the plan is about.
    pub age: usize,
    /// This is the first answer with it.
    pub is_new: bool,
    /// There was no other to act on, so the answer waited for it.
    pub waited: bool,
}

/// Seconds spent in each stage of one answer.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Timings {
    /// Resizing, both towers and the projector.
    pub towers_s: f64,
    /// The image and the prompt through the language model, with the first pass's draft.
    pub prefill_s: f64,
    /// Every later pass.
    pub decode_s: f64,
}

impl Timings {
    /// All stages together.
    pub fn total_s(&self) -> f64 {
        self.towers_s + self.prefill_s + self.decode_s
    }
}
