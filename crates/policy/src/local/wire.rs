//! What the two processes say to each other: lines of JSON, and a frame's pixels after its line.

use serde::{Deserialize, Serialize};
use tendon_types::Action;

use crate::{LocalOptions, Question, Reply, Token, shapes::Shapes};

/// How an answer came about, for benchmarks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Workings {
    /// Of each pass.
    pub widths: Vec<usize>,
    /// How many passes needed no new graph.
    pub graphs_reused: usize,
    /// For a forced answer, the model's likeliest action token at each of the action's positions.
    pub own_action: Option<Action>,
}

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

/// A question, and any tokens that a benchmark forces through the decoder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Asked {
    pub question: Question,
    /// These replace the model's choices once they are made, and the workings hold the action that
    /// it would have chosen.
    pub forced: Option<Vec<Token>>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    BeginEpisode,
    Look { width: u32, height: u32 },
    Ask { number: u64, asked: Box<Asked> },
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Ready {
        description: String,
        shapes: Option<Shapes>,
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
        workings: Workings,
    },
    /// The child's last words.
    Failed(String),
}
