//! Why a conversion stopped. None of these leaves a partial model.

use std::{
    io,
    path::{Path, PathBuf},
};

/// A failed conversion.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ConvertError {
    #[error("{0} is neither a folder nor a hub name such as declare-lab/Emma-X")]
    NoSource(PathBuf),
    #[error("{name} is neither a folder nor a hub name that can be fetched ({problem})")]
    NoSourceHere { name: String, problem: String },
    #[error("cannot read {path}: {cause}; the checkpoint is incomplete, so fetch that file again")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot use {path}: {problem}")]
    Invalid { path: PathBuf, problem: String },
    #[error(
        "Emma-X and OpenVLA checkpoints look the same but need different prompts; \
         say which this is with --prompt-format emma-x or --prompt-format openvla"
    )]
    NoPromptFormat,
    #[error("{path} has {has}; choose one with --unnorm-key: {}", keys.join(", "))]
    UnnormKey { path: PathBuf, has: String, keys: Vec<String> },
    #[error(
        "the checkpoint has no tensor {0}; only Emma-X, OpenVLA and SmolVLM checkpoints with \
         any adapters merged can be converted"
    )]
    MissingTensor(String),
    #[error(
        "tensor {name} has shape {found:?}, expected {expected:?}; \
         check that config.json belongs to these weights"
    )]
    Shape { name: String, found: Vec<usize>, expected: Vec<usize> },
    #[error(
        "tensor {name} has the value {value} in row {row}; the checkpoint is damaged or its \
         training diverged, so fetch or export it again"
    )]
    BadWeight { name: String, row: usize, value: f32 },
    #[error(
        "not enough disk space in {folder}: {} MB needed, {} MB free; \
         make room or use another disk",
        needed.div_ceil(1_000_000), free / 1_000_000
    )]
    Disk { folder: PathBuf, needed: u64, free: u64 },
    #[error(
        "not enough memory: {} MB needed, {} MB free; close other programs",
        needed.div_ceil(1_000_000), free / 1_000_000
    )]
    Memory { needed: u64, free: u64 },
    #[error("cannot write {path}: {cause}; check the folder, its permissions and its free space")]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot download {url}: {problem}")]
    Download { url: String, problem: String },
    #[error("cannot download {url}: {problem}")]
    Unreachable { url: String, problem: String },
    #[error(transparent)]
    Output(#[from] tendon_host::WriteError),
    #[error("interrupted; no model was written, and any download resumes when you run this again")]
    Interrupted,
}

impl ConvertError {
    pub(super) fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read { path: path.into(), cause }
    }

    pub(super) fn write(path: &Path, cause: impl Into<io::Error>) -> Self {
        Self::Write { path: path.into(), cause: cause.into() }
    }

    pub(super) fn invalid(path: &Path, problem: impl ToString) -> Self {
        Self::Invalid { path: path.into(), problem: problem.to_string() }
    }
}
