//! Why ggml or llama.cpp did not do as asked.

use crate::log;

/// A failure of the device, a graph or a language model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "this is a CUDA build, but it finds no GPU ({0}); check the driver with nvidia-smi, \
         or build without the cuda feature"
    )]
    NoGpu(String),
    #[error(
        "this device cannot run the model's {0} operation; use a build without the cuda feature"
    )]
    Unsupported(String),
    #[error("it has no tensor {0}")]
    NoTensor(String),
    #[error("{step} failed ({reason})")]
    Failed { step: &'static str, reason: String },
}

impl Error {
    /// A failure that ggml or llama.cpp has just explained in its log.
    pub(crate) fn logged(step: &'static str) -> Self {
        Self::Failed { step, reason: log::take_errors() }
    }
}
