//! Watches the readings for reasons to stop.

use super::contact::Contact;
use super::streak::Streak;
use super::{Cause, Gate, Lowering, Zone};
use crate::arm::{
    HEAT_STOP_MARGIN, JOINTS, Joints, MOVING_TWIN_TOLERANCE, Reading, Readings, SERVO_COUNT,
    SILENT_CYCLES, between,
};

/// A warning is due this many °C below a servo's limit.
pub const HEAT_WARNING_MARGIN: u8 = 15;
/// At rest the servos hold by themselves, so a busy host may keep their replies this long.
const BLANK_CYCLES: u32 = 50;
/// A tenth of a second without goals.
const LATE_CYCLES: u32 = 10;
/// Twins that each push this hard, in opposite directions, are fighting. N·m.
const OPPOSED_TORQUE: f64 = 1.2;
/// The XM430 is rated from 10 V, and the XL430 faults above 14 V.
pub const VOLTS: std::ops::RangeInclusive<f64> = 10.0..=13.8;
/// How far past a boundary the measured arm may be, or be about to be, in metres.
const MEASURED_TOLERANCE: f64 = 0.02;
/// Its speed is taken over this many ticks. A stop, with the servos' lag, takes four times as long.
const SPEED_TICKS: usize = 3;
const STOP_IN_SPEED_TICKS: f64 = 4.0;
/// The servos of the waist, shoulder and elbow. The arm can be folded as long as these answer.
const NEEDED_TO_PARK: usize = 5;

/// The state of every watch.
#[derive(Clone, Debug, Default)]
pub struct Monitors {
    temperature_limits: [u8; SERVO_COUNT],
    readings: Readings,
    contact: Contact,
    missed_in_a_row: u32,
    /// How many of each servo's lost replies a busy host excuses.
    excused: [u32; SERVO_COUNT],
    /// The last measured joints, oldest first.
    recent: Option<[Joints; SPEED_TICKS]>,
    fighting: [Streak; 6],
    bad_supply: [Streak; SERVO_COUNT],
    outside: Streak,
}

impl Monitors {
    /// For servos that go limp at `temperature_limits`.
    pub fn new(temperature_limits: [u8; SERVO_COUNT]) -> Self {
        Self { temperature_limits, ..Self::default() }
    }

    /// Takes one tick's readings. `missed_cycles` went by without a tick since the last.
    pub fn update(&mut self, gate: &Gate, readings: &Readings, missed_cycles: u32) {
        let measured = readings.joints();
        self.readings = *readings;
        self.missed_in_a_row =
            if missed_cycles == 0 { 0 } else { self.missed_in_a_row.saturating_add(missed_cycles) };
        let may_wait = gate.is_at_rest() && readings.blank_cycles < BLANK_CYCLES;
        for (excused, servo) in self.excused.iter_mut().zip(&readings.servos) {
            *excused = match may_wait {
                true => servo.missed.min(*excused + u32::from(readings.blank_cycles > 0)),
                false => 0,
            };
        }
        self.contact.update(gate, readings, missed_cycles > 0);
        for (joint, spec) in JOINTS.iter().enumerate() {
            if let (&[master, shadow], Some(_)) = (spec.servos, readings.joint_torque(joint)) {
                self.fighting[joint]
                    .note(are_fighting(&readings.servos[master], &readings.servos[shadow]));
            }
        }
        for (streak, servo) in
            self.bad_supply.iter_mut().zip(&readings.servos).filter(|(_, servo)| servo.missed == 0)
        {
            streak.note(!VOLTS.contains(&servo.volts));
        }
        let recent = self.recent.get_or_insert([measured; SPEED_TICKS]);
        let after_a_stop = between(&recent[0], &measured, 1.0 + STOP_IN_SPEED_TICKS);
        recent.rotate_left(1);
        recent[SPEED_TICKS - 1] = measured;
        let ahead = if gate.is_at_rest() || missed_cycles > 0 { measured } else { after_a_stop };
        self.outside
            .note(gate.zone() == Zone::Task && gate.breach(&ahead, MEASURED_TOLERANCE).is_some());
    }

    /// See [`TorqueBand::narrow`](super::TorqueBand::narrow).
    pub fn narrow_band(&mut self, seen: Lowering) {
        self.contact.band.narrow(seen);
    }

    /// A reason not to work, if there is one now.
    pub fn fault(&self) -> Option<Cause> {
        let servos = &self.readings.servos;
        let too_hot = |servo: &usize| {
            servos[*servo].celsius
                >= self.temperature_limits[*servo].saturating_sub(HEAT_STOP_MARGIN)
        };
        (self.control_lost(SERVO_COUNT))
            .or_else(|| {
                servos.iter().position(|servo| servo.alert).map(|servo| Cause::ServoError { servo })
            })
            .or_else(|| {
                servos
                    .iter()
                    .position(|servo| !servo.torque_on)
                    .map(|servo| Cause::TorqueLost { servo })
            })
            .or_else(|| {
                self.bad_supply
                    .iter()
                    .position(Streak::is_confirmed)
                    .map(|servo| Cause::Voltage { servo })
            })
            .or_else(|| (0..SERVO_COUNT).find(too_hot).map(|servo| Cause::Overheat { servo }))
            .or_else(|| {
                self.fighting
                    .iter()
                    .position(Streak::is_confirmed)
                    .map(|joint| Cause::TwinsDisagree { joint })
            })
            .or_else(|| self.collision())
            .or_else(|| self.outside.is_confirmed().then_some(Cause::OutsideWorkspace))
    }

    /// A reason not even to park.
    pub fn bar_to_parking(&self) -> Option<Cause> {
        let push = || self.contact.push().map(|joint| Cause::Collision { joint });
        self.control_lost(NEEDED_TO_PARK).or_else(|| self.collision()).or_else(push)
    }

    /// The joint that is being driven into something, if one is.
    pub fn touch(&self) -> Option<usize> {
        self.contact.touch()
    }

    /// Whether replies are overdue, though not yet a fault. No move may begin until they come.
    pub fn is_waiting(&self) -> bool {
        self.readings.servos.iter().any(|servo| servo.missed >= SILENT_CYCLES - 1)
            && self.control_lost(SERVO_COUNT).is_none()
    }

    /// Whether something other than gravity is pushing on the arm.
    pub fn in_contact(&self) -> bool {
        self.contact.is_pressing()
    }

    /// Whether something may be.
    pub fn may_be_in_contact(&self) -> bool {
        self.contact.seems_pressing()
    }

    /// Each joint's PWM cap. A servo whose twin has failed or pulls against it gets the whole load's.
    pub fn pwm_caps(&self, gate: &Gate) -> [i32; 6] {
        std::array::from_fn(|joint| {
            let working = JOINTS[joint]
                .servos
                .iter()
                .filter(|&&index| self.readings.servos[index].is_working())
                .count();
            let sharing = if self.fighting[joint].is_confirmed() { 1 } else { working };
            self.contact.pwm_cap(gate.limits(), joint, sharing)
        })
    }

    fn control_lost(&self, servos_needed: usize) -> Option<Cause> {
        if self.readings.link_lost {
            Some(Cause::LinkLost)
        } else if self.missed_in_a_row >= LATE_CYCLES {
            Some(Cause::LateCycles)
        } else {
            (0..servos_needed)
                .any(|servo| {
                    self.readings.servos[servo].missed - self.excused[servo] >= SILENT_CYCLES
                })
                .then_some(Cause::ServoSilent)
        }
    }

    fn collision(&self) -> Option<Cause> {
        self.contact.collision().map(|joint| Cause::Collision { joint })
    }
}

fn are_fighting(master: &Reading, shadow: &Reading) -> bool {
    let (weaker, stronger) = (master.torque.min(shadow.torque), master.torque.max(shadow.torque));
    master.position.0.abs_diff(shadow.position.0) > MOVING_TWIN_TOLERANCE.unsigned_abs()
        || (weaker < -OPPOSED_TORQUE && stronger > OPPOSED_TORQUE)
}
