//! Converts a checkpoint in the hub's layout to one model file, a tensor at a time.

mod chat;
mod checkpoint;
mod config;
mod dino;
mod error;
mod files;
mod foreign;
mod heads;
mod hub;
mod layout;
mod metadata;
mod mix;
mod options;
mod smolvlm;
mod statistics;
mod write;

use std::path::PathBuf;

pub use chat::{convert_chat, fetch_chat, mmproj_beside};
pub use dino::{DINO_NAME, fetch_dino, read_dino};
pub use error::ConvertError;
pub use hub::https;
pub use options::{Conversion, Monitor};

use crate::{Card, PromptFormat};
use checkpoint::Checkpoint;
use config::Config;
use files::{CONFIG, PREPROCESSOR, TOKENIZER, file_name, names_in};
use hub::Hub;
use layout::Layout;

impl Conversion {
    /// Downloads the checkpoint if need be, checks it, and writes the model.
    pub fn run(&self, monitor: &Monitor) -> Result<Card, ConvertError> {
        self.check_destination()?;
        let (folder, config) = if self.source.is_dir() {
            self.read_folder()?
        } else {
            self.download(&Hub::named(&self.source)?, monitor)?
        };
        let checkpoint = Checkpoint::open(&folder)?;
        foreign::check_tensors(&self.source, &checkpoint)?;
        let mut layout = Layout::plan(&checkpoint, config)?;
        layout.own.extend(heads::plan(&folder, &mut layout.card)?);
        layout.calibrate(&self.importance);
        write::gguf(&metadata::policy(&layout), &self.out, monitor)?;
        Ok(layout.card)
    }

    /// Refuses an `out` that cannot be written, or that holds something other than a model.
    pub fn check_destination(&self) -> Result<(), ConvertError> {
        write::check_destination(&self.out)
    }

    fn read_folder(&self) -> Result<(PathBuf, Config), ConvertError> {
        let folder = &self.source;
        if self.revision.is_some() {
            let problem = "it is a folder, and --revision is for a hub name; leave that out";
            return Err(ConvertError::invalid(folder, problem));
        }
        foreign::check_files(folder, &names_in(folder))?;
        let name = file_name(&folder.canonicalize().unwrap_or_else(|_| folder.clone()));
        Ok((folder.clone(), Config::read(folder, name, self, None)?))
    }

    fn download(&self, hub: &Hub, monitor: &Monitor) -> Result<(PathBuf, Config), ConvertError> {
        let snapshot = hub.snapshot(self.revision.as_deref())?;
        foreign::check_files(&self.source, &snapshot.names)?;
        // A wrong option should show before 15 GB are fetched.
        snapshot.fetch(&[CONFIG, PREPROCESSOR, TOKENIZER], monitor)?;
        snapshot.fetch_if_there(statistics::STATISTICS, monitor)?;
        let name = hub.name.clone();
        let mut config = Config::read(&snapshot.folder, name, self, published_format(&hub.name))?;
        snapshot.fetch_weights(monitor)?;
        let heads = config.card.action_heads.keys().copied().map(heads::file_name);
        snapshot.fetch(&Vec::from_iter(heads), monitor)?;
        config.card.revision = Some(snapshot.commit);
        Ok((snapshot.folder, config))
    }
}

/// The format of the published models, which their names settle.
fn published_format(name: &str) -> Option<PromptFormat> {
    match name.to_lowercase().as_str() {
        "declare-lab/emma-x" => Some(PromptFormat::EmmaX),
        "openvla/openvla-7b" => Some(PromptFormat::OpenVla),
        name if name.starts_with("embodied-cot/ecot-openvla-7b-") => Some(PromptFormat::Ecot),
        _ => None,
    }
}
