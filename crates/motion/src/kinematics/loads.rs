//! What gravity and inertia ask of each joint.

use nalgebra::{Point3, Vector3};

use super::joint_frames;
use crate::arm::{JOINTS, Joints, TOOL_LENGTH};

const GRAVITY: f64 = 9.81;

/// Loads at one pose. A paired joint's are the total for both servos.
#[derive(Clone, Copy, Debug, Default)]
pub struct Loads {
    /// The torque that holds the bare arm still, N·m.
    pub gravity: Joints,
    /// The further torque for each kilogram at the tool.
    pub gravity_per_kg: Joints,
    /// The bare arm's inertia about each axis, kg·m², taking links as point masses.
    pub inertia: Joints,
    /// The further inertia for each kilogram at the tool.
    pub inertia_per_kg: Joints,
}

/// The loads at `joints`.
pub fn loads(joints: &Joints) -> Loads {
    let frames = joint_frames(joints);
    let centres: [_; 6] =
        std::array::from_fn(|link| frames[link] * Point3::from(JOINTS[link].centre_of_mass));
    let tool = frames[5] * Point3::new(TOOL_LENGTH, 0.0, 0.0);
    let mut loads = Loads::default();
    for (joint, frame) in frames.iter().enumerate() {
        let axis = frame * Vector3::ith(JOINTS[joint].axis, 1.0);
        let velocity = |point: &Point3<f64>| axis.cross(&(point.coords - frame.translation.vector));
        for (link, centre) in JOINTS.iter().zip(&centres).skip(joint) {
            let velocity = velocity(centre);
            loads.gravity[joint] += link.mass * GRAVITY * velocity.z;
            loads.inertia[joint] += link.mass * velocity.norm_squared();
        }
        loads.gravity_per_kg[joint] = GRAVITY * velocity(&tool).z;
        loads.inertia_per_kg[joint] = velocity(&tool).norm_squared();
    }
    loads
}
