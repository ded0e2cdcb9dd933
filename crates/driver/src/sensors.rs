//! Reading all nine servos each cycle, over a link that loses things.

use std::time::Duration;

use firmware_bridge::bus::{Bus, BusError};
use firmware_bridge::control_table::*;
use firmware_bridge::link::Link;
use tendon_motion::arm::{Readings, SERVO_COUNT, SERVOS};

/// How much of a cycle the readings may take. They need 3.1 ms of wire and 1 ms of USB latency.
pub const READ_BUDGET: Duration = Duration::from_micros(6500);
/// A retry starts only with this long left: enough for a few servos and the USB latency.
const RETRY_NEEDS: Duration = Duration::from_millis(2);
/// After a loss the next read is longer, through this many lengths, so that a reply that comes
/// late has the wrong length and is not taken for a new one.
const READ_LENGTHS: u16 = 7;

/// Keeps [`Readings`] up to date.
pub struct Sensors {
    /// The latest readings.
    pub readings: Readings,
    pub zero_offsets: [i32; SERVO_COUNT],
    /// A silent servo silences those asked after it, so suspects are moved to the end.
    order: [u8; SERVO_COUNT],
    extra_bytes: u16,
    next_polled: usize,
}

impl Sensors {
    /// Starts from readings known to be good. `zero_offsets` are taken off each later position.
    pub fn new(readings: Readings, zero_offsets: [i32; SERVO_COUNT]) -> Self {
        let order = SERVOS.each_ref().map(|servo| servo.id);
        Self { readings, zero_offsets, order, extra_bytes: 0, next_polled: 0 }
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

    /// Returns whether every servo has now answered.
    fn read_missing<L: Link>(&mut self, bus: &mut Bus<L>, deadline: Duration) -> bool {
        let servos = &mut self.readings.servos;
        let (mut ids, mut count) = ([0; SERVO_COUNT], 0);
        for id in self.order.into_iter().filter(|id| servos[index_of(*id)].missed > 0) {
            ids[count] = id;
            count += 1;
        }
        let start = PRESENT_EFFORT.address - self.extra_bytes;
        let length = (PRESENT_TEMPERATURE.end() - start).into();
        let outcome = bus.sync_read(start, length, &ids[..count], deadline, |status| {
            let index = index_of(status.id);
            let servo = &mut servos[index];
            servo.update(&SERVOS[index], start, status.data);
            servo.position.0 = servo.position.0.saturating_sub(self.zero_offsets[index]);
            servo.alert = status.alert;
            servo.missed = 0;
        });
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
