//! What a caller tells a conversion, before it starts and while it runs.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::ConvertError;
use crate::{DialectChoice, Importance, Level, PromptFormat};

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
    /// Empty unless the model has been run on the user's frames.
    pub importance: Importance,
}

/// Follows a conversion and can stop it.
pub struct Monitor<'a> {
    /// Told the current activity, the bytes done and the bytes in all.
    pub progress: &'a dyn Fn(&str, u64, u64),
    /// Set it to stop.
    pub interrupted: &'a AtomicBool,
}

impl Monitor<'_> {
    /// Fails once it has been told to stop.
    pub fn check(&self) -> Result<(), ConvertError> {
        match self.interrupted.load(Relaxed) {
            true => Err(ConvertError::Interrupted),
            false => Ok(()),
        }
    }
}
