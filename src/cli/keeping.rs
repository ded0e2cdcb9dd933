//! Where a run is recorded and shown.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use signal_hook::consts::SIGXFSZ;
use tendon::runner::files;
use tendon::runner::journal::Journal;
use tendon::runner::live::LiveView;
use tendon::runner::rig::Rig;
use tendon_record::recording::{Recorder, Setup};
use tracing::{info, warn};

/// Any free port, on this machine only.
pub const USUAL_VIEW: &str = "127.0.0.1:0";

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct RecordArgs {
    /// Record to this new file [default: a new one in ~/.local/share/tendon/recordings]
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Record nothing
    #[arg(long, conflicts_with = "record")]
    no_record: bool,
}

impl RecordArgs {
    /// For a command that has slow work to do before [`Self::create`].
    pub fn check(&self) -> anyhow::Result<()> {
        Ok(self.record.iter().try_for_each(|path| Recorder::check(path))?)
    }

    /// A file that was asked for must be made. The usual one is no reason to refuse a run.
    pub fn create(&self) -> anyhow::Result<Recording> {
        match &self.record {
            Some(path) => self.check().and_then(|()| Recording::create(path)),
            None if self.no_record => Ok(Recording::default()),
            None => Ok(Recording::create_or_warn(&usual_path())),
        }
    }
}

fn usual_path() -> PathBuf {
    let now = std::time::SystemTime::now();
    let stamp = humantime::format_rfc3339_seconds(now).to_string().replace(':', "");
    let folder = files::user_folder("XDG_DATA_HOME", ".local/share").join("recordings");
    folder.join(format!("{stamp}-{}.mcap", std::process::id()))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Live page")]
pub struct ViewArgs {
    /// Serve a page with the camera, the reasoning and a stop button, and print its address
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, require_equals = true, default_missing_value = USUAL_VIEW)]
    pub view: Option<SocketAddr>,
}

/// Starts the live page, and says where it is.
pub fn serve(address: SocketAddr) -> anyhow::Result<LiveView> {
    let view = LiveView::serve(address)?;
    info!("Live page: {}", view.url());
    if !address.ip().is_loopback() {
        warn!(
            "Warning: the page is not encrypted. Whoever learns its address can watch, and stop the arm."
        );
    }
    Ok(view)
}

/// A recording's file, or none. Dropping it closes the file, or removes it if no run began.
#[derive(Default)]
pub struct Recording {
    path: Option<PathBuf>,
    unused: Option<Recorder>,
    journal: Journal,
}

impl Recording {
    fn create(path: &Path) -> anyhow::Result<Self> {
        // Past a limit on file size, a write should fail and not end the program in mid-move.
        static HANDLED: std::sync::Once = std::sync::Once::new();
        HANDLED.call_once(|| drop(signal_hook::flag::register(SIGXFSZ, Arc::default())));
        let unused = Some(Recorder::create(path)?);
        Ok(Self { path: Some(path.into()), unused, journal: Journal::default() })
    }

    pub fn create_or_warn(path: &Path) -> Self {
        Self::create(path).unwrap_or_else(|failure| {
            warn!("Warning: this run is not recorded: {failure}");
            Self::default()
        })
    }

    /// The journal that fills it.
    pub fn begin(&mut self, setup: Setup, rig: &Rig, view: Option<LiveView>) -> Journal {
        self.journal = Journal::open(setup, rig, self.unused.take(), view);
        self.journal.clone()
    }

    /// Closes it and says where it is.
    pub fn announce(mut self) -> Option<String> {
        self.close();
        let path = self.path.take().map(|path| path.display().to_string());
        path.inspect(|path| info!("Recorded in {path}. See it with `tendon report`."))
    }

    fn close(&mut self) {
        let Some((closed, path)) = self.journal.close().zip(self.path.as_ref()) else { return };
        if let Some(failure) = closed.failure {
            warn!("Warning: {} ends early: {failure}.", path.display());
        }
        if closed.dropped > 0 {
            warn!(
                "Warning: {} lacks {} of its entries, because the disk was too slow.",
                path.display(),
                closed.dropped
            );
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.close();
        if let Some((_, path)) = self.unused.take().zip(self.path.take()) {
            let _ = std::fs::remove_file(path);
        }
    }
}
