//! Turns a frame and an instruction into actions: prompt, decoding, strict parsing.

#![forbid(unsafe_code)]

pub mod actions;
mod answer;
pub mod decode;
pub mod draft;
mod ecot;
mod error;
mod interface;
pub mod movement;
pub mod prompt;
pub mod recorded;
pub mod rehearsal;
pub mod shapes;
mod steer;

#[cfg(feature = "local")]
pub mod bench;
#[cfg(feature = "local")]
pub mod local;

pub use answer::{Answer, ParseFailure, Parser, Plan, WrongLayout};
pub use error::{PolicyError, RemoteFault};
pub use interface::{
    ArmState, Cadence, LONGEST_SILENCE, PixelNeeds, PlanUse, Policy, PolicyInfo, Progress,
    Question, Reply, Timings,
};
#[cfg(feature = "local")]
pub use local::{LocalOptions, LocalPolicy};
pub use movement::Movement;
pub use steer::Steer;
pub use tendon_model::{Head, Token};
