//! Everything between an end-effector action and the servos of a WidowX 250 S.
//!
//! Imports point one way: `realtime → control → safety → kinematics → arm`. Units are SI, and
//! poses are in the base frame: x forward, y left, z up.

pub mod arm;
pub mod control;
pub mod kinematics;
pub mod realtime;
pub mod safety;

/// The control period.
pub const PERIOD: std::time::Duration = std::time::Duration::from_millis(10);
/// [`PERIOD`] in seconds.
pub const DT: f64 = PERIOD.as_secs_f64();
