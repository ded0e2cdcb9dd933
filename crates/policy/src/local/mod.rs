//! Inference on this machine, in a child process of the same program.

mod client;
mod device;
mod engine;
mod probe;
mod query;
mod self_check;
mod timing;
mod trace;
mod wire;
mod worker;
mod writer;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tendon_model::{DialectChoice, Head, ModelFile};

pub use client::LocalPolicy;
pub use probe::{Features, Probe};
pub use self_check::SelfCheck;
pub use trace::Trace;
pub(crate) use wire::Workings;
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
    /// Where its actions come from.
    pub head: Head,
    /// Whether a head's next chunk is asked for while the last one runs.
    pub prefetch: bool,
    /// For a simulated clock: the query head takes up each plan exactly this many frames after the
    /// one that it is about. With `None` it does so as soon as the plan is written.
    pub plan_frames: Option<usize>,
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
        Self {
            model: None,
            dialect: DialectChoice::default(),
            head: Head::Tokens,
            prefetch: true,
            plan_frames: None,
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
        let file = open_model(self.model.as_deref())?.with(self.dialect)?;
        if self.head != Head::Tokens {
            file.head(self.head)?;
        }
        Ok(file)
    }

    /// Tells `file`, run this way, from any other model and from its other heads.
    pub fn fingerprint(&self, file: &ModelFile) -> String {
        match self.head {
            Head::Tokens => file.fingerprint().into(),
            head => format!("{}+{head}", file.fingerprint()),
        }
    }
}

/// Opens a model file, or the demo model.
pub fn open_model(path: Option<&Path>) -> Result<ModelFile, PolicyError> {
    Ok(match path {
        Some(path) => ModelFile::open(path)?,
        None => ModelFile::from_bytes("the demo model", DEMO_MODEL)?,
    })
}
