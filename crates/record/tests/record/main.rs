//! Recordings, tables and animations, through the crate's interface.

mod animation;
mod recording;
mod tables;
