//! Both sides of every limit. Expected values are worked out here, not taken from the code.

mod actions;
mod cause;
mod contact;
mod envelope;
mod gate;
mod monitors;
mod motion;
mod torque;
mod watch;

use crate::arm::{Joints, poses};
use crate::kinematics::{ToolPose, inverse};

/// Fingers down at a point.
fn down_at(x: f64, y: f64, z: f64) -> Joints {
    inverse(&ToolPose::from_array([x, y, z, 0.0, 0.0, 0.0]).isometry(), &poses::START).unwrap()
}

/// `value` for one joint, and zero for the rest.
fn only(joint: usize, value: f64) -> Joints {
    std::array::from_fn(|index| if index == joint { value } else { 0.0 })
}
