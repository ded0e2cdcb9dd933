//! Converts a checkpoint in the hub's layout to one model file, a tensor at a time.

mod chat;
mod checkpoint;
mod config;
mod dino;
mod error;
mod foreign;
mod hub;
mod layout;
mod metadata;
mod mix;
mod smolvlm;
mod statistics;
mod write;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub use chat::{convert_chat, fetch_chat, mmproj_beside};
pub use dino::{DINO_NAME, fetch_dino, read_dino};
pub use error::ConvertError;
pub use hub::https;

use crate::{Card, DialectChoice, Level, PromptFormat};
use checkpoint::Checkpoint;
use config::{CONFIG, Config, PREPROCESSOR, TOKENIZER};
use hub::Hub;
use layout::Layout;

/// What to convert, and how.
#[derive(Clone, Debug)]
pub struct Conversion {
    /// A folder, or a hub name such as `declare-lab/Emma-X`.
    pub source: PathBuf,
    /// The hub's branch, tag or commit; by default `main`.
    pub revision: Option<String>,
    /// The file to write. One that exists is replaced only by a complete new one.
    pub out: PathBuf,
    /// The language model's level.
    pub quant: Level,
    /// The level of the towers and projector; by default Q8_0, or `quant` if that is finer.
    pub tower_quant: Option<Level>,
    /// Needed unless the checkpoint or its hub name says.
    pub prompt_format: Option<PromptFormat>,
    /// Needed where the model differs from the published one, unless the checkpoint says.
    pub dialect: DialectChoice,
    /// By default, whether the checkpoint is of a kind that is trained on random crops.
    pub center_crop: Option<bool>,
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
        let (folder, config) = if self.source.is_dir() {
            self.read_folder()?
        } else {
            self.download(&Hub::named(&self.source)?, monitor)?
        };
        let checkpoint = Checkpoint::open(&folder)?;
        foreign::check_tensors(&self.source, &checkpoint)?;
        let layout = Layout::plan(&checkpoint, config)?;
        write::gguf(&metadata::policy(&layout), &self.out, monitor)?;
        Ok(layout.card)
    }

    fn read_folder(&self) -> Result<(PathBuf, Config), ConvertError> {
        let folder = &self.source;
        if self.revision.is_some() {
            let problem = "it is a folder, and --revision is for a hub name; leave that out";
            return Err(ConvertError::invalid(folder, problem));
        }
        foreign::check_files(folder, &names_in(folder))?;
        Ok((folder.clone(), Config::read(folder, folder_name(folder), self, None)?))
    }

    fn download(&self, hub: &Hub, monitor: &Monitor) -> Result<(PathBuf, Config), ConvertError> {
        let snapshot = hub.snapshot(self.revision.as_deref())?;
        foreign::check_files(&self.source, &snapshot.names)?;
        // A wrong option should show before 15 GB are fetched.
        snapshot.fetch(&[CONFIG, PREPROCESSOR, TOKENIZER], monitor)?;
        snapshot.fetch_if_there(statistics::STATISTICS, monitor)?;
        let name = hub.name().into();
        let mut config = Config::read(&snapshot.folder, name, self, published_format(hub.name()))?;
        snapshot.fetch_weights(monitor)?;
        config.card.revision = Some(snapshot.commit);
        Ok((snapshot.folder, config))
    }
}

/// The format of the two published models, which their names settle.
fn published_format(name: &str) -> Option<PromptFormat> {
    match name.to_lowercase().as_str() {
        "declare-lab/emma-x" => Some(PromptFormat::EmmaX),
        "openvla/openvla-7b" => Some(PromptFormat::OpenVla),
        _ => None,
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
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
