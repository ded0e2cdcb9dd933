//! Turns a frame and an instruction into actions: prompt, decoding, strict parsing.

#![forbid(unsafe_code)]

pub mod actions;
mod answer;
pub mod decode;
pub mod draft;
mod interface;
pub mod movement;
pub mod prompt;
pub mod recorded;
pub mod rehearsal;
pub mod shapes;

#[cfg(feature = "local")]
pub mod bench;
#[cfg(feature = "local")]
pub mod local;

pub use answer::{Answer, ParseFailure, Parser, Plan, WrongLayout};
pub use interface::{
    ArmState, Cadence, LONGEST_SILENCE, PixelNeeds, Policy, PolicyError, PolicyInfo, Progress,
    Question, RemoteFault, Reply, Timings,
};
#[cfg(feature = "local")]
pub use local::{LocalOptions, LocalPolicy};
pub use movement::Movement;
pub use tendon_model::Token;
