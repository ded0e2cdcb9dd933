//! A page that shows a run as it happens. All that it holds of the arm is the means to stop it.

mod server;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use image::RgbImage;
use serde::Serialize;
use tendon_camera::Viewfinder;
use tendon_motion::realtime::StopHandle;
use tendon_record::recording::{Answer, Entry, Limits, Note, NoteKind, Picture, Prompt};

const NOTES_SHOWN: usize = 8;

/// What the page says.
#[derive(Clone, Default, Serialize)]
struct Status {
    is_simulated: bool,
    /// Answers and the model's name would tell the operator which model is running.
    is_blind: bool,
    model: String,
    limits: Limits,
    instruction: String,
    prompt: Option<Prompt>,
    /// The answer so far, while the policy is thinking.
    unfinished: Option<String>,
    answer: Option<Box<Answer>>,
    outcome: Option<String>,
    /// The measured Bridge state.
    state: Option<[f64; 7]>,
    celsius: u8,
    /// The name of the latched cause.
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
}

/// A handle on the page. Its server holds the lock only to copy, so no call waits for a browser.
#[derive(Clone)]
pub struct LiveView {
    shared: Arc<Mutex<Shared>>,
    url: Arc<str>,
}

impl LiveView {
    /// Serves until the program ends.
    pub fn serve(address: SocketAddr) -> anyhow::Result<Self> {
        let shared = Arc::<Mutex<Shared>>::default();
        Ok(Self { url: server::start(address, shared.clone())?.into(), shared })
    }

    /// The page's address, which holds its secret.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Connects the stop button.
    pub fn connect(&self, stop: StopHandle) {
        lock(&self.shared).stop = Some(stop);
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

    pub(super) fn show(&self, entry: &Entry) {
        let Shared { status, frame, .. } = &mut *lock(&self.shared);
        match entry {
            Entry::Setup(setup) => {
                let model = setup.model.as_ref().filter(|_| !status.is_blind);
                status.model = model.map(|model| model.description.clone()).unwrap_or_default();
                (status.is_simulated, status.limits) =
                    (setup.scene.is_some(), setup.limits.clone());
            }
            Entry::Episode(episode) => status.begin(&episode.instruction),
            Entry::Frame(Picture::Pixels(pixels)) => {
                *frame = Some(pixels.clone());
                status.frames += 1;
            }
            Entry::Prompt(prompt) => {
                status.prompt = Some(Prompt { text: String::new(), ..prompt.clone() });
                (status.unfinished, status.outcome) = (Some(String::new()), None);
            }
            Entry::Answer(answer) => {
                status.unfinished = None;
                status.answer = Some(answer.clone()).filter(|_| !status.is_blind);
            }
            Entry::Outcome(outcome) => {
                (status.unfinished, status.outcome) = (None, Some(outcome.words.clone()));
            }
            Entry::Tick(tick) => {
                status.state = Some(tick.state);
                status.celsius = tick.celsius.into_iter().max().unwrap_or_default();
                status.stop.take_if(|_| !tick.stopped);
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
        self.notes.clear();
    }
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
