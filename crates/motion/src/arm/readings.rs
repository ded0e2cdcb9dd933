//! What the servos report.

use firmware_bridge::control_table::*;

use super::{GRIPPER, JOINTS, Joints, SERVO_COUNT, ServoSpec, Ticks, angle_of, gripper};

/// A servo counts as silent once this many of its replies in a row are lost.
pub const SILENT_CYCLES: u32 = 3;

/// What one servo last said, and how long ago.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// Where it is.
    pub position: Ticks,
    /// rad/s.
    pub speed: f64,
    /// N·m, from its current or load.
    pub torque: f64,
    /// Its supply.
    pub volts: f64,
    /// Its temperature.
    pub celsius: u8,
    /// It has a hardware error.
    pub alert: bool,
    /// Its Hardware Error Status. Polled, so up to 0.1 s old.
    pub hardware_error: u8,
    /// Its Torque Enable. Polled likewise.
    pub torque_on: bool,
    /// Cycles since it answered: zero if this reading is fresh.
    pub missed: u32,
    /// Replies lost or damaged since attaching.
    pub lost_replies: u32,
}

impl Reading {
    /// Whether it is powered and sound, as far as is known.
    pub fn is_working(&self) -> bool {
        self.torque_on && !self.alert && self.missed < SILENT_CYCLES
    }

    /// Takes the fields that `block`, read from address `start`, covers.
    pub fn update(&mut self, spec: &ServoSpec, start: u16, block: &[u8]) {
        let get = |register: Register| register.extract(start, block);
        self.position = get(PRESENT_POSITION).map_or(self.position, Ticks);
        self.speed = get(PRESENT_VELOCITY).map_or(self.speed, |raw| f64::from(raw) * VELOCITY_UNIT);
        self.torque = get(PRESENT_EFFORT)
            .map_or(self.torque, |raw| f64::from(raw) * spec.model.torque_per_effort);
        self.volts = get(PRESENT_INPUT_VOLTAGE).map_or(self.volts, |raw| f64::from(raw) / 10.0);
        self.celsius = get(PRESENT_TEMPERATURE).map_or(self.celsius, |raw| raw as u8);
        self.hardware_error =
            get(HARDWARE_ERROR_STATUS).map_or(self.hardware_error, |raw| raw as u8);
        self.torque_on = get(TORQUE_ENABLE).map_or(self.torque_on, |raw| raw != 0);
    }
}

/// The last reading of each servo, in the order of [`SERVOS`](super::SERVOS). A lost reply leaves the previous
/// values, with [`Reading::missed`] raised.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Readings {
    /// One for each servo.
    pub servos: [Reading; SERVO_COUNT],
    /// The port itself has failed.
    pub link_lost: bool,
    /// Cycles in a row in which no reply came at all, not even a damaged one. A busy host causes
    /// this, since it hands over received bytes at ordinary priority; one bad cable does not.
    pub blank_cycles: u32,
}

impl Readings {
    /// The measured joint angles.
    pub fn joints(&self) -> Joints {
        JOINTS.each_ref().map(|joint| angle_of(self.servos[joint.servos[0]].position))
    }

    /// How many ticks each joint's shadow reads beyond its twin. Zero unless both have just answered.
    pub fn twin_gaps(&self) -> [i32; 6] {
        JOINTS.each_ref().map(|joint| match joint.servos {
            &[master, shadow]
                if self.servos[master].missed.max(self.servos[shadow].missed) == 0 =>
            {
                self.servos[shadow].position.0.saturating_sub(self.servos[master].position.0)
            }
            _ => 0,
        })
    }

    /// The torque of all a joint's servos, if each has just answered and is powered.
    pub fn joint_torque(&self, joint: usize) -> Option<f64> {
        let torque = |&index: &usize| {
            let servo = &self.servos[index];
            (servo.missed == 0 && servo.torque_on && !servo.alert).then_some(servo.torque)
        };
        JOINTS[joint].servos.iter().map(torque).sum()
    }

    /// The gripper's measured opening: 0 closed, 1 open.
    pub fn opening(&self) -> f64 {
        gripper::opening_at(self.servos[GRIPPER].position)
    }

    /// Whether every servo that answers has torque on. False if none answers, unless the port itself
    /// has failed: that leaves the servos as they last were.
    pub fn torque_on(&self) -> bool {
        let mut answering = self
            .servos
            .iter()
            .filter(|servo| servo.missed < SILENT_CYCLES || self.link_lost)
            .peekable();
        answering.peek().is_some() && answering.all(|servo| servo.torque_on)
    }
}
