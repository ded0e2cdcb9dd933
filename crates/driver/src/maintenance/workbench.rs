//! Finding, reading and writing single servos.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use firmware_bridge::bus::Bus;
use firmware_bridge::control_table::*;
use firmware_bridge::link::Link;
use firmware_bridge::serial::SerialLink;
use tendon_motion::arm::{BAUD, GRIPPER, JOINTS, SERVOS};

use super::reports::{Found, Scan};
use super::{Address, Snapshot};
use crate::preflight::{Table, retry};

/// Servos answer a broadcast ping about 3 ms apart, up to id 252.
const SCAN_TIME: Duration = Duration::from_millis(850);
/// For an EEPROM write to finish, and for the bytes to leave at the old bit rate.
const WRITE_TIME: Duration = Duration::from_millis(50);

/// An open port, for work on one servo at a time.
pub struct Workbench(Bus<SerialLink>);

impl Workbench {
    /// Opens `port` exclusively.
    pub fn open(port: &Path) -> anyhow::Result<Self> {
        Ok(Self(Bus::new(SerialLink::open(port, BAUD)?)))
    }

    /// Looks at every bit rate, or `only` one. It writes nothing.
    pub fn scan(&mut self, only: Option<u32>) -> anyhow::Result<Scan> {
        let mut servos = Vec::new();
        for baud in BAUD_RATES.into_iter().filter(|baud| only.is_none_or(|only| only == *baud)) {
            self.0.link.set_baud(baud)?;
            self.0.ping_all(self.0.now() + SCAN_TIME, |id, model| {
                let known = SERVOS.iter().find(|servo| servo.id == id && baud == BAUD);
                let name = known.map(|servo| servo.name);
                servos.push(Found { address: Address { id, baud }, model, name });
            })?;
        }
        ensure!(
            !servos.is_empty(),
            "no servo answers; check that the 12 V supply is on and the servo cable is in the adapter"
        );
        Ok(Scan { servos })
    }

    /// Reads a servo's control table.
    pub fn read(&mut self, address: Address) -> anyhow::Result<Snapshot> {
        let Address { id, baud } = address;
        self.0.link.set_baud(baud)?;
        let mut table = Table([0; _]);
        let on_the_wire = Duration::from_secs(2000) / baud;
        retry(&mut self.0, |bus, deadline| bus.read(id, 0, &mut table.0, deadline + on_the_wire))
            .with_context(|| format!("at {baud} bit/s (`tendon servo scan` tries every rate)"))?;
        Ok(Snapshot { address, table })
    }

    /// Whether a write to this servo's RAM reaches one under torque: itself, or its shadow.
    pub(super) fn reaches_torque(&mut self, servo: &Snapshot) -> bool {
        let shadows = SERVOS.iter().filter(|spec| spec.shadows == Some(servo.address.id));
        let mut shadows =
            shadows.filter_map(|spec| self.read(Address { id: spec.id, ..servo.address }).ok());
        servo.get(TORQUE_ENABLE) != 0 || shadows.any(|shadow| shadow.get(TORQUE_ENABLE) != 0)
    }

    /// Writes each change and reads it back.
    pub(super) fn apply(
        &mut self,
        mut address: Address,
        changes: &[(Register, i32)],
    ) -> anyhow::Result<()> {
        let last = changes.iter().try_fold(address, |address, change| moved(address, *change))?;
        if (last.id, last.baud) != (address.id, address.baud) {
            ensure!(
                self.read(last).is_err(),
                "another servo already has id {} at {} bit/s; unplug it or choose another id",
                last.id,
                last.baud
            );
        }
        for &(register, value) in changes {
            self.0.link.set_baud(address.baud)?;
            self.0.sync_write(register, [(address.id, value)])?;
            self.0.discard_until(self.0.now() + WRITE_TIME)?;
            address = moved(address, (register, value))?;
            if register != STATUS_RETURN_LEVEL || value > 0 {
                let found = self.read(address)?.get(register);
                ensure!(
                    found == value,
                    "servo {} kept {} at {found}; check the range of {value} in the ROBOTIS manual",
                    address.id,
                    register.name
                );
            }
        }
        Ok(())
    }

    /// Restarts a servo, which leaves it limp.
    pub(super) fn restart(&mut self, address: Address) -> anyhow::Result<()> {
        self.0.link.set_baud(address.baud)?;
        Ok(retry(&mut self.0, |bus, deadline| bus.reboot(address.id, deadline))?)
    }

    /// The servo that should become the profile's `index`: the one with its id, or else a new one.
    /// Id 1 is never sought at `baud`, where it could be the waist.
    pub(super) fn find_replacement(&mut self, index: usize, baud: u32) -> anyhow::Result<Snapshot> {
        let spec = &SERVOS[index];
        let places = [(spec.id, baud), (spec.id, FACTORY_BAUD), (1, FACTORY_BAUD)];
        let found = places.into_iter().find_map(|(id, baud)| self.read(Address { id, baud }).ok());
        let Some(servo) = found else {
            bail!(
                "neither {spec} nor a new servo (id 1 at {FACTORY_BAUD} bit/s) answers; connect one new servo at a time, or look with `tendon servo scan`"
            );
        };
        let Model { name, number, .. } = spec.model;
        let model = servo.get(MODEL_NUMBER);
        ensure!(
            model == i32::from(number),
            "{spec} has to be an {name}, and this is model {model}; fit the right servo"
        );
        Ok(servo)
    }

    /// The EEPROM settings that make `servo` the profile's `index`.
    pub(super) fn profile_settings(
        &mut self,
        index: usize,
        servo: &Snapshot,
    ) -> anyhow::Result<Vec<(Register, i32)>> {
        let spec = &SERVOS[index];
        let offset = match spec.shadows {
            Some(id) => {
                let master = self.read(Address { id, baud: BAUD })?;
                ensure!(
                    master.get(TORQUE_ENABLE) == 0,
                    "a pair is aligned only at rest; run `tendon park` first"
                );
                shadow_offset(servo, master.get(PRESENT_POSITION))?
            }
            None => 0,
        };
        let (low, high) = JOINTS
            .iter()
            .find(|joint| joint.servos.contains(&index))
            .map_or((0, TICKS_PER_TURN - 1), |joint| (joint.travel.0.0, joint.travel.1.0));
        let timed_profile = servo.get(DRIVE_MODE) & drive_mode::TIMED_PROFILE;
        let mode = if index == GRIPPER { operating_mode::PWM } else { operating_mode::POSITION };
        Ok(vec![
            (RETURN_DELAY_TIME, 0),
            (DRIVE_MODE, i32::from(spec.reversed) | timed_profile),
            (OPERATING_MODE, mode),
            (SECONDARY_ID, spec.shadows.map_or(255, i32::from)),
            (HOMING_OFFSET, offset),
            (TEMPERATURE_LIMIT, spec.model.temperature_limit.into()),
            (PWM_LIMIT, FULL_PWM),
            (VELOCITY_LIMIT, 131),
            (MAX_POSITION_LIMIT, high),
            (MIN_POSITION_LIMIT, low),
            (ID, spec.id.into()),
            (BAUD_RATE, 3),
        ])
    }
}

/// Where a servo answers after a change.
fn moved(mut address: Address, (register, value): (Register, i32)) -> anyhow::Result<Address> {
    if register == ID {
        ensure!((0..=252).contains(&value), "an id is 0 to 252");
        address.id = value as u8;
    } else if register == BAUD_RATE {
        let baud = BAUD_RATES.get(value as usize);
        address.baud =
            *baud.with_context(|| format!("Baud Rate is an index into {BAUD_RATES:?}"))?;
    }
    Ok(address)
}

/// The Homing Offset at which a reversed shadow reads `master_position`. It subtracts its offset.
fn shadow_offset(shadow: &Snapshot, master_position: i32) -> anyhow::Result<i32> {
    let centre = TICKS_PER_TURN / 2;
    let direction = if shadow.get(DRIVE_MODE) & drive_mode::REVERSE != 0 { -1 } else { 1 };
    let in_force =
        Some(shadow.get(HOMING_OFFSET)).filter(|offset| offset.unsigned_abs() <= 1024).unwrap_or(0);
    let horn = direction * (shadow.get(PRESENT_POSITION) - centre) - in_force;
    let offset = centre - master_position - horn;
    ensure!(
        offset.abs() <= 200,
        "the shadow's horn is {offset} ticks from its twin's; remount it with both marks aligned"
    );
    Ok(offset)
}
