//! Watches the readings for reasons to stop.

use super::{Cause, Gate, TorqueBand, Zone};
use crate::arm::{HEAT_STOP_MARGIN, JOINTS, Reading, Readings, SERVO_COUNT, TWIN_TOLERANCE};

/// A warning is due this many °C below a servo's limit.
pub const HEAT_WARNING_MARGIN: u8 = 15;
/// Two lost replies in a row are ridden out.
const SILENT_CYCLES: u32 = 3;
/// A tenth of a second without goals.
const LATE_CYCLES: u32 = 10;
/// A single odd reading is not a fault: the limit must be passed in this many fresh ones in a row.
const CONFIRMATIONS: u32 = 2;
/// Radians between a joint and its set-point. Lag at full speed is 0.07 and sag up to 0.09.
const FOLLOWING_ERROR: f64 = 0.25;
/// Twins that each push this hard, in opposite directions, are fighting. N·m.
const OPPOSED_TORQUE: f64 = 1.2;
/// The XM430 is rated from 10 V, and the XL430 faults above 14 V.
pub const VOLTS: std::ops::RangeInclusive<f64> = 10.0..=13.8;
/// How far past a boundary the measured arm may be, in metres: sag not yet corrected.
const MEASURED_TOLERANCE: f64 = 0.02;
/// Unexplained torque above this share of the allowance means contact.
const CONTACT_SHARE: f64 = 0.5;
/// The servos of the waist, shoulder and elbow. The arm can be folded as long as these answer.
const NEEDED_TO_PARK: usize = 5;

/// Counts how long a condition has held.
#[derive(Clone, Copy, Debug, Default)]
struct Streak(u32);

impl Streak {
    fn note(&mut self, holds: bool) {
        self.0 = if holds { self.0.saturating_add(1) } else { 0 };
    }

    fn is_confirmed(&self) -> bool {
        self.0 >= CONFIRMATIONS
    }
}

/// The state of every watch.
#[derive(Clone, Debug, Default)]
pub struct Monitors {
    temperature_limits: [u8; SERVO_COUNT],
    readings: Readings,
    band: TorqueBand,
    missed_in_a_row: u32,
    overloaded: [Streak; 6],
    fighting: [Streak; 6],
    bad_supply: [Streak; SERVO_COUNT],
    outside: Streak,
    in_contact: bool,
}

impl Monitors {
    /// For servos that go limp at `temperature_limits`.
    pub fn new(temperature_limits: [u8; SERVO_COUNT]) -> Self {
        Self { temperature_limits, ..Self::default() }
    }

    /// Takes one tick's readings. `missed_cycles` went by without a tick since the last.
    pub fn update(&mut self, gate: &Gate, readings: &Readings, missed_cycles: u32) {
        let (limits, measured, intended) =
            (gate.limits(), readings.joints(), gate.set_point().joints);
        self.readings = *readings;
        self.missed_in_a_row =
            if missed_cycles == 0 { 0 } else { self.missed_in_a_row.saturating_add(missed_cycles) };
        self.band.update(limits, &measured, &gate.speed(), missed_cycles > 0);
        self.in_contact = false;
        for (joint, spec) in JOINTS.iter().enumerate() {
            let servos = || spec.servos.iter().map(|&index| &readings.servos[index]);
            // A limp joint has its own cause, and must not stop the rest from being parked.
            if !servos().all(is_working) {
                self.overloaded[joint].note(false);
                continue;
            }
            if servos().any(|servo| servo.missed > 0) {
                continue;
            }
            let unexplained =
                self.band.unexplained(joint, servos().map(|servo| servo.torque).sum());
            let allowance = limits.torque_allowance[joint];
            self.in_contact |= unexplained > allowance * CONTACT_SHARE;
            self.overloaded[joint].note(
                unexplained > allowance
                    || (measured[joint] - intended[joint]).abs() > FOLLOWING_ERROR,
            );
            if let [master, shadow] = spec.servos {
                self.fighting[joint]
                    .note(are_fighting(&readings.servos[*master], &readings.servos[*shadow]));
            }
        }
        for (streak, servo) in
            self.bad_supply.iter_mut().zip(&readings.servos).filter(|(_, servo)| servo.missed == 0)
        {
            streak.note(!VOLTS.contains(&servo.volts));
        }
        self.outside.note(
            gate.zone() == Zone::Task && gate.breach(&measured, MEASURED_TOLERANCE).is_some(),
        );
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
        self.control_lost(NEEDED_TO_PARK).or_else(|| self.collision())
    }

    /// Whether something other than gravity is pushing on the arm.
    pub fn in_contact(&self) -> bool {
        self.in_contact
    }

    /// Each joint's PWM cap. A servo whose twin has failed or pulls against it gets the whole load's.
    pub fn pwm_caps(&self, gate: &Gate) -> [i32; 6] {
        std::array::from_fn(|joint| {
            let working = JOINTS[joint]
                .servos
                .iter()
                .filter(|&&index| is_working(&self.readings.servos[index]))
                .count();
            let sharing = if self.fighting[joint].is_confirmed() { 1 } else { working };
            self.band.pwm_cap(gate.limits(), joint, sharing)
        })
    }

    fn control_lost(&self, servos_needed: usize) -> Option<Cause> {
        if self.readings.link_lost {
            Some(Cause::LinkLost)
        } else if self.missed_in_a_row >= LATE_CYCLES {
            Some(Cause::LateCycles)
        } else {
            self.readings.servos[..servos_needed]
                .iter()
                .any(|servo| servo.missed >= SILENT_CYCLES)
                .then_some(Cause::ServoSilent)
        }
    }

    fn collision(&self) -> Option<Cause> {
        self.overloaded
            .iter()
            .position(Streak::is_confirmed)
            .map(|joint| Cause::Collision { joint })
    }
}

fn is_working(servo: &Reading) -> bool {
    servo.torque_on && !servo.alert && servo.missed < SILENT_CYCLES
}

fn are_fighting(master: &Reading, shadow: &Reading) -> bool {
    let (weaker, stronger) = (master.torque.min(shadow.torque), master.torque.max(shadow.torque));
    master.position.0.abs_diff(shadow.position.0) > TWIN_TOLERANCE.unsigned_abs()
        || (weaker < -OPPOSED_TORQUE && stronger > OPPOSED_TORQUE)
}
