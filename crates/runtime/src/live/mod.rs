//! A page that shows a run as it happens. All that it holds of the arm is the means to stop it.

mod activity;
mod server;
mod status;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use image::RgbImage;
use tendon_motion::control::Report;
use tendon_record::recording::{Entry, NoteKind, Order, Picture, Prompt};
use tracing::{info, warn};

use crate::Operator;
use crate::camera::Camera;
use server::Server;
use status::{Shared, lock};

const NOTES_SHOWN: usize = 8;

/// A handle on the page. Its server holds the lock only to copy, so no call waits for a browser.
#[derive(Clone)]
pub struct LiveView {
    shared: Arc<Mutex<Shared>>,
    server: Arc<Server>,
}

impl LiveView {
    /// Serves the page, and logs its address, which holds its secret. Dropping the last handle
    /// tells open pages that the program has ended.
    pub fn serve(
        address: SocketAddr,
        operator: &dyn Operator,
        camera: &dyn Camera,
    ) -> anyhow::Result<Self> {
        let shared = Arc::new(Mutex::new(Shared {
            stop: operator.stop_handle().clone(),
            awaits_approval: operator.awaits_approval(),
            ..Shared::default()
        }));
        let view = Self { server: Server::start(address, shared.clone())?.into(), shared };
        view.follow(camera);
        info!("Live page: {}", view.server.url);
        if !address.ip().is_loopback() {
            warn!(
                "Warning: the page is not encrypted. Whoever learns its address can watch, and stop the arm."
            );
        }
        Ok(view)
    }

    /// Shows the camera between the frames that the policy sees.
    pub(crate) fn follow(&self, camera: &dyn Camera) {
        let mut shared = lock(&self.shared);
        shared.feed = camera.viewfinder();
        shared.status.has_feed = shared.feed.is_some();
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

    pub(crate) fn show_unfinished(&self, text: &str) {
        let status = &mut lock(&self.shared).status;
        if !status.is_blind {
            status.unfinished = Some(text.into());
        }
    }

    pub(crate) fn show_arm(&self, report: &Report) {
        let Shared { status, activity, .. } = &mut *lock(&self.shared);
        activity.follow(report);
        status.shows_prompt &= !(status.has_feed && activity.is_moving());
    }

    pub(crate) fn show(&self, entry: &Entry) {
        let Shared { status, frame, wrist_frame, activity, .. } = &mut *lock(&self.shared);
        match entry {
            Entry::Setup(setup) => {
                status.is_dry_run = setup.dry_run;
                let model = setup.model.as_ref().filter(|_| !status.is_blind);
                status.model = model.map(|model| model.description.clone()).unwrap_or_default();
                status.is_simulated = setup.scene.is_some();
                status.limits = setup.limits.clone();
            }
            Entry::Episode(episode) => status.begin(&episode.instruction),
            Entry::Frame(Picture::Pixels(pixels)) => {
                *frame = Some(pixels.clone());
                status.frames += 1;
                status.shows_prompt = false;
            }
            Entry::WristFrame(Picture::Pixels(pixels)) => {
                *wrist_frame = Some(pixels.clone());
                status.wrist_frames += 1;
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
