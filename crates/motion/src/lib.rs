//! Everything between an end-effector action and the servo goals of a WidowX 250 S. It is pure: it
//! has no clock and does no input or output.
//!
//! Imports point one way: `control → safety → kinematics → arm`. Units are SI, and poses are in
//! the base frame: x forward, y left, z up.

#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod arm;
pub mod control;
pub mod kinematics;
pub mod safety;

/// The control period.
pub const PERIOD: std::time::Duration = std::time::Duration::from_millis(10);
/// [`PERIOD`] in seconds.
pub const DT: f64 = PERIOD.as_secs_f64();
