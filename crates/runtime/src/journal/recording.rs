//! A recording's file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use signal_hook::consts::SIGXFSZ;
use tendon_record::recording::{Entry, Recorder};
use tracing::warn;

/// The default keeps nothing. Dropping it closes the file, or removes it if no run began.
#[derive(Default)]
pub struct Recording {
    file: Option<(Recorder, PathBuf)>,
    is_used: bool,
    has_warned: bool,
}

impl Recording {
    /// A new file.
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        // Past a limit on file size, a write should fail and not end the program in mid-move.
        static HANDLED: std::sync::Once = std::sync::Once::new();
        HANDLED.call_once(|| drop(signal_hook::flag::register(SIGXFSZ, Arc::default())));
        let file = Some((Recorder::create(path)?, path.into()));
        Ok(Self { file, is_used: false, has_warned: false })
    }

    /// For a file that nobody asked for, which is no reason to refuse a run.
    pub fn create_or_warn(path: &Path) -> Self {
        Self::create(path).unwrap_or_else(|failure| {
            warn!("Warning: this run is not recorded: {failure}");
            Self::default()
        })
    }

    /// A new name in the user's data folder.
    pub fn usual_path() -> PathBuf {
        let stamp =
            humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
        tendon_host::data_folder().join(format!("recordings/{stamp}-{}.mcap", std::process::id()))
    }

    /// The newest recording in that folder.
    pub fn latest() -> anyhow::Result<PathBuf> {
        let folder = tendon_host::data_folder().join("recordings");
        let files = tendon_host::files_in(&folder, &["mcap"]).unwrap_or_default();
        let written = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
        files.into_iter().max_by_key(written).with_context(|| {
            format!(
                "{} holds no recording yet; make one with `tendon run`, or name a file",
                folder.display()
            )
        })
    }

    pub(super) fn is_open(&self) -> bool {
        self.file.is_some()
    }

    pub(super) fn add(&mut self, time: Duration, entry: Entry) {
        let Some((recorder, _)) = &mut self.file else { return };
        self.is_used = true;
        recorder.record(time, entry);
        if let Some(failure) = recorder.failure()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn!("Warning: recording has ended ({failure}). The run goes on.");
        }
    }

    /// Waits for the disk, so that a virtual clock does not outrun it.
    pub(super) fn catch_up(&mut self) {
        self.file.iter_mut().for_each(|(recorder, _)| recorder.catch_up());
    }

    /// Waits for a working disk to take the rest. Returns the file's path.
    pub(crate) fn close(&mut self) -> Option<String> {
        let (recorder, path) = self.file.take()?;
        let closed = recorder.close();
        if !self.is_used {
            let _ = std::fs::remove_file(path);
            return None;
        }
        let path = path.display().to_string();
        if let Some(failure) = closed.failure {
            warn!("Warning: {path} ends early: {failure}.");
        }
        if closed.dropped > 0 {
            warn!(
                "Warning: {path} lacks {} of its entries, because the disk was too slow.",
                closed.dropped
            );
        }
        Some(path)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.close();
    }
}
