//! The arguments that say where a run is recorded and shown.

use std::net::SocketAddr;
use std::path::PathBuf;

use tendon_record::recording::Recorder;
use tendon_runtime::arm_server::Recordings;
use tendon_runtime::journal::Recording;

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

    /// For a command that records one episode after another.
    pub fn series(&self) -> anyhow::Result<Recordings> {
        self.check()?;
        Ok(match self.no_record {
            true => Recordings::default(),
            false => Recordings::starting_with(self.record.clone()),
        })
    }

    /// A file that was asked for must be made. The usual one is no reason to refuse a run.
    pub fn create(&self) -> anyhow::Result<Recording> {
        match &self.record {
            Some(path) => self.check().and_then(|()| Recording::create(path)),
            None if self.no_record => Ok(Recording::default()),
            None => Ok(Recording::create_or_warn(&Recording::usual_path())),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Live page")]
pub struct ViewArgs {
    /// Serve a page with the camera, the reasoning and a stop button, and print its address
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, require_equals = true, default_missing_value = USUAL_VIEW)]
    pub view: Option<SocketAddr>,
}
