//! Checks that the bus holds the expected arm, in a state fit to drive.

use std::ops::RangeInclusive;
use std::time::Duration;

use firmware_bridge::bus::{Bus, BusError};
use firmware_bridge::control_table::*;
use firmware_bridge::link::Link;
use tendon_motion::arm::*;

use crate::AttachError;
use crate::attach_error::mismatch;
use crate::sensors::{READ_BUDGET, Sensors};

/// Long enough for an adapter left at its 16 ms latency, which is then named as the fault.
const PATIENCE: Duration = Duration::from_millis(40);
const ATTEMPTS: usize = 4;
const ROUND_TRIP_TRIES: usize = 25;
const SURVEYED_READS: usize = 300;
/// A limp joint may rest this many ticks past its travel, and is lifted back by as much.
const OVERTRAVEL: i32 = 25;
/// Well above the noise in a servo's current, N·m.
const LOADED_TORQUE: f64 = 0.2;
/// Where to look for another arm's servos when ours are missing.
const FOREIGN_IDS: RangeInclusive<u8> = 10..=24;

/// One servo's control table, up to its last sensor.
#[derive(Clone, Copy)]
pub struct Table(pub(crate) [u8; PRESENT_TEMPERATURE.end() as usize]);

impl Table {
    pub fn get(&self, register: Register) -> i32 {
        register.extract(0, &self.0).unwrap_or_default()
    }

    pub fn reading(&self, spec: &ServoSpec) -> Reading {
        let mut reading =
            Reading { alert: self.get(HARDWARE_ERROR_STATUS) != 0, ..Reading::default() };
        reading.update(spec, 0, &self.0);
        reading
    }
}

pub type Tables = [Table; SERVO_COUNT];

pub fn readings(tables: &Tables) -> Readings {
    let servos = std::array::from_fn(|index| tables[index].reading(&SERVOS[index]));
    Readings { servos, ..Readings::default() }
}

/// The outcome of each check that attaching would make.
#[allow(missing_docs)]
pub struct Diagnosis {
    pub readings: Readings,
    pub temperature_limits: [u8; SERVO_COUNT],
    pub settings: Result<(), AttachError>,
    pub twins: Result<(), AttachError>,
    pub travel: Result<(), AttachError>,
    /// How many reversed servos bore enough load to be checked.
    pub current_signs: Result<usize, AttachError>,
    pub round_trip: Result<RoundTrips, AttachError>,
}

/// How long it takes to read all nine servos.
#[allow(missing_docs)]
pub struct RoundTrips {
    pub median: Duration,
    pub worst: Duration,
}

/// Makes every check without moving the arm. Fails if the bus does not hold the expected servos.
pub fn diagnose<L: Link>(bus: &mut Bus<L>) -> Result<Diagnosis, AttachError> {
    identify(bus)?;
    let tables = read_tables(bus)?;
    Ok(Diagnosis {
        readings: readings(&tables),
        temperature_limits: temperature_limits(&tables),
        settings: check_settings(&tables),
        twins: check_twins(&tables, false),
        travel: check_travel(&tables),
        current_signs: check_current_signs(&tables),
        round_trip: check_round_trip(bus, &tables).and_then(|()| survey_round_trips(bus)),
    })
}

/// Repeats a request that gets no answer.
pub fn retry<L: Link, T>(
    bus: &mut Bus<L>,
    mut request: impl FnMut(&mut Bus<L>, Duration) -> Result<T, BusError>,
) -> Result<T, BusError> {
    for _ in 1..ATTEMPTS {
        if let Some(reply) = answer(request(bus, bus.now() + PATIENCE))? {
            return Ok(reply);
        }
    }
    request(bus, bus.now() + PATIENCE)
}

fn answer<T>(outcome: Result<T, BusError>) -> Result<Option<T>, BusError> {
    match outcome {
        Err(BusError::Silent { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The model number of each expected servo that answers a ping.
pub fn roll_call<L: Link>(bus: &mut Bus<L>) -> Result<Vec<Option<u16>>, BusError> {
    let ping = |servo: &ServoSpec| answer(retry(bus, |bus, deadline| bus.ping(servo.id, deadline)));
    SERVOS.iter().map(ping).collect()
}

/// Refuses any bus but the expected one. It writes nothing.
pub fn identify<L: Link>(bus: &mut Bus<L>) -> Result<(), AttachError> {
    let models = roll_call(bus)?;
    let mut wrong = Vec::new();
    let mut missing = Vec::new();
    for (servo, model) in SERVOS.iter().zip(models) {
        match model {
            Some(number) if number == servo.model.number => {}
            Some(number) => {
                let expected = format!("{} ({})", servo.model.number, servo.model.name);
                wrong.push(mismatch(servo, "the model", number, &expected));
            }
            None => missing.push(servo),
        }
    }
    if missing.is_empty() && wrong.is_empty() {
        return Ok(());
    }

    let strangers = answering(bus, FOREIGN_IDS)?;
    bus.link.set_baud(FACTORY_BAUD)?;
    let at_factory_rate = answering(bus, 1..=SERVO_COUNT as u8);
    bus.link.set_baud(BAUD)?;
    let at_factory_rate = at_factory_rate?;
    if wrong.is_empty() && strangers.is_empty() && at_factory_rate.is_empty() {
        return Err(match missing.len() {
            SERVO_COUNT => AttachError::Silence,
            _ => AttachError::Missing(missing.iter().map(|servo| servo.id).collect()),
        });
    }
    wrong.extend(missing.into_iter().map(|servo| {
        if at_factory_rate.contains(&servo.id) {
            return mismatch(servo, "the bit rate", FACTORY_BAUD, &BAUD.to_string());
        }
        let found = format!("silent (other ids found: {strangers:?}, and at {FACTORY_BAUD} bit/s: {at_factory_rate:?})");
        mismatch(servo, "the id", found, &format!("an {}", servo.model.name))
    }));
    Err(AttachError::WrongArm(wrong))
}

fn answering<L: Link>(bus: &mut Bus<L>, ids: RangeInclusive<u8>) -> Result<Vec<u8>, BusError> {
    let answers = ids.map(|id| Ok(answer(bus.ping(id, bus.now() + PATIENCE))?.map(|_| id)));
    answers.filter_map(Result::transpose).collect()
}

pub fn read_tables<L: Link>(bus: &mut Bus<L>) -> Result<Tables, BusError> {
    let mut tables = [Table([0; _]); SERVO_COUNT];
    for (servo, table) in SERVOS.iter().zip(&mut tables) {
        let mut read = |bus: &mut Bus<L>| {
            retry(bus, |bus, deadline| bus.read(servo.id, 0, &mut table.0, deadline))
        };
        if answer(read(bus))?.is_none() {
            // It answers pings, so another program has told it not to answer reads.
            bus.sync_write(STATUS_RETURN_LEVEL, [(servo.id, 2)])?;
            read(bus)?;
        }
    }
    Ok(tables)
}

/// Refuses EEPROM settings under which goals would mean something else or be silently dropped.
pub fn check_settings(tables: &Tables) -> Result<(), AttachError> {
    let mut wrong = Vec::new();
    for (index, (servo, table)) in SERVOS.iter().zip(tables).enumerate() {
        let mut expect = |register: Register, holds: &dyn Fn(i32) -> bool, expected: String| {
            let found = table.get(register);
            if !holds(found) {
                wrong.push(mismatch(servo, register.name, found, &expected));
            }
        };
        let (mode, pwm) = if index == GRIPPER {
            (operating_mode::PWM, gripper::MAX_PWM)
        } else {
            (operating_mode::POSITION, FULL_PWM)
        };
        let drive = i32::from(servo.reversed);
        expect(OPERATING_MODE, &|found| found == mode, mode.to_string());
        let either = format!("{drive} or {}", drive | drive_mode::TIMED_PROFILE);
        expect(DRIVE_MODE, &|found| found & !drive_mode::TIMED_PROFILE == drive, either);
        expect(PWM_LIMIT, &|found| found >= pwm, format!("at least {pwm}"));
        if let Some(master) = servo.shadows {
            expect(SECONDARY_ID, &|found| found == i32::from(master), master.to_string());
        } else {
            expect(SECONDARY_ID, &|found| found >= 253, "255".into());
            expect(HOMING_OFFSET, &|found| found == 0, "0".into());
        }
        if let Some(Joint { travel: (low, high), .. }) =
            JOINTS.iter().find(|joint| joint.servos.contains(&index))
        {
            expect(MIN_POSITION_LIMIT, &|found| found <= low.0, format!("at most {}", low.0));
            expect(MAX_POSITION_LIMIT, &|found| found >= high.0, format!("at least {}", high.0));
        }
    }
    if wrong.is_empty() { Ok(()) } else { Err(AttachError::WrongSettings(wrong)) }
}

/// Refuses a pair that would fight. With `only_if_limp`, a pair already under torque passes.
pub fn check_twins(tables: &Tables, only_if_limp: bool) -> Result<(), AttachError> {
    for joint in &JOINTS {
        let &[master, shadow] = joint.servos else { continue };
        let ticks =
            (tables[shadow].get(PRESENT_POSITION) - tables[master].get(PRESENT_POSITION)).abs();
        let powered = [master, shadow].iter().any(|&index| tables[index].get(TORQUE_ENABLE) != 0);
        if ticks > TWIN_TOLERANCE && !(only_if_limp && powered) {
            return Err(AttachError::TwinsDisagree { shadow: &SERVOS[shadow], ticks });
        }
    }
    Ok(())
}

pub fn check_health(tables: &Tables) -> Result<(), AttachError> {
    for ((servo, table), limit) in SERVOS.iter().zip(tables).zip(temperature_limits(tables)) {
        let Reading { hardware_error: bits, celsius, .. } = table.reading(servo);
        if bits != 0 {
            return Err(AttachError::HardwareError { servo, bits });
        }
        if celsius >= limit.saturating_sub(HEAT_STOP_MARGIN) {
            return Err(AttachError::TooHot { servo, celsius });
        }
    }
    Ok(())
}

/// A limit raised above the factory's protects nothing, so the lower of the two counts.
pub fn temperature_limits(tables: &Tables) -> [u8; SERVO_COUNT] {
    std::array::from_fn(|index| {
        SERVOS[index].model.temperature_limit.min(tables[index].get(TEMPERATURE_LIMIT) as u8)
    })
}

/// Refuses a link on which no read would fit in a cycle. A busy host slows only some of them.
pub fn check_round_trip<L: Link>(bus: &mut Bus<L>, tables: &Tables) -> Result<(), AttachError> {
    let mut took = Duration::MAX;
    for _ in 0..ROUND_TRIP_TRIES {
        let start = bus.now();
        Sensors::new(Readings::default(), [0; SERVO_COUNT]).read(bus, start + PATIENCE);
        took = took.min(bus.now() - start);
        if took + Duration::from_micros(500) <= READ_BUDGET {
            return Ok(());
        }
    }
    let return_delay = tables.iter().map(|table| table.get(RETURN_DELAY_TIME)).max().unwrap_or(0);
    Err(AttachError::SlowLink { took, return_delay })
}

/// Fails if replies stay away long enough to stop a moving arm. Like the loop, it counts the reads
/// that went unanswered: a pause of this program alone spoils just one, however long it lasts.
fn survey_round_trips<L: Link>(bus: &mut Bus<L>) -> Result<RoundTrips, AttachError> {
    let mut sensors = Sensors::new(Readings::default(), [0; SERVO_COUNT]);
    let mut times = [Duration::ZERO; SURVEYED_READS];
    for time in &mut times {
        let start = bus.now();
        sensors.read(bus, start + READ_BUDGET);
        *time = bus.now() - start;
        match sensors.readings.servos.iter().map(|servo| servo.missed).max() {
            Some(SILENT_CYCLES..) => return Err(AttachError::BusyHost),
            Some(1..) => bus.discard_until(start + tendon_motion::PERIOD)?,
            _ => {}
        }
    }
    times.sort();
    Ok(RoundTrips { median: times[SURVEYED_READS / 2], worst: times[SURVEYED_READS - 1] })
}

/// Refuses a joint that torque would send a long way. A limp one may rest a little past its travel.
pub fn check_travel(tables: &Tables) -> Result<(), AttachError> {
    for joint in &JOINTS {
        let (low, high) = joint.travel;
        let position = tables[joint.servos[0]].get(PRESENT_POSITION);
        let beyond = low.0.saturating_sub(position).max(position.saturating_sub(high.0));
        // A limp servo counts past a turn. Torque would fold the count back and send it a turn round.
        if beyond > OVERTRAVEL || !(0..TICKS_PER_TURN).contains(&position) {
            let degrees = (f64::from(beyond) * RADIANS_PER_TICK).to_degrees();
            return Err(AttachError::BeyondTravel { servo: joint.master(), degrees });
        }
    }
    Ok(())
}

/// The manual does not say whether Drive Mode reverses the current that a servo reports. One that
/// bears a load shows it, since it pulls towards its goal. Returns how many reversed servos did.
fn check_current_signs(tables: &Tables) -> Result<usize, AttachError> {
    let mut shown = 0;
    for (servo, table) in SERVOS.iter().zip(tables).filter(|(servo, _)| servo.reversed) {
        let error = table.get(GOAL_POSITION).saturating_sub(table.get(PRESENT_POSITION));
        let Reading { torque, torque_on, speed, .. } = table.reading(servo);
        if torque_on && speed == 0.0 && error != 0 && torque.abs() > LOADED_TORQUE {
            if torque * f64::from(error) < 0.0 {
                return Err(AttachError::CurrentSign { servo });
            }
            shown += 1;
        }
    }
    Ok(shown)
}
