//! The limits that a rig sets, and their defaults. None was measured on an arm.

use super::Envelope;
use crate::arm::{JOINTS, Joint, Joints, RATED_PAYLOAD, SERVO_COUNT};
use crate::kinematics::Friction;

/// Everything that the gate and the monitors enforce.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// Where the arm may be.
    pub envelope: Envelope,
    /// Each joint's lowest and highest angle.
    pub joint_range: [(f64, f64); 6],
    /// m/s.
    pub tool_speed: f64,
    /// rad/s.
    pub joint_speed: f64,
    /// rad/s².
    pub joint_acceleration: f64,
    /// rad/s³.
    pub joint_jerk: f64,
    /// The heaviest thing that the gripper carries, kg.
    pub payload: f64,
    /// The hand may press this hard, N. It scales the torque allowances too.
    pub contact_force: f64,
    /// Torque beyond gravity, payload, friction and inertia that is not yet a collision, N·m.
    pub torque_allowance: Joints,
    /// The arm's masses, as a share of the maker's figures.
    pub mass_scale: f64,
    /// The gears' friction, once it has been measured.
    pub friction: Option<Friction>,
    /// What each servo reads beyond the truth, in ticks. No limit is right without them.
    pub zero_offsets: [i32; SERVO_COUNT],
    /// The share of their own speed at which actions are played.
    pub pace: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            envelope: Envelope::default(),
            joint_range: JOINTS.each_ref().map(Joint::range),
            // ISO 10218-1's reduced speed, because people stand beside the arm.
            tool_speed: 0.25,
            // Half the rated speed: a servo at its free speed has no torque left to hold with.
            joint_speed: 1.5,
            // With this jerk, a stop from full tool speed takes about 0.1 s and 12 mm.
            joint_acceleration: 15.0,
            joint_jerk: 500.0,
            payload: RATED_PAYLOAD,
            contact_force: Self::CONTACT_FORCE,
            // Each is 3 to 5 N at the tool, at a middling reach.
            torque_allowance: [1.0, 1.4, 1.2, 0.7, 0.7, 0.45],
            mass_scale: 1.0,
            friction: None,
            zero_offsets: [0; SERVO_COUNT],
            pace: 1.0,
        }
    }
}

impl Limits {
    /// Enough to wipe a table, and about the weight of a litre of water.
    pub const CONTACT_FORCE: f64 = 10.0;

    /// The joint's torque allowance, scaled to the contact force.
    pub fn allowance(&self, joint: usize) -> f64 {
        self.torque_allowance[joint] * self.force_scale()
    }

    /// The contact force, as a multiple of the usual one.
    pub fn force_scale(&self) -> f64 {
        self.contact_force / Self::CONTACT_FORCE
    }

    /// The same limits, with every move at `share` of its speed.
    pub fn slowed(self, share: f64) -> Self {
        Self {
            tool_speed: self.tool_speed * share,
            joint_speed: self.joint_speed * share,
            pace: self.pace * share,
            ..self
        }
    }
}
