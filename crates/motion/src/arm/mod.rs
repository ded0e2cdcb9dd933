//! The WidowX 250 S: its joints and servos, and how to take them over.

mod attach;
mod attach_error;
pub mod gripper;
pub mod poses;
mod preflight;
mod profile;
mod sensors;

pub use attach::{Attached, MAX_SAG, Purpose, attach, could_fall, release};
pub use attach_error::{AttachError, BUSY_HOST_REMEDY, Mismatch, describe_missing};
pub use preflight::{Diagnosis, RoundTrips, diagnose, persist};
pub use profile::*;
pub use sensors::{READ_BUDGET, Reading, Readings, SILENT_CYCLES, Sensors};
