//! What the table needs to know of the arm.

use nalgebra::Isometry3;
use tendon_motion::arm::gripper::{CLOSED_OFFSET, OPEN_OFFSET};
use tendon_motion::arm::{Joints, poses};
use tendon_motion::kinematics;

use crate::TABLE_HEIGHT;

/// The arm as measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArmState {
    /// Joint angles.
    pub joints: Joints,
    /// As [`tendon_motion::arm::gripper`] measures it. Each pad moves as far as this does.
    pub finger_offset: f64,
    /// How far the arm stands above its usual place, which is on a plate on the table.
    pub base_height: f64,
}

impl ArmState {
    /// In its usual place, at Emma-X's start pose, with the fingers open.
    pub const START: Self =
        Self { joints: poses::START, finger_offset: OPEN_OFFSET, base_height: 0.0 };

    /// With its hand in the same place, but its base on the table itself, if it can reach.
    pub fn without_base_plate(&self) -> Self {
        let lowered = Self { base_height: TABLE_HEIGHT, ..*self };
        let joints =
            kinematics::inverse(&lowered.base().inv_mul(&self.base_from_tool()), &self.joints);
        joints.map_or(*self, |joints| Self { joints, ..lowered })
    }

    pub(crate) fn base(&self) -> Isometry3<f64> {
        Isometry3::translation(0.0, 0.0, self.base_height)
    }

    pub(crate) fn base_from_tool(&self) -> Isometry3<f64> {
        self.base() * kinematics::forward(&self.joints)
    }

    /// From the tool's centre line to each pad.
    pub(crate) fn half_gap(&self) -> f64 {
        self.finger_offset - CLOSED_OFFSET
    }
}
