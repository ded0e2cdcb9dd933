//! Inference on this machine, in a child process of the same program.

mod client;
mod engine;
mod trace;
mod wire;
mod worker;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tendon_model::ModelFile;

pub use client::{LocalPolicy, Rehearsal};
pub use trace::Trace;
pub use worker::serve;

use crate::PolicyError;

/// The hidden subcommand that must call [`serve`].
pub const WORKER_COMMAND: &str = "policy-worker";

static DEMO_MODEL: &[u8] = include_bytes!("../../../../models/demo.gguf");

/// How to run a model here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalOptions {
    /// `None` is the demo model, which is part of the program.
    #[serde(skip)]
    pub model: Option<PathBuf>,
    /// `None` is every core, or one for a model so small that more would not help.
    pub threads: Option<usize>,
    /// Whether to decode with verified drafts.
    pub draft: bool,
    /// Whether to keep timers out of the choice of draft widths, so that a run repeats exactly.
    pub reproducible: bool,
}

impl Default for LocalOptions {
    fn default() -> Self {
        Self { model: None, threads: None, draft: true, reproducible: false }
    }
}

/// Opens a model file, or the demo model.
pub fn open_model(path: Option<&Path>) -> Result<ModelFile, PolicyError> {
    Ok(match path {
        Some(path) => ModelFile::open(path)?,
        None => ModelFile::from_bytes("the demo model", DEMO_MODEL)?,
    })
}

/// Whether a model has the demo model's sizes, and so comes from its trainer. Such a model was
/// trained on the simulated marker's pixel, and not on the fingertips'.
pub fn is_demo(card: &tendon_model::Card) -> bool {
    open_model(None)
        .is_ok_and(|demo| demo.card.towers == card.towers && demo.card.language == card.language)
}
