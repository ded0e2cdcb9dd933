//! The model file, its conversion from the hub's layout, and inference on ggml and llama.cpp.
//!
//! ggml aborts the process on a failed assertion, so a program that holds an arm uses [`Vision`]
//! and [`LanguageModel`] only in a child process.

#![forbid(unsafe_code)]

mod card;
mod dialect;
mod head;
mod level;
mod vocabulary;

pub use card::{ActionStatistics, Card, HeadShape, LanguageShape, TowerShape};
pub use dialect::{AnswerLayout, Dialect, DialectChoice, GripperPoint, PromptFormat, Section};
pub use head::{CHUNK_LENGTH, Head, OLDEST_PLAN};
pub use level::Level;
pub use vocabulary::{ACTION_BINS, BOS, EOS, Token, Vocabulary};

#[cfg(feature = "llama")]
pub mod chat;
#[cfg(feature = "llama")]
pub mod child;
#[cfg(feature = "llama")]
pub mod convert;
#[cfg(feature = "llama")]
pub mod dino;
#[cfg(feature = "llama")]
mod error;
#[cfg(feature = "llama")]
mod file;
#[cfg(feature = "llama")]
mod head_graph;
#[cfg(feature = "llama")]
mod identity;
#[cfg(feature = "llama")]
mod language;
#[cfg(feature = "llama")]
pub mod memory;
#[cfg(feature = "llama")]
mod resize;
#[cfg(feature = "llama")]
mod transformer;
#[cfg(feature = "llama")]
mod vision;

#[cfg(feature = "llama")]
pub use {
    error::ModelError,
    file::{ModelFile, TensorGroup},
    head_graph::{FlowHead, QueryHead, plan_rows},
    language::{LanguageModel, Tuning},
    resize::{model_input, resize_like_pillow, resize_to},
    tendon_ggml::{Device, Heartbeat, Importance, Processor},
    vision::Vision,
};
