//! What a user may do to a servo. Nothing here can send it a goal, or drop an arm that nobody holds.

use std::path::Path;

use anyhow::{Context, ensure};
use firmware_bridge::control_table::*;
use tendon_motion::arm::SERVOS;
use tracing::info;

use super::reports::{Change, Changes};
use super::{Address, Snapshot, Workbench};

/// The only registers in RAM that may be written. None of them is a goal.
const SETTINGS_IN_RAM: [Register; 10] = [
    LED,
    STATUS_RETURN_LEVEL,
    VELOCITY_I_GAIN,
    VELOCITY_P_GAIN,
    POSITION_D_GAIN,
    POSITION_I_GAIN,
    POSITION_P_GAIN,
    BUS_WATCHDOG,
    PROFILE_ACCELERATION,
    PROFILE_VELOCITY,
];

/// Asked before the EEPROM is written.
type Confirm<'a> = &'a dyn Fn() -> bool;

impl Workbench {
    /// Changes one register. `is_supported` says that somebody holds the arm.
    pub fn write(
        &mut self,
        address: Address,
        (register, value): (Register, i32),
        is_supported: bool,
        confirm: Confirm,
    ) -> anyhow::Result<Changes> {
        let servo = self.read(address)?;
        check_write(register, value)?;
        let is_harmless =
            register.address < RAM_START || [LED, STATUS_RETURN_LEVEL].contains(&register);
        ensure!(
            is_harmless || is_supported || !self.reaches_torque(&servo),
            "this could drop or move the arm; run `tendon park` first, or hold the arm and add --supported"
        );
        self.change(&servo, vec![(register, value)], confirm)
    }

    /// Restarts a servo, which clears its hardware error and leaves it limp.
    pub fn reboot(&mut self, address: Address, is_supported: bool) -> anyhow::Result<()> {
        ensure!(
            self.read(address)?.get(TORQUE_ENABLE) == 0 || is_supported,
            "servo {} is holding, and a reboot would let go; run `tendon park` first, or hold the arm and add --supported",
            address.id
        );
        self.restart(address)
    }

    /// Gives the servo with this id, or else a new one, the profile's settings for that id.
    pub fn provision(&mut self, address: Address, confirm: Confirm) -> anyhow::Result<Changes> {
        let Address { id, baud } = address;
        let index =
            SERVOS.iter().position(|spec| spec.id == id).context("the profile has ids 1 to 9")?;
        let servo = self.find_replacement(index, baud)?;
        let settings = self.profile_settings(index, &servo)?;
        self.change(&servo, settings, confirm)
    }

    /// Puts a backup's settings back.
    pub fn restore(
        &mut self,
        address: Address,
        backup: &Path,
        confirm: Confirm,
    ) -> anyhow::Result<Changes> {
        let servo = self.read(address)?;
        self.change(&servo, servo.settings_from(backup)?, confirm)
    }

    fn change(
        &mut self,
        servo: &Snapshot,
        mut writes: Vec<(Register, i32)>,
        confirm: Confirm,
    ) -> anyhow::Result<Changes> {
        let id = servo.address.id;
        writes.retain(|&(register, value)| servo.get(register) != value);
        // The id and bit rate come last, since they move the servo.
        writes.sort_by_key(|&(register, _)| (register == BAUD_RATE, register == ID));
        let mut changes = Vec::new();
        for &(register, to) in &writes {
            let from = servo.get(register);
            info!("servo {id}: {} {from} → {to}", register.name);
            changes.push(Change { register: register.name, from, to });
        }
        let mut backup = None;
        if writes.iter().any(|(register, _)| register.address < RAM_START) {
            ensure!(
                servo.get(TORQUE_ENABLE) == 0,
                "the EEPROM is locked while the servo holds; run `tendon park`, or hold the arm and run `tendon park --release`"
            );
            ensure!(confirm(), "nothing was written; answer y, or add --yes");
            let path = backup.insert(servo.back_up()?).display();
            info!("The old settings are in {path}; `tendon servo restore` puts them back.");
        }
        self.apply(servo.address, &writes)?;
        Ok(Changes { id, changes, backup })
    }
}

fn check_write(register: Register, value: i32) -> anyhow::Result<()> {
    ensure!(register.writable, "{} is read-only", register.name);
    let fits = register.extract(register.address, &register.encode(value).collect::<Vec<_>>())
        == Some(value);
    ensure!(fits, "{value} does not fit in {}, which has {} bytes", register.name, register.size);
    // The EEPROM takes writes only with torque off. Torque on would send a servo to a stale goal.
    let is_allowed = register.address < RAM_START
        || SETTINGS_IN_RAM.contains(&register)
        || (register == TORQUE_ENABLE && value == 0);
    ensure!(is_allowed, "that would move the arm past every limit check; use `tendon jog`");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_goal_can_be_written_and_torque_only_goes_off() {
        let goals: Vec<_> = REGISTERS.iter().filter(|r| r.name.starts_with("Goal")).collect();
        assert_eq!(goals.len(), 4);
        for (register, value) in
            goals.into_iter().map(|goal| (*goal, 0)).chain([(TORQUE_ENABLE, 1)])
        {
            let refusal = check_write(register, value).unwrap_err().to_string();
            assert!(refusal.contains("tendon jog"), "{}", register.name);
        }
        for (register, value) in [(TORQUE_ENABLE, 0), (LED, 1), (RETURN_DELAY_TIME, 0)] {
            assert!(check_write(register, value).is_ok(), "{}", register.name);
        }
    }
}
