//! Tells when the arm and its fingers have come to rest.
//!
//! It goes by the encoders, because the speed that a servo reports trails the truth by 60 ms.

use crate::arm::{GRIPPER, Readings, SERVO_COUNT};

/// No joint may have moved by more than one tick in this many cycles.
const STILL_TICKS: u32 = 5;
/// The same for the gripper's horn, which creeps for a long time near dead centre.
const GRIPPER_CREEP: u32 = 6;
/// A joint that hunts or is being shaken must not keep the run waiting for ever.
const TIMEOUT_TICKS: u32 = 250;

#[derive(Default)]
pub(super) struct Stillness {
    positions: [i32; SERVO_COUNT],
    still_ticks: u32,
    waited_ticks: u32,
}

impl Stillness {
    /// For when the goals have changed, and the servos have yet to follow.
    pub fn begin_again(&mut self) {
        (self.still_ticks, self.waited_ticks) = (0, 0);
    }

    /// Takes one tick's readings, and returns whether the wait is over.
    pub fn is_still(&mut self, readings: &Readings) -> bool {
        let positions = readings.servos.map(|servo| servo.position.0);
        let has_moved = |servo: usize| {
            let allowed = if servo == GRIPPER { GRIPPER_CREEP } else { 1 };
            positions[servo].abs_diff(self.positions[servo]) > allowed
        };
        if self.waited_ticks == 0 || (0..SERVO_COUNT).any(has_moved) {
            (self.positions, self.still_ticks) = (positions, 0);
        } else {
            self.still_ticks = self.still_ticks.saturating_add(1);
        }
        self.waited_ticks = self.waited_ticks.saturating_add(1);
        self.still_ticks >= STILL_TICKS || self.waited_ticks >= TIMEOUT_TICKS
    }
}
