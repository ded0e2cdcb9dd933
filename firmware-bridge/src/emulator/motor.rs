//! A geared DC motor: torque from duty and speed, and the heat that follows.
//!
//! The maker rates only stall and free speed. The thermal and overload figures are estimates.

use crate::control_table::{FULL_PWM, Model, XL430_W250};

const AMBIENT_CELSIUS: f64 = 25.0;
/// Steady rise per squared ampere.
const CELSIUS_PER_AMP_SQUARED: f64 = 35.0;
const THERMAL_SECONDS: f64 = 300.0;
/// The reported current is smoothed over about this long.
const SENSOR_SECONDS: f64 = 0.005;
/// Users report that the gripper shuts down after about three seconds of stall above 500 PWM.
const XL430_OVERLOAD: f64 = 500.0 / FULL_PWM as f64;
/// Bridge's shoulder servos were allowed 1.7 of their 2.3 A, so theirs is no lower.
const XM430_OVERLOAD: f64 = 0.75;
const OVERLOAD_SECONDS: f64 = 3.0;

#[derive(Clone)]
pub(super) struct Motor {
    pub celsius: f64,
    pub sensed_torque: f64,
    overloaded_for: f64,
}

impl Motor {
    pub fn cold() -> Self {
        Self { celsius: AMBIENT_CELSIUS, sensed_torque: 0.0, overloaded_for: 0.0 }
    }

    /// The torque at `duty` (`None`: unpowered) and `speed`, over the next `dt` seconds.
    pub fn run(&mut self, model: &Model, duty: Option<f64>, speed: f64, dt: f64) -> f64 {
        let share = duty.map_or(0.0, |duty| duty - speed / model.free_speed);
        let torque = share * model.stall_torque;
        let steady =
            AMBIENT_CELSIUS + CELSIUS_PER_AMP_SQUARED * (share * model.stall_current).powi(2);
        self.celsius += (steady - self.celsius) * dt / THERMAL_SECONDS;
        self.sensed_torque += (torque - self.sensed_torque) * (dt / SENSOR_SECONDS).min(1.0);
        // Left to decay, the value would turn subnormal and slow every step.
        if self.sensed_torque.abs() < 1e-12 {
            self.sensed_torque = 0.0;
        }
        let overload =
            if model.number == XL430_W250.number { XL430_OVERLOAD } else { XM430_OVERLOAD };
        self.overloaded_for = if share.abs() > overload { self.overloaded_for + dt } else { 0.0 };
        torque
    }

    pub fn is_overloaded(&self) -> bool {
        self.overloaded_for >= OVERLOAD_SECONDS
    }
}
