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
    #[error("{name} has no {head} head; leave out --head, or add one with the trainer's --head")]
    NoHead { name: String, head: crate::Head },
    #[error("{name} is cut off: {found} of {expected} bytes; copy or convert it again")]
    CutOff { name: String, found: u64, expected: u64 },
    #[error("{name} is cut off or damaged ({problem}); copy or convert it again")]
    Damaged { name: String, problem: String },
    #[error(transparent)]
    Device(tendon_ggml::Error),
    #[error("{0}; {remedy}", remedy = crate::memory::remedy("/".as_ref()))]
    Backend(tendon_ggml::Error),
    #[error("the model computed a NaN, so its weights are damaged; copy or convert it again")]
    NotFinite,
}

impl From<tendon_ggml::Error> for ModelError {
    fn from(error: tendon_ggml::Error) -> Self {
        match error {
            tendon_ggml::Error::Failed { .. } => Self::Backend(error),
            _ => Self::Device(error),
        }
    }
}
