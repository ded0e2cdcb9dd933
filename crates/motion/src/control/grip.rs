//! Drives the gripper by PWM, as Bridge does, so that a grasp squeezes with a bounded force.

use crate::arm::gripper::{CLOSED_OFFSET, CLOSED_TICKS, MAX_PWM, OPEN_OFFSET};
use crate::arm::{GRIPPER, Readings};

/// Bridge's gain: full drive for an error of 1/300 m.
const GAIN_PER_METRE: f64 = 300.0;

#[derive(Clone, Copy)]
enum Aim {
    /// Whatever drive was found at attach.
    Drive(i32),
    Opening(f64),
}

pub(super) struct Grip {
    aim: Aim,
    pwm: i32,
}

impl Grip {
    pub fn new(pwm: i32) -> Self {
        Self { aim: Aim::Drive(pwm), pwm }
    }

    pub fn aim_for(&mut self, opening: f64) {
        self.aim = Aim::Opening(opening.clamp(0.0, 1.0));
    }

    /// For a stop: a squeeze goes on, and fingers that are opening stay where they are.
    pub fn keep(&mut self, readings: &Readings) {
        if let Aim::Opening(opening) = &mut self.aim {
            *opening = opening.min(readings.opening());
        }
    }

    pub fn pwm(&mut self, readings: &Readings) -> i32 {
        let servo = &readings.servos[GRIPPER];
        self.pwm = match self.aim {
            Aim::Drive(pwm) => pwm,
            // Blind, only a squeeze is worth keeping up.
            Aim::Opening(_) if servo.missed > 0 => self.pwm.min(0),
            Aim::Opening(opening) => {
                let error = (opening - readings.opening()) * (OPEN_OFFSET - CLOSED_OFFSET);
                ((error * GAIN_PER_METRE).clamp(-1.0, 1.0) * f64::from(MAX_PWM)).round() as i32
            }
        };
        if servo.position <= CLOSED_TICKS { self.pwm.max(0) } else { self.pwm }
    }
}
