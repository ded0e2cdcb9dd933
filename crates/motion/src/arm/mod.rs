//! The WidowX 250 S: its joints and servos, and how to take them over.

pub mod gripper;
pub mod poses;
mod profile;

pub use profile::*;
