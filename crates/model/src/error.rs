//! Why a model could not be opened or run.

/// A failure to open or run a model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ModelError {
    #[error("cannot read the model {name}: {cause}; check its path")]
    Unreadable { name: String, cause: std::io::Error },
    #[error("{name} is not a GGUF file; make a model with `tendon model convert`")]
    NotGguf { name: String },
    #[error(
        "{name} is a GGUF file, but not a Tendon model: it has no vision towers or action \
         statistics; make one with `tendon model convert`"
    )]
    Foreign { name: String },
    #[error(
        "{name} has format version {found}, and this Tendon reads up to {expected}; \
         upgrade Tendon, or convert the checkpoint again"
    )]
    Version { name: String, found: u32, expected: u32 },
    #[error(
        "{name} was changed on disk while it was in use; start the command again, and replace a \
         model with `mv`, not `cp`, to leave a running one alone"
    )]
    Changed { name: String },
    #[error("cannot run {name} that way: {problem}")]
    Dialect { name: String, problem: &'static str },
    #[error("{name} is cut off: {found} of {expected} bytes; copy or convert it again")]
    CutOff { name: String, found: u64, expected: u64 },
    #[error("{name} is cut off or damaged ({problem}); copy or convert it again")]
    Damaged { name: String, problem: String },
    #[error(
        "this is a CUDA build, but it finds no GPU ({0}); check the driver with nvidia-smi, \
         or build without the cuda feature"
    )]
    NoGpu(String),
    #[error(
        "this device cannot run the model's {0} operation; use a build without the cuda feature"
    )]
    Unsupported(String),
    #[error("{step} failed ({reason}); if memory is short, try a smaller level")]
    Backend { step: &'static str, reason: String },
    #[error("the model computed a NaN, so its weights are damaged; copy or convert it again")]
    NotFinite,
}

impl ModelError {
    /// A failure that ggml or llama.cpp has just explained in its log.
    pub(crate) fn backend(step: &'static str) -> Self {
        Self::Backend { step, reason: crate::ggml::log::take_errors() }
    }
}
