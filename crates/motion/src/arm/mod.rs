//! The WidowX 250 S: its joints and servos, and what they report.

mod attached;
pub mod gripper;
pub mod poses;
mod profile;
mod readings;

pub use attached::{Attached, Purpose};
pub use profile::*;
pub use readings::{Reading, Readings, SILENT_CYCLES};
