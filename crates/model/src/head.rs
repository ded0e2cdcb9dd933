//! What turns a model's work into actions: its own tokens, or a small head on its features.

use serde::{Deserialize, Serialize};

/// The actions that a head gives for one frame.
pub const CHUNK_LENGTH: usize = 8;
/// The `query` head is trained on plans up to this many frames old, and is never given an older one.
pub const OLDEST_PLAN: usize = 16;

/// Where actions come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Head {
    /// The language model writes them, after its reasoning.
    #[default]
    Tokens,
    /// After CometVLA: flow matching, from the states of learned tokens that follow the prompt.
    Flow,
    /// After EmbodiedGPT: queries that read each frame, and a plan that is written meanwhile.
    Query,
}

impl Head {
    /// The time from a frame to its actions, as a share of a written answer's. It is an estimate for
    /// a 7B model on an AGX Orin, where that answer takes about a second.
    pub fn share_of_time(self) -> f64 {
        match self {
            Self::Tokens => 1.0,
            Self::Flow => 0.45,
            Self::Query => 0.06,
        }
    }
}
