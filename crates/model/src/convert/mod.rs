//! Converts a checkpoint in the hub's layout to one model file, a tensor at a time.

mod chat;
mod checkpoint;
mod config;
mod dino;
mod error;
mod hub;
mod layout;
mod mix;
mod smolvlm;
mod write;

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub use chat::{convert_chat, fetch_chat, mmproj_beside};
pub use dino::{DINO_NAME, fetch_dino, read_dino};
pub use error::ConvertError;
pub use hub::https;

use crate::{Card, Level, PromptFormat};
use checkpoint::Checkpoint;
use config::Config;
use hub::Hub;
use layout::Layout;

/// What to convert, and how.
#[derive(Clone, Debug)]
pub struct Conversion {
    /// A folder, or a hub name such as `declare-lab/Emma-X`.
    pub source: PathBuf,
    /// The file to write. One that exists is replaced only by a complete new one.
    pub out: PathBuf,
    /// The language model's level.
    pub quant: Level,
    /// The level of the towers and projector; by default Q8_0, or `quant` if that is finer.
    pub tower_quant: Option<Level>,
    /// Needed unless the checkpoint or its hub name says.
    pub prompt_format: Option<PromptFormat>,
    /// Needed when the checkpoint has statistics for several data sets.
    pub unnorm_key: Option<String>,
}

/// Follows a conversion and can stop it.
pub struct Monitor<'a> {
    /// Told the current activity, the bytes done and the bytes in all.
    pub progress: &'a dyn Fn(&str, u64, u64),
    /// Set it to stop.
    pub interrupted: &'a AtomicBool,
}

impl Monitor<'_> {
    fn check(&self) -> Result<(), ConvertError> {
        match self.interrupted.load(Relaxed) {
            true => Err(ConvertError::Interrupted),
            false => Ok(()),
        }
    }
}

impl Conversion {
    /// Downloads the checkpoint if need be, checks it, and writes the model.
    pub fn run(&self, monitor: &Monitor) -> Result<Card, ConvertError> {
        write::check_destination(&self.out)?;
        let hub = match self.source.is_dir() {
            true => None,
            false => Some(Hub::named(&self.source)?),
        };
        let folder = hub.as_ref().map_or(self.source.as_path(), Hub::folder);
        // A wrong option should show before 15 GB are fetched.
        if let Some(hub) = &hub {
            hub.fetch_descriptions(monitor)?;
        }
        let name = hub.as_ref().map_or_else(|| folder_name(folder), |hub| hub.name().into());
        let known_format = hub.as_ref().and_then(Hub::prompt_format);
        let config = Config::read(folder, name, self, known_format)?;
        if let Some(hub) = &hub {
            hub.fetch_weights(monitor)?;
        }
        let checkpoint = Checkpoint::open(folder)?;
        let layout = Layout::plan(&checkpoint, config)?;
        write::model(&layout, &self.out, monitor)?;
        Ok(layout.card)
    }
}

fn folder_name(folder: &Path) -> String {
    let absolute = folder.canonicalize().unwrap_or_else(|_| folder.into());
    absolute.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Refuses to start what the disk under `folder` has no room for.
fn check_disk(folder: &Path, needed: u64) -> Result<(), ConvertError> {
    let disk = rustix::fs::statvfs(folder).map_err(|cause| ConvertError::write(folder, cause))?;
    match disk.f_bavail * disk.f_frsize {
        free if free < needed => Err(ConvertError::Disk { folder: folder.into(), needed, free }),
        _ => Ok(()),
    }
}
