//! Forward kinematics.

use nalgebra::{Isometry3, Quaternion, Translation3, UnitQuaternion, Vector3};

use crate::arm::{JOINTS, Joints, TOOL_LENGTH};

/// Each joint's frame, turned by its angle, in the base frame.
pub fn joint_frames(joints: &Joints) -> [Isometry3<f64>; 6] {
    let mut frame = Isometry3::identity();
    std::array::from_fn(|index| {
        let (sin, cos) = (joints[index] / 2.0).sin_cos();
        let turn = Quaternion::from_parts(cos, Vector3::ith(JOINTS[index].axis, sin));
        frame *=
            Isometry3::from_parts(JOINTS[index].origin.into(), UnitQuaternion::new_unchecked(turn));
        frame
    })
}

/// The tool's frame in the base frame. Its x axis points out of the fingers.
pub fn forward(joints: &Joints) -> Isometry3<f64> {
    joint_frames(joints)[5] * Translation3::new(TOOL_LENGTH, 0.0, 0.0)
}

/// The point between the fingertips.
pub fn tool_position(joints: &Joints) -> Vector3<f64> {
    forward(joints).translation.vector
}
