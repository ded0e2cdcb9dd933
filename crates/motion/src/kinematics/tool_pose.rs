//! Bridge's way to state a pose, and the step from an action to the next one.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Isometry3, UnitQuaternion, Vector3};
use tendon_types::{Action, ToolState, wrap_angle};

use super::forward;
use crate::arm::Joints;

/// Bridge's controller clips each axis of an action to these.
const BRIDGE_CLIP: (f64, f64) = (0.05, 0.25);

/// How an action's angles turn the tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RotationRule {
    /// Add them to the Euler angles, which is what Emma-X's training labels mean.
    #[default]
    Add,
    /// Bridge's controller: clip the action, then turn about base axes through the measured tool.
    Compose,
}

/// The tool's pose as in a Bridge state. Zero angles point the fingers straight down.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ToolPose {
    /// The point between the fingertips.
    pub position: Vector3<f64>,
    /// Roll, pitch and yaw, about the base's x, then y, then z.
    pub angles: [f64; 3],
}

fn fingers_down() -> UnitQuaternion<f64> {
    UnitQuaternion::from_axis_angle(&Vector3::y_axis(), FRAC_PI_2)
}

fn turn([roll, pitch, yaw]: [f64; 3]) -> UnitQuaternion<f64> {
    UnitQuaternion::from_euler_angles(roll, pitch, yaw)
}

impl From<ToolState> for ToolPose {
    fn from(ToolState([pose @ .., _]): ToolState) -> Self {
        Self::from_array(pose)
    }
}

impl ToolPose {
    /// From x, y, z, roll, pitch and yaw.
    pub fn from_array([x, y, z, roll, pitch, yaw]: [f64; 6]) -> Self {
        Self { position: Vector3::new(x, y, z), angles: [roll, pitch, yaw] }
    }

    /// From the tool's frame in the base frame.
    pub fn from_isometry(base_from_tool: &Isometry3<f64>) -> Self {
        let angles = (base_from_tool.rotation * fingers_down().inverse()).euler_angles();
        Self { position: base_from_tool.translation.vector, angles: angles.into() }
    }

    /// Where these joints put it.
    pub fn from_joints(joints: &Joints) -> Self {
        Self::from_isometry(&forward(joints))
    }

    /// The tool's frame in the base frame.
    pub fn isometry(&self) -> Isometry3<f64> {
        Isometry3::from_parts(self.position.into(), turn(self.angles) * fingers_down())
    }

    /// A Bridge state: the pose, then the gripper's opening.
    pub fn state(&self, opening: f64) -> ToolState {
        let [roll, pitch, yaw] = self.angles;
        ToolState([self.position.x, self.position.y, self.position.z, roll, pitch, yaw, opening])
    }

    /// The target after this one, before any limit. `measured` is where the tool really is.
    pub fn step(&self, action: &Action, rule: RotationRule, measured: &Vector3<f64>) -> Self {
        let [dx, dy, dz, droll, dpitch, dyaw, _] = action.0;
        let (shift, angles) = (Vector3::new(dx, dy, dz), [droll, dpitch, dyaw]);
        match rule {
            RotationRule::Add => Self {
                position: self.position + shift,
                angles: std::array::from_fn(|axis| wrap_angle(self.angles[axis] + angles[axis])),
            },
            RotationRule::Compose => {
                let (metres, radians) = BRIDGE_CLIP;
                let rotation = turn(angles.map(|angle| angle.clamp(-radians, radians)));
                Self {
                    position: measured
                        + shift.map(|axis| axis.clamp(-metres, metres))
                        + rotation * (self.position - measured),
                    angles: (rotation * turn(self.angles)).euler_angles().into(),
                }
            }
        }
    }
}
