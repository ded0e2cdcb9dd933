//! A page that shows a run as it happens. All that it holds of the arm is the means to stop it.

mod activity;
mod server;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use image::RgbImage;
use serde::Serialize;
use tendon_camera::Viewfinder;
use tendon_motion::control::Report;
use tendon_motion::realtime::StopHandle;
use tendon_record::recording::{
    Answer, Entry, Limits, Note, NoteKind, Order, Outcome, Picture, Prompt,
};

use activity::Activity;
use server::Server;

const NOTES_SHOWN: usize = 8;

/// What the page says.
#[derive(Clone, Default, Serialize)]
struct Status {
    is_simulated: bool,
    is_dry_run: bool,
    /// What the arm is doing, and the tone of those words.
    activity: (String, &'static str),
    /// Answers and the model's name would tell the operator which model is running.
    is_blind: bool,
    model: String,
    limits: Limits,
    instruction: String,
    prompt: Option<Prompt>,
    /// The picture on show is the one that the prompt's pixel is in.
    shows_prompt: bool,
    /// The answer so far, while the policy is thinking.
    unfinished: Option<String>,
    answer: Option<Box<Answer>>,
    outcome: Option<Outcome>,
    /// The measured Bridge state.
    state: Option<[f64; 7]>,
    celsius: u8,
    /// The cause of this episode's last stop.
    stop: Option<String>,
    notes: VecDeque<Note>,
    /// Counts frames that the policy saw.
    frames: u64,
    has_feed: bool,
    /// Counts ghost images. Zero while none is shown.
    ghost: u64,
}

#[derive(Default)]
struct Shared {
    status: Status,
    frame: Option<Arc<RgbImage>>,
    feed: Option<Viewfinder>,
    ghost: Option<Arc<RgbImage>>,
    ghosts: u64,
    stop: Option<StopHandle>,
    activity: Activity,
    awaits_approval: Arc<AtomicBool>,
}

impl Shared {
    fn status(&self) -> Status {
        let approval = self.awaits_approval.load(Relaxed).then_some("approval");
        let waits_for = approval.or(self.status.unfinished.as_ref().map(|_| "the model"));
        let activity = self.activity.describe(self.status.is_dry_run, waits_for);
        Status { activity, ..self.status.clone() }
    }
}

/// A handle on the page. Its server holds the lock only to copy, so no call waits for a browser.
#[derive(Clone)]
pub struct LiveView {
    shared: Arc<Mutex<Shared>>,
    server: Arc<Server>,
}

impl LiveView {
    /// Serves until the program ends. Dropping the last handle tells open pages that it has.
    pub fn serve(address: SocketAddr) -> anyhow::Result<Self> {
        let shared = Arc::<Mutex<Shared>>::default();
        Ok(Self { server: Server::start(address, shared.clone())?.into(), shared })
    }

    /// The page's address, which holds its secret.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Connects the stop button, and a flag that is set while the operator is being asked.
    pub fn connect(&self, stop: StopHandle, awaits_approval: Arc<AtomicBool>) {
        let mut shared = lock(&self.shared);
        shared.stop = Some(stop);
        shared.awaits_approval = awaits_approval;
    }

    /// Shows the camera between the frames that the policy sees.
    pub fn follow(&self, feed: Option<Viewfinder>) {
        let mut shared = lock(&self.shared);
        (shared.status.has_feed, shared.feed) = (feed.is_some(), feed);
    }

    /// Hides whatever would give the model away.
    pub fn blindfold(&self) {
        lock(&self.shared).status.is_blind = true;
    }

    /// Between trials: the next instruction, and the scene to match, over the camera's picture.
    pub fn prepare(&self, instruction: &str, ghost: Option<RgbImage>) {
        let mut shared = lock(&self.shared);
        shared.ghosts += 1;
        shared.status.begin(instruction);
        shared.status.ghost = if ghost.is_some() { shared.ghosts } else { 0 };
        shared.ghost = ghost.map(Arc::new);
    }

    pub(super) fn show_unfinished(&self, text: &str) {
        let status = &mut lock(&self.shared).status;
        if !status.is_blind {
            status.unfinished = Some(text.into());
        }
    }

    pub(super) fn show_arm(&self, report: &Report) {
        let Shared { status, activity, .. } = &mut *lock(&self.shared);
        activity.follow(report);
        status.shows_prompt &= !(status.has_feed && activity.is_moving());
    }

    pub(super) fn show(&self, entry: &Entry) {
        let Shared { status, frame, activity, .. } = &mut *lock(&self.shared);
        match entry {
            Entry::Setup(setup) => {
                status.is_dry_run = setup.dry_run;
                let model = setup.model.as_ref().filter(|_| !status.is_blind);
                status.model = model.map(|model| model.description.clone()).unwrap_or_default();
                (status.is_simulated, status.limits) =
                    (setup.scene.is_some(), setup.limits.clone());
            }
            Entry::Episode(episode) => status.begin(&episode.instruction),
            Entry::Frame(Picture::Pixels(pixels)) => {
                *frame = Some(pixels.clone());
                status.frames += 1;
                status.shows_prompt = false;
            }
            Entry::Prompt(prompt) => {
                status.prompt = Some(Prompt { text: String::new(), ..prompt.clone() });
                (status.unfinished, status.outcome) = (Some(String::new()), None);
                status.shows_prompt = true;
            }
            Entry::Answer(answer) => {
                status.unfinished = None;
                status.answer = Some(answer.clone()).filter(|_| !status.is_blind);
            }
            Entry::Outcome(outcome) => {
                (status.unfinished, status.outcome) = (None, Some(outcome.clone()));
            }
            Entry::Tick(tick) => {
                status.state = Some(tick.state);
                status.celsius = tick.celsius.into_iter().max().unwrap_or_default();
            }
            Entry::Command(command) if command.obeyed => {
                activity.is_parking |= matches!(command.order, Order::Recover { .. });
            }
            Entry::Note(note) if note.kind == NoteKind::Stop => {
                status.stop = Some(note.message.clone());
            }
            Entry::Note(note) if note.kind != NoteKind::Planner => {
                status.notes.push_front(note.clone());
                status.notes.truncate(NOTES_SHOWN);
            }
            _ => {}
        }
    }
}

impl Status {
    fn begin(&mut self, instruction: &str) {
        (self.instruction, self.ghost) = (instruction.into(), 0);
        (self.prompt, self.unfinished, self.answer, self.outcome) = (None, None, None, None);
        self.stop = None;
        self.notes.clear();
    }
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
