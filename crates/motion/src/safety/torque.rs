//! The torque that each joint should need, given its pose and motion.

use firmware_bridge::control_table::FULL_PWM;

use super::Limits;
use crate::DT;
use crate::arm::{JOINTS, Joints};
use crate::kinematics::loads;

/// The masses may be a quarter heavier than the maker's figures.
const HEAVIEST: f64 = 1.25;
/// Gear friction can carry much of a standing load, so the current may show as little as this.
const LIGHTEST: f64 = 0.5;
/// Each servo's rotor, seen through its gears, kg·m². An estimate.
const ROTOR_INERTIA: f64 = 0.015;
/// For each servo and rad/s: drag, and the ripple from goals that come in steps, N·m.
const DRAG: f64 = 0.5;
/// A joint trails its goal by about this long, in seconds, and so does the torque that moves it.
const SERVO_LAG: f64 = 0.045;
/// The share of a peak in speed or acceleration that still counts a tick later.
const FADE: f64 = 0.9;
/// The PWM cap sits this many allowances above the expected torque, so the monitor trips first.
const CAP_ALLOWANCES: f64 = 1.5;

/// For each joint, the range of torque that gravity, a payload and its motion explain.
#[derive(Clone, Copy, Debug, Default)]
pub struct TorqueBand {
    low: Joints,
    high: Joints,
    speed: Joints,
    recent_speed: Joints,
    recent_acceleration: Joints,
}

impl TorqueBand {
    /// Moves on one tick, to the measured `joints` and the goals' `speed`. After a `pause` in the
    /// stream of goals, the servos have stopped and will start again abruptly.
    pub fn update(&mut self, limits: &Limits, joints: &Joints, speed: &Joints, pause: bool) {
        let loads = loads(joints);
        for (joint, spec) in JOINTS.iter().enumerate() {
            let servos = spec.servos.len() as f64;
            let acceleration = if pause {
                speed[joint] / SERVO_LAG
            } else {
                (speed[joint] - self.speed[joint]) / DT
            };
            self.recent_acceleration[joint] =
                acceleration.abs().max(self.recent_acceleration[joint] * FADE);
            self.recent_speed[joint] = speed[joint].abs().max(self.recent_speed[joint] * FADE);

            let inertia = loads.inertia[joint] * limits.mass_scale * HEAVIEST
                + loads.inertia_per_kg[joint] * limits.payload
                + ROTOR_INERTIA * servos;
            let moving = inertia * self.recent_acceleration[joint]
                + DRAG * servos * self.recent_speed[joint];
            let gravity = loads.gravity[joint] * limits.mass_scale;
            let (light, heavy) = (gravity * LIGHTEST, gravity * HEAVIEST);
            let payload = loads.gravity_per_kg[joint] * limits.payload;
            self.low[joint] = light.min(heavy) + payload.min(0.0) - moving;
            self.high[joint] = light.max(heavy) + payload.max(0.0) + moving;
        }
        self.speed = *speed;
    }

    /// How far `torque` is outside the joint's band, N·m: negative inside.
    pub fn unexplained(&self, joint: usize, torque: f64) -> f64 {
        (self.low[joint] - torque).max(torque - self.high[joint])
    }

    /// The Goal PWM that lets a joint do what is expected and little more. The servo enforces it, even
    /// if the host is gone. `working` of the joint's servos share the load.
    pub fn pwm_cap(&self, limits: &Limits, joint: usize, working: usize) -> i32 {
        let model = &JOINTS[joint].master().model;
        let torque = self.high[joint].max(-self.low[joint])
            + CAP_ALLOWANCES * limits.torque_allowance[joint];
        let duty = torque / working.max(1) as f64 / model.stall_torque
            + self.recent_speed[joint] / model.free_speed;
        (duty * f64::from(FULL_PWM)) as i32
    }
}
