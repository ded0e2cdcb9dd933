//! What the live page's server and the robot's thread share.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use image::RgbImage;
use serde::Serialize;
use tendon_camera::Viewfinder;
use tendon_driver::StopHandle;
use tendon_record::recording::{Answer, Limits, Note, Outcome, Prompt};
use tendon_types::ToolState;

use super::activity::Activity;

/// What the page says.
#[derive(Clone, Default, Serialize)]
pub struct Status {
    pub is_simulated: bool,
    pub is_dry_run: bool,
    /// What the arm is doing, and the tone of those words.
    pub activity: (String, &'static str),
    /// Answers and the model's name would tell the operator which model is running.
    pub is_blind: bool,
    pub model: String,
    pub limits: Limits,
    pub instruction: String,
    pub prompt: Option<Prompt>,
    /// The picture on show is the one that the prompt's pixel is in.
    pub shows_prompt: bool,
    /// The answer so far, while the policy is thinking.
    pub unfinished: Option<String>,
    pub answer: Option<Box<Answer>>,
    pub outcome: Option<Outcome>,
    /// The measured Bridge state.
    pub state: Option<ToolState>,
    pub celsius: u8,
    /// The cause of this episode's last stop.
    pub stop: Option<String>,
    pub notes: VecDeque<Note>,
    /// Counts frames that the policy saw.
    pub frames: u64,
    pub wrist_frames: u64,
    pub has_feed: bool,
    /// Counts ghost images. Zero while none is shown.
    pub ghost: u64,
}

#[derive(Default)]
pub struct Shared {
    pub status: Status,
    pub frame: Option<Arc<RgbImage>>,
    pub wrist_frame: Option<Arc<RgbImage>>,
    pub feed: Option<Viewfinder>,
    pub ghost: Option<Arc<RgbImage>>,
    pub ghosts: u64,
    pub stop: StopHandle,
    pub activity: Activity,
    pub awaits_approval: Arc<AtomicBool>,
}

impl Shared {
    pub fn status(&self) -> Status {
        let approval = self.awaits_approval.load(Relaxed).then_some("approval");
        let waits_for = approval.or(self.status.unfinished.as_ref().map(|_| "the model"));
        let activity = self.activity.describe(self.status.is_dry_run, waits_for);
        Status { activity, ..self.status.clone() }
    }
}

impl Status {
    pub fn begin(&mut self, instruction: &str) {
        (self.instruction, self.ghost) = (instruction.into(), 0);
        (self.prompt, self.unfinished, self.answer, self.outcome) = (None, None, None, None);
        self.stop = None;
        self.notes.clear();
    }
}

pub fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
