//! Registers and ratings of the XM430-W350 and XL430-W250, from the ROBOTIS e-Manual.

use std::f64::consts::TAU;

/// Encoder ticks in one turn.
pub const TICKS_PER_TURN: i32 = 4096;
/// The angle of one encoder tick.
pub const RADIANS_PER_TICK: f64 = TAU / TICKS_PER_TURN as f64;
/// One unit of a velocity register (0.229 rpm), in rad/s.
pub const VELOCITY_UNIT: f64 = 0.229 * TAU / 60.0;
/// The PWM value for the full supply voltage.
pub const FULL_PWM: i32 = 885;
/// Addresses below this are EEPROM, writable only with torque off.
pub const RAM_START: u16 = 64;

/// One entry of a servo's control table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    /// The manual's name.
    pub name: &'static str,
    /// Its first byte.
    pub address: u16,
    /// Its width in bytes.
    pub size: usize,
    /// Whether the value is two's complement.
    pub signed: bool,
    /// Whether a host may write it.
    pub writable: bool,
}

impl Register {
    /// The address just past this register.
    pub const fn end(self) -> u16 {
        self.address + self.size as u16
    }

    /// Picks this register out of `block`, which was read from address `start`.
    #[inline]
    pub fn extract(self, start: u16, block: &[u8]) -> Option<i32> {
        let offset = usize::from(self.address.checked_sub(start)?);
        let bytes = block.get(offset..offset + self.size)?;
        let negative = self.signed && bytes.last()? & 0x80 != 0;
        let mut wide = [if negative { 0xFF } else { 0 }; 4];
        wide[..self.size].copy_from_slice(bytes);
        Some(i32::from_le_bytes(wide))
    }

    /// The wire bytes of `value`.
    pub fn encode(self, value: i32) -> impl Iterator<Item = u8> {
        value.to_le_bytes().into_iter().take(self.size)
    }
}

macro_rules! registers {
    ($($constant:ident $name:literal $address:literal $type:ident $writable:literal;)*) => {
        $(#[doc = $name]
        pub const $constant: Register = Register {
            name: $name,
            address: $address,
            size: size_of::<$type>(),
            signed: $type::MIN != 0,
            writable: $writable,
        };)*
        /// Every register, in address order.
        pub const REGISTERS: &[Register] = &[$($constant),*];
    };
}

registers! {
    MODEL_NUMBER "Model Number" 0 u16 false;
    FIRMWARE_VERSION "Firmware Version" 6 u8 false;
    ID "ID" 7 u8 true;
    BAUD_RATE "Baud Rate" 8 u8 true;
    RETURN_DELAY_TIME "Return Delay Time" 9 u8 true;
    DRIVE_MODE "Drive Mode" 10 u8 true;
    OPERATING_MODE "Operating Mode" 11 u8 true;
    SECONDARY_ID "Secondary ID" 12 u8 true;
    PROTOCOL_TYPE "Protocol Type" 13 u8 true;
    HOMING_OFFSET "Homing Offset" 20 i32 true;
    MOVING_THRESHOLD "Moving Threshold" 24 u32 true;
    TEMPERATURE_LIMIT "Temperature Limit" 31 u8 true;
    MAX_VOLTAGE_LIMIT "Max Voltage Limit" 32 u16 true;
    MIN_VOLTAGE_LIMIT "Min Voltage Limit" 34 u16 true;
    PWM_LIMIT "PWM Limit" 36 u16 true;
    CURRENT_LIMIT "Current Limit" 38 u16 true;
    VELOCITY_LIMIT "Velocity Limit" 44 u32 true;
    MAX_POSITION_LIMIT "Max Position Limit" 48 u32 true;
    MIN_POSITION_LIMIT "Min Position Limit" 52 u32 true;
    SHUTDOWN "Shutdown" 63 u8 true;
    TORQUE_ENABLE "Torque Enable" 64 u8 true;
    LED "LED" 65 u8 true;
    STATUS_RETURN_LEVEL "Status Return Level" 68 u8 true;
    HARDWARE_ERROR_STATUS "Hardware Error Status" 70 u8 false;
    VELOCITY_I_GAIN "Velocity I Gain" 76 u16 true;
    VELOCITY_P_GAIN "Velocity P Gain" 78 u16 true;
    POSITION_D_GAIN "Position D Gain" 80 u16 true;
    POSITION_I_GAIN "Position I Gain" 82 u16 true;
    POSITION_P_GAIN "Position P Gain" 84 u16 true;
    BUS_WATCHDOG "Bus Watchdog" 98 i8 true;
    GOAL_PWM "Goal PWM" 100 i16 true;
    GOAL_CURRENT "Goal Current" 102 i16 true;
    GOAL_VELOCITY "Goal Velocity" 104 i32 true;
    PROFILE_ACCELERATION "Profile Acceleration" 108 u32 true;
    PROFILE_VELOCITY "Profile Velocity" 112 u32 true;
    GOAL_POSITION "Goal Position" 116 i32 true;
    REALTIME_TICK "Realtime Tick" 120 u16 false;
    MOVING "Moving" 122 u8 false;
    PRESENT_PWM "Present PWM" 124 i16 false;
    PRESENT_EFFORT "Present Current or Load" 126 i16 false;
    PRESENT_VELOCITY "Present Velocity" 128 i32 false;
    PRESENT_POSITION "Present Position" 132 i32 false;
    PRESENT_INPUT_VOLTAGE "Present Input Voltage" 144 u16 false;
    PRESENT_TEMPERATURE "Present Temperature" 146 u8 false;
}

/// Bits of [`DRIVE_MODE`].
pub mod drive_mode {
    /// Positions count the other way.
    pub const REVERSE: i32 = 1;
    /// The profile registers are milliseconds.
    pub const TIMED_PROFILE: i32 = 4;
    /// Writing a goal turns torque on.
    pub const TORQUE_ON_BY_GOAL: i32 = 8;
}

/// Values of [`OPERATING_MODE`].
#[allow(missing_docs)]
pub mod operating_mode {
    pub const VELOCITY: i32 = 1;
    pub const POSITION: i32 = 3;
    pub const PWM: i32 = 16;
}

/// Bits of [`HARDWARE_ERROR_STATUS`] and [`SHUTDOWN`].
#[allow(missing_docs)]
pub mod hardware_error {
    pub const VOLTAGE: u8 = 1;
    pub const HEAT: u8 = 4;
    pub const ENCODER: u8 = 8;
    pub const ELECTRICAL: u8 = 16;
    pub const OVERLOAD: u8 = 32;

    /// The bits that are set, in words.
    pub fn describe(bits: u8) -> String {
        let names = [
            (VOLTAGE, "voltage"),
            (HEAT, "heat"),
            (ENCODER, "encoder"),
            (ELECTRICAL, "electrical"),
            (OVERLOAD, "overload"),
        ];
        let set: Vec<_> =
            names.iter().filter(|(bit, _)| bits & bit != 0).map(|(_, name)| *name).collect();
        if set.is_empty() { "cause unread".into() } else { set.join(", ") }
    }
}

/// Bit rates, indexed by [`BAUD_RATE`].
pub const BAUD_RATES: [u32; 8] =
    [9600, 57_600, 115_200, 1_000_000, 2_000_000, 3_000_000, 4_000_000, 4_500_000];
/// The bit rate of a servo fresh from the factory.
pub const FACTORY_BAUD: u32 = 57_600;

/// A kind of servo, with its ratings at 12 V.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Model {
    /// The maker's name for it.
    pub name: &'static str,
    /// Its [`MODEL_NUMBER`].
    pub number: u16,
    /// N·m.
    pub stall_torque: f64,
    /// A.
    pub stall_current: f64,
    /// rad/s.
    pub free_speed: f64,
    /// N·m for one unit of [`PRESENT_EFFORT`].
    pub torque_per_effort: f64,
    /// The factory's [`POSITION_P_GAIN`].
    pub p_gain: i32,
    /// The factory's [`POSITION_D_GAIN`].
    pub d_gain: i32,
    /// The factory's [`TEMPERATURE_LIMIT`], °C.
    pub temperature_limit: u8,
    /// The factory's voltage limits, 0.1 V.
    pub voltage_limits: (i32, i32),
}

/// Reports current, in units of 2.69 mA.
pub const XM430_W350: Model = Model {
    name: "XM430-W350",
    number: 1020,
    stall_torque: 4.1,
    stall_current: 2.3,
    free_speed: 46.0 * TAU / 60.0,
    torque_per_effort: 0.00269 * 1.78,
    p_gain: 800,
    d_gain: 0,
    temperature_limit: 80,
    voltage_limits: (95, 160),
};

/// Reports an inferred load, in units of 0.1% of stall.
pub const XL430_W250: Model = Model {
    name: "XL430-W250",
    number: 1060,
    stall_torque: 1.5,
    stall_current: 1.4,
    free_speed: 61.0 * TAU / 60.0,
    torque_per_effort: 0.0015,
    p_gain: 640,
    d_gain: 4000,
    temperature_limit: 72,
    voltage_limits: (60, 140),
};
