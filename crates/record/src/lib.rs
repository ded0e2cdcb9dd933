//! Keeps what happened in a run, and shows it.

#![forbid(unsafe_code)]

mod animation;
pub mod evaluation;
mod film;
pub mod page;
pub mod recording;
pub mod report;
mod slide;
pub mod text;

pub use animation::Animation;
pub use slide::Caption;
