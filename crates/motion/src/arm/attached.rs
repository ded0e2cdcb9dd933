//! The state in which the controller takes an arm over.

use firmware_bridge::control_table::RADIANS_PER_TICK;

use super::{JOINTS, Joints, Readings, SERVO_COUNT};

/// What the arm is taken over for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Every check applies.
    Work,
    /// Heat and hardware errors are let through: they are reasons to park.
    Park,
    /// Only to read: torque and goals are left as they are.
    Watch,
}

/// An arm that is holding under our settings.
#[derive(Clone, Copy, Debug)]
pub struct Attached {
    /// The goals that the servos hold.
    pub goals: Joints,
    /// The drive on the gripper. Negative squeezes.
    pub gripper_pwm: i32,
    /// The state just after torque went on.
    pub readings: Readings,
    /// The temperature at which each servo goes limp.
    pub temperature_limits: [u8; SERVO_COUNT],
    /// What it was taken over for.
    pub purpose: Purpose,
}

impl Attached {
    /// The same state in true angles, given what each servo reads beyond the truth.
    pub fn calibrated(mut self, zero_offsets: &[i32; SERVO_COUNT]) -> Self {
        for (servo, offset) in self.readings.servos.iter_mut().zip(zero_offsets) {
            servo.position.0 = servo.position.0.saturating_sub(*offset);
        }
        for (goal, joint) in self.goals.iter_mut().zip(&JOINTS) {
            *goal -= f64::from(zero_offsets[joint.servos[0]]) * RADIANS_PER_TICK;
        }
        self
    }
}
