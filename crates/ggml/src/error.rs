//! Why ggml or llama.cpp did not do as asked.

use crate::log;

/// A failure of the device, a graph or a language model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("no GPU was found ({0}); check the driver with nvidia-smi, or set TENDON_DEVICE=cpu")]
    NoGpu(String),
    #[error("this build cannot use a GPU; unset TENDON_DEVICE, or build with `make FEATURES=cuda`")]
    NoCuda,
    #[error("TENDON_DEVICE is {0:?}; set it to cpu or gpu, or unset it")]
    UnknownDevice(String),
    #[error("this build has no stand-in for a GPU; build it with `make`, in Tendon's own folder")]
    NoStandIn,
    #[error("this device cannot run the model's {0} operation; set TENDON_DEVICE=cpu")]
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
