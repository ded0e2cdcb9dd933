//! Why a policy fails.

/// Why a policy could not start or go on. A broken answer is a `ParseFailure` instead.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum PolicyError {
    #[error(
        "the instruction is empty; say what the arm should do, such as \"pick up the red block\""
    )]
    EmptyInstruction,
    #[error("the instruction is too long: {found} {unit}, and the limit is {limit}; shorten it")]
    LongInstruction { found: usize, limit: usize, unit: &'static str },
    #[error("{0}")]
    Steer(&'static str),
    #[error("the frame is {width}×{height}; each side must be 1 to {limit} pixels")]
    FrameSize { width: u32, height: u32, limit: u32 },
    #[error("the policy was asked before it had a frame")]
    NoFrame,
    /// The model could not be loaded or run.
    #[error("{0}")]
    Model(String),
    #[error("the policy's process ended: {reason}")]
    Crashed { reason: String },
    #[error("{message}")]
    Remote { fault: RemoteFault, message: String },
}

/// The ways in which a policy on a server fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RemoteFault {
    /// It cannot be reached, or the connection broke.
    Disconnected,
    /// No whole answer came in time.
    Silent,
    /// It replied with an error, or one end does not trust the other.
    Declined,
    /// The reply cannot be read, or its actions have the wrong shape.
    Malformed,
    /// The reply is over the limit of size.
    Oversized,
    /// A step is a vector of -100, or the server says that its model's answer is broken.
    BrokenAnswer,
    /// A number is not finite, or the server says that a step is absurd.
    Absurd,
}

#[cfg(feature = "local")]
impl From<tendon_model::ModelError> for PolicyError {
    fn from(error: tendon_model::ModelError) -> Self {
        Self::Model(error.to_string())
    }
}
