//! Keeps what happened in a run, and shows it.

mod animation;
pub mod evaluation;
pub mod files;
mod film;
pub mod page;
pub mod recording;
pub mod report;
mod slide;
pub mod text;

pub use animation::{Animation, SaveError};
pub use slide::Caption;
