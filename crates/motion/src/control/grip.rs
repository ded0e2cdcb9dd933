//! Drives the gripper by PWM, as Bridge does, so that a grasp squeezes with a bounded force.

use crate::arm::gripper::{CLOSED_OFFSET, CLOSED_TICKS, MAX_PWM, OPEN_OFFSET};
use crate::arm::{GRIPPER, Readings, Ticks};

/// Bridge's gain: full drive for an error of 1/300 m.
const GAIN_PER_METRE: f64 = 300.0;
/// Fingers that only keep their place drive far less than this.
pub(super) const SQUEEZING_PWM: i32 = -200;
/// Free fingers move within this many ticks of being driven.
const STALL_TICKS: u32 = 4;

#[derive(Clone, Copy)]
enum Aim {
    /// Whatever drive was found at attach.
    Drive(i32),
    Opening(f64),
}

pub(super) struct Grip {
    aim: Aim,
    pwm: i32,
    position: Ticks,
    /// How long the fingers have squeezed without closing. A grasp stays one while it creeps.
    stalled_ticks: u32,
}

impl Grip {
    pub fn new(pwm: i32) -> Self {
        Self { aim: Aim::Drive(pwm), pwm, position: Ticks(0), stalled_ticks: 0 }
    }

    pub fn aim_for(&mut self, opening: f64) {
        self.aim = Aim::Opening(opening.clamp(0.0, 1.0));
    }

    /// For a stop: a grasp goes on, and fingers that are on their way stay where they are.
    pub fn keep(&mut self, readings: &Readings) {
        if let Aim::Opening(opening) = &mut self.aim {
            let at_most = if self.stalled_ticks >= STALL_TICKS { *opening } else { 1.0 };
            *opening = readings.opening().min(at_most);
        }
    }

    pub fn pwm(&mut self, readings: &Readings) -> i32 {
        let servo = &readings.servos[GRIPPER];
        let before = std::mem::replace(&mut self.position, servo.position);
        let closed_by = before.0.saturating_sub(servo.position.0);
        let is_stalled = self.stalled_ticks >= STALL_TICKS || (servo.missed == 0 && closed_by <= 1);
        self.stalled_ticks = match self.pwm <= SQUEEZING_PWM && is_stalled {
            true => self.stalled_ticks.saturating_add(1),
            false => 0,
        };
        self.pwm = match self.aim {
            Aim::Drive(pwm) => pwm,
            // Blind, only a grasp is worth keeping up.
            Aim::Opening(_) if servo.missed > 0 && self.stalled_ticks >= STALL_TICKS => self.pwm,
            Aim::Opening(_) if servo.missed > 0 => 0,
            Aim::Opening(opening) => {
                let error = (opening - readings.opening()) * (OPEN_OFFSET - CLOSED_OFFSET);
                ((error * GAIN_PER_METRE).clamp(-1.0, 1.0) * f64::from(MAX_PWM)).round() as i32
            }
        };
        if servo.position <= CLOSED_TICKS { self.pwm.max(0) } else { self.pwm }
    }
}
