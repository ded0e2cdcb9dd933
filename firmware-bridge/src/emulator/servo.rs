//! One servo's firmware: its position loop, protections and reaction to writes.

use super::motor::Motor;
use super::table::Table;
use crate::control_table::*;

const WATCHDOG_UNIT_SECONDS: f64 = 0.02;

/// An emulated X-series servo. Angles are the horn's, counter-clockwise from tick 2048.
///
/// The position loop is proportional only, and a profile limits speed but not acceleration.
#[derive(Clone)]
pub struct Servo {
    /// How many times stiffer the position loop is than the manual's P/128 makes it. The lag
    /// behind a moving goal is not affected.
    pub stiffness: f64,
    /// The supply, in volts.
    pub volts: f64,
    /// Hears everything and answers nothing.
    pub mute: bool,
    model: Model,
    table: Table,
    motor: Motor,
    angle: f64,
    speed: f64,
    duty: f64,
    /// Where the profile has got to, and how fast it goes, in ticks and ticks per second.
    profile: (f64, f64),
    uptime: f64,
    last_heard: f64,
}

impl Servo {
    /// A servo with factory settings.
    pub fn new(model: Model) -> Self {
        Self {
            stiffness: 1.0,
            volts: 12.0,
            mute: false,
            table: Table::factory(&model),
            model,
            motor: Motor::cold(),
            angle: 0.0,
            speed: 0.0,
            duty: 0.0,
            profile: (0.0, f64::INFINITY),
            uptime: 0.0,
            last_heard: 0.0,
        }
    }

    /// A register's value, as a host would read it now.
    #[inline]
    pub fn get(&self, register: Register) -> i32 {
        let sign = self.direction();
        match register.address {
            120 => (self.uptime * 1000.0) as i32 % 32768,
            122 => i32::from(
                self.speed.abs() / VELOCITY_UNIT > f64::from(self.table.get(MOVING_THRESHOLD)),
            ),
            124 => (self.duty * f64::from(FULL_PWM)).round() as i32,
            126 => (sign * self.motor.sensed_torque / self.model.torque_per_effort).round() as i32,
            128 => (sign * self.speed / VELOCITY_UNIT).round() as i32,
            132 => self.position().round() as i32,
            144 => (self.volts * 10.0).round() as i32,
            146 => self.motor.celsius as i32,
            _ => self.table.get(register),
        }
    }

    /// Sets a register from the inside, whatever the locks and limits say.
    pub fn set(&mut self, register: Register, value: i32) {
        self.table.set(register, value);
        self.react_to(register);
    }

    /// Sets the winding's temperature.
    pub fn set_celsius(&mut self, celsius: f64) {
        self.motor.celsius = celsius;
    }

    /// Tells the servo where the mechanism has put its horn.
    pub fn set_horn(&mut self, angle: f64, speed: f64) {
        self.angle = angle;
        self.speed = speed;
    }

    /// Sets bits of Hardware Error Status, which cut torque if Shutdown lists them.
    pub fn raise(&mut self, bits: u8) {
        self.table
            .set(HARDWARE_ERROR_STATUS, self.table.get(HARDWARE_ERROR_STATUS) | i32::from(bits));
        self.react_to(TORQUE_ENABLE);
    }

    /// Restarts, as after a reboot instruction or a dip in power: RAM is reset and torque is off.
    pub fn restart(&mut self) {
        self.table.reset_ram(&self.model);
        self.uptime = 0.0;
        self.last_heard = 0.0;
    }

    /// Whether the motor is powered.
    pub fn has_torque(&self) -> bool {
        self.table.get(TORQUE_ENABLE) != 0
    }

    /// Runs for `dt` seconds, and returns the torque on the horn in N·m.
    pub fn run(&mut self, dt: f64) -> f64 {
        self.uptime += dt;
        let duty = self.has_torque().then(|| self.control(dt));
        self.duty = duty.unwrap_or(0.0);
        let drive = duty.map(|duty| self.direction() * duty * self.volts / 12.0);
        let torque = self.motor.run(&self.model, drive, self.speed, dt);
        self.protect();
        torque
    }

    pub(super) fn hear(&mut self) {
        self.last_heard = self.uptime;
    }

    pub(super) fn read(&mut self, address: usize, block: &mut [u8]) -> Result<(), u8> {
        for register in [
            REALTIME_TICK,
            MOVING,
            PRESENT_PWM,
            PRESENT_EFFORT,
            PRESENT_VELOCITY,
            PRESENT_POSITION,
            PRESENT_INPUT_VOLTAGE,
            PRESENT_TEMPERATURE,
        ] {
            self.table.set(register, self.get(register));
        }
        self.table.read(address, block)
    }

    pub(super) fn write(&mut self, address: usize, data: &[u8]) -> Result<(), u8> {
        for register in self.table.write(address, data)? {
            if register == GOAL_POSITION
                && self.drive_mode(drive_mode::TORQUE_ON_BY_GOAL)
                && !self.has_torque()
            {
                self.set(TORQUE_ENABLE, 1);
            }
            self.react_to(register);
        }
        Ok(())
    }

    fn react_to(&mut self, register: Register) {
        let is_shut_down = self.table.get(HARDWARE_ERROR_STATUS) & self.table.get(SHUTDOWN) != 0;
        match register {
            OPERATING_MODE => self.table.reset_for_mode(&self.model),
            TORQUE_ENABLE if is_shut_down => self.table.set(TORQUE_ENABLE, 0),
            TORQUE_ENABLE | GOAL_POSITION | PROFILE_VELOCITY => self.plan_profile(),
            _ => {}
        }
    }

    /// The goal survives torque going off and on: the manual does not promise otherwise.
    fn plan_profile(&mut self) {
        let setting = f64::from(self.table.get(PROFILE_VELOCITY));
        let distance = (f64::from(self.table.get(GOAL_POSITION)) - self.profile.0).abs();
        self.profile.1 = if setting == 0.0 {
            f64::INFINITY
        } else if self.drive_mode(drive_mode::TIMED_PROFILE) {
            distance / (setting / 1000.0)
        } else {
            setting * VELOCITY_UNIT / RADIANS_PER_TICK
        };
    }

    fn control(&mut self, dt: f64) -> f64 {
        let goal_duty = f64::from(self.table.get(GOAL_PWM)) / f64::from(FULL_PWM);
        let back_emf = self.direction() * self.speed / self.model.free_speed;
        let tripped = self.table.get(BUS_WATCHDOG) < 0;
        let demand = match self.table.get(OPERATING_MODE) {
            operating_mode::PWM => return if tripped { 0.0 } else { goal_duty },
            operating_mode::VELOCITY => {
                f64::from(self.table.get(GOAL_VELOCITY)) * VELOCITY_UNIT / self.model.free_speed
            }
            _ => {
                let reach = if tripped { 0.0 } else { self.profile.1 * dt };
                self.profile.0 += (f64::from(self.table.get(GOAL_POSITION)) - self.profile.0)
                    .clamp(-reach, reach);
                let gain = f64::from(self.table.get(POSITION_P_GAIN)) / 128.0 / f64::from(FULL_PWM);
                gain * (self.profile.0 - self.position())
            }
        };
        (back_emf + self.stiffness * (demand - back_emf)).clamp(-goal_duty.abs(), goal_duty.abs())
    }

    fn protect(&mut self) {
        if !self.has_torque() {
            self.profile.0 = self.position();
        }
        let watchdog = self.table.get(BUS_WATCHDOG);
        let patience = f64::from(watchdog) * WATCHDOG_UNIT_SECONDS;
        if watchdog > 0 && self.has_torque() && self.uptime - self.last_heard > patience {
            self.table.set(BUS_WATCHDOG, -1);
        }
        if self.motor.is_overloaded() {
            self.raise(hardware_error::OVERLOAD);
        }
        if self.motor.celsius > f64::from(self.table.get(TEMPERATURE_LIMIT)) {
            self.raise(hardware_error::HEAT);
        }
        let allowed = self.table.get(MIN_VOLTAGE_LIMIT)..=self.table.get(MAX_VOLTAGE_LIMIT);
        if !allowed.contains(&((self.volts * 10.0) as i32)) {
            self.raise(hardware_error::VOLTAGE);
        }
    }

    fn drive_mode(&self, bit: i32) -> bool {
        self.table.get(DRIVE_MODE) & bit != 0
    }

    fn direction(&self) -> f64 {
        if self.drive_mode(drive_mode::REVERSE) { -1.0 } else { 1.0 }
    }

    fn position(&self) -> f64 {
        let offset = self.table.get(HOMING_OFFSET);
        let ignored = self.table.get(OPERATING_MODE) == operating_mode::POSITION
            && offset.unsigned_abs() > 1024;
        let offset = if ignored { 0.0 } else { f64::from(offset) };
        f64::from(TICKS_PER_TURN / 2) + self.direction() * (self.angle / RADIANS_PER_TICK + offset)
    }
}
