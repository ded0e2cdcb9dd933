//! What gravity and inertia ask of each joint.

use nalgebra::{Isometry3, Matrix6, Point3, Vector3};

use super::joint_frames;
use crate::arm::{JOINTS, Joints, TOOL_LENGTH};

const GRAVITY: f64 = 9.81;
const TOOL: [f64; 3] = [TOOL_LENGTH, 0.0, 0.0];

/// Loads at one pose. A paired joint's are the total for both servos.
#[derive(Clone, Copy, Debug, Default)]
pub struct Loads {
    /// The torque that holds the bare arm still, N·m.
    pub gravity: Joints,
    /// The further torque for each kilogram at the tool.
    pub gravity_per_kg: Joints,
    /// How far the tool is from each joint's axis.
    pub levers: Joints,
}

/// The loads at `joints`.
pub fn loads(joints: &Joints) -> Loads {
    let frames = joint_frames(joints);
    let mut loads = Loads::default();
    for (link, spec) in JOINTS.iter().enumerate() {
        let rise = velocities(&frames, link, spec.centre_of_mass).map(|velocity| velocity.z);
        for (torque, rise) in loads.gravity.iter_mut().zip(rise) {
            *torque += spec.mass * GRAVITY * rise;
        }
    }
    let tool = velocities(&frames, 5, TOOL);
    loads.gravity_per_kg = tool.map(|velocity| GRAVITY * velocity.z);
    loads.levers = tool.map(|velocity| velocity.norm());
    loads
}

/// The torque on each joint for each joint's acceleration, kg·m², taking links as point masses.
pub fn mass_matrix(joints: &Joints, mass_scale: f64, payload: f64) -> Matrix6<f64> {
    let frames = joint_frames(joints);
    let links = JOINTS.iter().enumerate();
    let masses = links.map(|(link, spec)| (link, spec.centre_of_mass, spec.mass * mass_scale));
    let inertia = |(link, centre, kg): (usize, [f64; 3], f64)| {
        let velocities = velocities(&frames, link, centre);
        Matrix6::from_fn(|row, column| kg * velocities[row].dot(&velocities[column]))
    };
    masses.chain([(5, TOOL, payload)]).map(inertia).sum()
}

/// How a point of `link` moves as each joint turns.
fn velocities(frames: &[Isometry3<f64>; 6], link: usize, point: [f64; 3]) -> [Vector3<f64>; 6] {
    let point = frames[link] * Point3::from(point);
    std::array::from_fn(|joint| {
        if joint > link {
            return Vector3::zeros();
        }
        let axis = frames[joint] * Vector3::ith(JOINTS[joint].axis, 1.0);
        axis.cross(&(point.coords - frames[joint].translation.vector))
    })
}
