//! Inference on this machine, in a child process of the same program.

mod client;
mod engine;
mod self_check;
mod timing;
mod trace;
mod wire;
mod worker;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tendon_model::{DialectChoice, ModelFile};

pub use client::{LocalPolicy, Rehearsal};
pub use self_check::SelfCheck;
pub use trace::Trace;
pub use wire::Workings;
pub use worker::serve;

use crate::{PolicyError, shapes::Shapes};

/// The hidden subcommand that must call [`serve`].
pub const WORKER_COMMAND: &str = "policy-worker";

static DEMO_MODEL: &[u8] = include_bytes!("../../../../models/demo.gguf");

/// How to run a model here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalOptions {
    /// `None` is the demo model, which is part of the program.
    #[serde(skip)]
    pub model: Option<PathBuf>,
    /// Changes to what its card says.
    pub dialect: DialectChoice,
    /// `None` is as many as help.
    pub threads: Option<usize>,
    /// Whether a control loop runs on this machine meanwhile, in real time.
    pub beside_arm: bool,
    /// Whether to decode with verified drafts.
    pub draft: bool,
    /// Whether to keep timers and earlier episodes out of the drafts, so that a run repeats exactly.
    pub reproducible: bool,
    /// Another device's, to use in place of this one's.
    pub shapes: Option<Shapes>,
}

impl Default for LocalOptions {
    fn default() -> Self {
        let dialect = DialectChoice::default();
        Self {
            model: None,
            dialect,
            threads: None,
            beside_arm: false,
            draft: true,
            reproducible: false,
            shapes: None,
        }
    }
}

impl LocalOptions {
    /// The model's file, with its card as it would be run. No weights are loaded.
    pub fn open(&self) -> Result<ModelFile, PolicyError> {
        Ok(open_model(self.model.as_deref())?.with(self.dialect)?)
    }
}

/// Opens a model file, or the demo model.
pub fn open_model(path: Option<&Path>) -> Result<ModelFile, PolicyError> {
    Ok(match path {
        Some(path) => ModelFile::open(path)?,
        None => ModelFile::from_bytes("the demo model", DEMO_MODEL)?,
    })
}
