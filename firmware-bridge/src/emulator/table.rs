//! A control table's bytes, and the rules for writing them.

use crate::control_table::*;
use crate::packet::status_error;

const INDIRECT_ADDRESSES: usize = 168;
const INDIRECT_DATA: usize = 224;
const INDIRECT_SLOTS: usize = 28;
pub(super) const SIZE: usize = INDIRECT_DATA + INDIRECT_SLOTS;

#[derive(Clone)]
pub(super) struct Table([u8; SIZE]);

impl Table {
    pub fn factory(model: &Model) -> Self {
        let mut table = Self([0; SIZE]);
        for (register, value) in [
            (MODEL_NUMBER, model.number.into()),
            (FIRMWARE_VERSION, 46),
            (ID, 1),
            (BAUD_RATE, 1),
            (RETURN_DELAY_TIME, 250),
            (OPERATING_MODE, operating_mode::POSITION),
            (SECONDARY_ID, 255),
            (PROTOCOL_TYPE, 2),
            (MOVING_THRESHOLD, 10),
            (TEMPERATURE_LIMIT, model.temperature_limit.into()),
            (MIN_VOLTAGE_LIMIT, model.voltage_limits.0),
            (MAX_VOLTAGE_LIMIT, model.voltage_limits.1),
            (PWM_LIMIT, FULL_PWM),
            (CURRENT_LIMIT, if *model == XM430_W350 { 1193 } else { 0 }),
            (VELOCITY_LIMIT, (model.free_speed / VELOCITY_UNIT) as i32),
            (MAX_POSITION_LIMIT, TICKS_PER_TURN - 1),
            (SHUTDOWN, 52),
        ] {
            table.set(register, value);
        }
        table.reset_ram(model);
        table
    }

    pub fn reset_ram(&mut self, model: &Model) {
        self.0[usize::from(RAM_START)..].fill(0);
        self.set(STATUS_RETURN_LEVEL, 2);
        for slot in 0..INDIRECT_SLOTS {
            self.0[INDIRECT_ADDRESSES + 2 * slot] = (INDIRECT_DATA + slot) as u8;
        }
        self.reset_for_mode(model);
    }

    pub fn reset_for_mode(&mut self, model: &Model) {
        self.set(POSITION_P_GAIN, model.p_gain);
        self.set(POSITION_I_GAIN, 0);
        self.set(POSITION_D_GAIN, model.d_gain);
        self.set(PROFILE_ACCELERATION, 0);
        self.set(PROFILE_VELOCITY, 0);
        self.set(GOAL_PWM, self.get(PWM_LIMIT));
    }

    #[inline]
    pub fn get(&self, register: Register) -> i32 {
        register.extract(0, &self.0).unwrap_or_default()
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: i32) {
        self.0[register.address.into()..register.end().into()]
            .copy_from_slice(&value.to_le_bytes()[..register.size]);
    }

    pub fn read(&self, address: usize, block: &mut [u8]) -> Result<(), u8> {
        for (offset, byte) in block.iter_mut().enumerate() {
            *byte = self.0[self.resolve(address + offset)?];
        }
        Ok(())
    }

    /// Applies a host's write, whole or not at all, and returns the registers that it touched.
    pub fn write(
        &mut self,
        address: usize,
        data: &[u8],
    ) -> Result<impl Iterator<Item = Register> + use<>, u8> {
        let mut written = self.clone();
        let mut touched = [false; SIZE];
        for (offset, &byte) in data.iter().enumerate() {
            let target = self.resolve(address + offset)?;
            written.0[target] = byte;
            touched[target] = true;
        }
        let registers = REGISTERS.iter().copied().filter(move |register| {
            touched[register.address.into()..register.end().into()].contains(&true)
        });
        for register in registers.clone() {
            if touched[register.address.into()..register.end().into()].contains(&false) {
                return Err(status_error::DATA_LENGTH);
            }
            self.permit(register, written.get(register))?;
        }
        *self = written;
        Ok(registers)
    }

    fn resolve(&self, address: usize) -> Result<usize, u8> {
        let target = match address {
            INDIRECT_DATA..SIZE => {
                let pointer = INDIRECT_ADDRESSES + 2 * (address - INDIRECT_DATA);
                usize::from(u16::from_le_bytes([self.0[pointer], self.0[pointer + 1]]))
            }
            _ => address,
        };
        if target < SIZE { Ok(target) } else { Err(status_error::ACCESS) }
    }

    fn permit(&self, register: Register, value: i32) -> Result<(), u8> {
        let locked = register.address < RAM_START && self.get(TORQUE_ENABLE) != 0;
        let is_goal = [GOAL_PWM, GOAL_VELOCITY, GOAL_POSITION].contains(&register);
        if !register.writable || locked {
            return Err(status_error::ACCESS);
        }
        let in_range = match register {
            ID => value <= 252,
            BAUD_RATE => (value as usize) < BAUD_RATES.len(),
            OPERATING_MODE => [0, 1, 3, 4, 5, 16].contains(&value),
            TORQUE_ENABLE | LED => value <= 1,
            STATUS_RETURN_LEVEL => value <= 2,
            PWM_LIMIT => value <= FULL_PWM,
            BUS_WATCHDOG => value >= 0,
            MIN_POSITION_LIMIT | MAX_POSITION_LIMIT => (0..TICKS_PER_TURN).contains(&value),
            _ => !is_goal || self.get(BUS_WATCHDOG) >= 0,
        };
        let in_limits = match register {
            GOAL_PWM => value.abs() <= self.get(PWM_LIMIT),
            GOAL_POSITION if self.get(OPERATING_MODE) == operating_mode::POSITION => {
                (self.get(MIN_POSITION_LIMIT)..=self.get(MAX_POSITION_LIMIT)).contains(&value)
            }
            _ => true,
        };
        match (in_range, in_limits) {
            (false, _) => Err(status_error::DATA_RANGE),
            (_, false) => Err(status_error::DATA_LIMIT),
            _ => Ok(()),
        }
    }
}
