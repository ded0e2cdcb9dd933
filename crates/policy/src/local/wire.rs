//! What the two processes say to each other: lines of JSON, and a frame's pixels after its line.

use serde::{Deserialize, Serialize};
use tendon_types::Action;

use crate::{LocalOptions, Question, Reply, Token, widths::PassCosts};

/// The first message to the child.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub options: LocalOptions,
    /// The model's path as bytes, since it need not be UTF-8.
    pub model: Option<std::ffi::OsString>,
    /// Of the file that the parent opened at that path.
    pub fingerprint: String,
    /// Whether to run as the baseline, with llama.cpp's defaults.
    pub stock: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    BeginEpisode,
    Look { width: u32, height: u32 },
    Ask { number: u64, question: Question, forced: Option<Vec<Token>> },
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Ready {
        description: String,
        costs: Option<PassCosts>,
    },
    Working,
    /// An answer so far.
    Writing {
        number: u64,
        tokens: Vec<Token>,
    },
    Done {
        number: u64,
        reply: Box<Reply>,
        own_action: Option<Action>,
    },
    /// The child's last words.
    Failed(String),
}
