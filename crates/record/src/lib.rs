//! Keeps what happened in a run: an animated picture with the policy's reasoning beside it.

mod animation;
mod film;
mod slide;

pub use animation::{Animation, SaveError};
pub use slide::Caption;
