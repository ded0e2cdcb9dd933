//! Reading all nine servos each cycle, over a link that loses things.

use std::time::Duration;

use firmware_bridge::bus::{Bus, BusError};
use firmware_bridge::control_table::*;
use firmware_bridge::link::Link;

use super::{GRIPPER, JOINTS, Joints, SERVO_COUNT, SERVOS, ServoSpec, Ticks, angle_of, gripper};

/// How much of a cycle the readings may take. They need 3.1 ms of wire and 1 ms of USB latency.
pub const READ_BUDGET: Duration = Duration::from_micros(6500);
/// A servo counts as silent once this many of its replies in a row are lost.
pub const SILENT_CYCLES: u32 = 3;
/// A retry starts only with this long left: enough for a few servos and the USB latency.
const RETRY_NEEDS: Duration = Duration::from_millis(2);
/// After a loss the next read is longer, through this many lengths, so that a reply that comes
/// late has the wrong length and is not taken for a new one.
const READ_LENGTHS: u16 = 7;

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
    pub(super) fn update(&mut self, spec: &ServoSpec, start: u16, block: &[u8]) {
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

/// The last reading of each servo, in the order of [`SERVOS`]. A lost reply leaves the previous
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

/// Keeps [`Readings`] up to date.
pub struct Sensors {
    readings: Readings,
    zero_offsets: [i32; SERVO_COUNT],
    /// A silent servo silences those asked after it, so suspects are moved to the end.
    order: [u8; SERVO_COUNT],
    extra_bytes: u16,
    next_polled: usize,
}

impl Sensors {
    /// Starts from readings known to be good. `zero_offsets` are taken off each later position.
    pub fn new(readings: Readings, zero_offsets: [i32; SERVO_COUNT]) -> Self {
        Self {
            readings,
            zero_offsets,
            order: SERVOS.each_ref().map(|servo| servo.id),
            extra_bytes: 0,
            next_polled: 0,
        }
    }

    /// The latest readings.
    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    /// Reads every servo's motion, supply and heat, asking again for lost ones if time allows.
    pub fn read<L: Link>(&mut self, bus: &mut Bus<L>, deadline: Duration) {
        for servo in &mut self.readings.servos {
            servo.missed = servo.missed.saturating_add(1);
        }
        self.readings.blank_cycles = self.readings.blank_cycles.saturating_add(1);
        if !self.read_missing(bus, deadline) && bus.now() + RETRY_NEEDS <= deadline {
            self.read_missing(bus, deadline);
        }
    }

    /// Reads one servo's torque switch and error bits: an alerting one first, else the next in turn.
    pub fn poll<L: Link>(&mut self, bus: &mut Bus<L>, deadline: Duration) {
        let servos = &mut self.readings.servos;
        let index = servos
            .iter()
            .position(|servo| servo.missed == 0 && servo.alert && servo.hardware_error == 0)
            .unwrap_or_else(|| {
                self.next_polled = (self.next_polled + 1) % SERVO_COUNT;
                self.next_polled
            });
        let mut block = [0; (HARDWARE_ERROR_STATUS.end() - TORQUE_ENABLE.address) as usize];
        if servos[index].missed == 0
            && bus.read(SERVOS[index].id, TORQUE_ENABLE.address, &mut block, deadline).is_ok()
        {
            servos[index].update(&SERVOS[index], TORQUE_ENABLE.address, &block);
        }
    }

    /// Notes that a write failed.
    pub fn lose_link(&mut self) {
        self.readings.link_lost = true;
    }

    /// Returns whether every servo has now answered.
    fn read_missing<L: Link>(&mut self, bus: &mut Bus<L>, deadline: Duration) -> bool {
        let servos = &mut self.readings.servos;
        let (mut ids, mut count) = ([0; SERVO_COUNT], 0);
        for id in self.order.into_iter().filter(|id| servos[index_of(*id)].missed > 0) {
            ids[count] = id;
            count += 1;
        }
        let start = PRESENT_EFFORT.address - self.extra_bytes;
        let outcome = bus.sync_read(
            start,
            (PRESENT_TEMPERATURE.end() - start).into(),
            &ids[..count],
            deadline,
            |status| {
                let index = index_of(status.id);
                servos[index].update(&SERVOS[index], start, status.data);
                servos[index].position.0 =
                    servos[index].position.0.saturating_sub(self.zero_offsets[index]);
                servos[index].alert = status.alert;
                servos[index].missed = 0;
            },
        );
        self.readings.link_lost |= matches!(outcome, Err(BusError::Link(_)));
        if matches!(outcome, Ok(1..)) {
            self.readings.blank_cycles = 0;
        }

        let Some(first_lost) = self.order.iter().position(|id| servos[index_of(*id)].missed > 0)
        else {
            return true;
        };
        let suspect = &mut servos[index_of(self.order[first_lost])];
        suspect.lost_replies = suspect.lost_replies.saturating_add(1);
        self.order[first_lost..].rotate_left(1);
        self.extra_bytes = (self.extra_bytes + 1) % READ_LENGTHS;
        false
    }
}

fn index_of(id: u8) -> usize {
    usize::from(id) - 1
}
