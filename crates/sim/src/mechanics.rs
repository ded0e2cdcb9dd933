//! The links that the servos drive: inertia, gravity, friction and what blocks them.
//!
//! Each joint has its own inertia; coupling between joints is left out. All figures other than the
//! link masses are estimates.

use std::f64::consts::FRAC_PI_2;

use firmware_bridge::emulator::Servo;
use tendon_motion::arm::{GRIPPER, JOINTS, Joints, SERVOS, gripper, poses};
use tendon_motion::kinematics::loads;

/// One servo's rotor, seen through its gears, kg·m².
const ROTOR_INERTIA: f64 = 0.013;
/// What it takes to turn an unpowered servo, N·m.
const BACKDRIVE_FRICTION: f64 = 0.25;
const GRIPPER_FRICTION: f64 = 0.03;
const GRIPPER_TRAVEL: (f64, f64) = (-FRAC_PI_2, 1.27);
/// The joints' hard stops are this far past their limits.
const OVERTRAVEL: f64 = 0.02;
/// The cradle catches the arm within this of the sleep pose.
const CRADLE_REACH: f64 = 0.15;

/// How the simulated arm differs from the profile.
#[derive(Clone, Copy, Debug)]
pub struct Physics {
    /// See [`Servo::stiffness`]. At 4 the tool sags the maker's 5 to 8 mm.
    pub stiffness: f64,
    /// Scales every link's mass.
    pub mass_scale: f64,
    /// Dry friction in each powered servo, N·m.
    pub friction: f64,
}

impl Physics {
    /// The stiffness at which the tool sags about 30 mm.
    pub const SOFT: f64 = 0.9;
}

impl Default for Physics {
    fn default() -> Self {
        Self { stiffness: 4.0, mass_scale: 1.0, friction: 0.05 }
    }
}

/// The arm's true state, and what the surroundings do to it.
#[derive(Clone, Debug)]
pub struct Mechanics {
    /// Joint angles.
    pub joints: Joints,
    /// Joint speeds.
    pub speeds: Joints,
    /// Something holds these joints fast.
    pub blocked: [bool; 6],
    /// Torque from outside on each joint, N·m.
    pub push: Joints,
    /// Someone carries the arm's weight.
    pub supported: bool,
    /// Mass at the tool, besides what the table's objects add, kg.
    pub payload: f64,
    /// The offset at which something, besides the table's objects, stops the fingers.
    pub finger_stop: Option<f64>,
    /// How far each joint's horn, then the gripper's, is mounted off: its servo reads that much more.
    pub horn_offsets: [f64; 7],
    /// Masses and friction.
    pub physics: Physics,
    horn: f64,
    horn_speed: f64,
}

impl Mechanics {
    pub(crate) fn new(physics: Physics) -> Self {
        Self {
            joints: poses::SLEEP,
            speeds: [0.0; 6],
            blocked: [false; 6],
            push: [0.0; 6],
            supported: false,
            payload: 0.0,
            finger_stop: None,
            horn_offsets: [0.0; 7],
            physics,
            horn: gripper::horn_angle(0.02),
            horn_speed: 0.0,
        }
    }

    /// Each finger's distance from the centre.
    pub fn finger_offset(&self) -> f64 {
        gripper::finger_offset(self.horn)
    }

    /// Runs the servos and the links for `dt` seconds.
    pub(crate) fn step(
        &mut self,
        servos: &mut [Servo],
        held_kg: f64,
        held_offset: Option<f64>,
        dt: f64,
    ) {
        let (loads, payload) = (loads(&self.joints), self.payload + held_kg);
        let on_cradle = self.joints[0].abs() < 0.3
            && self.joints[1] < poses::SLEEP[1] + CRADLE_REACH
            && self.joints[2] > poses::SLEEP[2] - CRADLE_REACH;
        for (joint, spec) in JOINTS.iter().enumerate() {
            let weight = loads.gravity[joint] * self.physics.mass_scale
                + loads.gravity_per_kg[joint] * payload;
            let mut torque = self.push[joint] - if self.supported { 0.0 } else { weight };
            let mut inertia = loads.inertia[joint] * self.physics.mass_scale
                + loads.inertia_per_kg[joint] * payload;
            let mut friction = 0.0;
            for &index in spec.servos {
                torque += mounting(index) * servos[index].run(dt);
                inertia += ROTOR_INERTIA;
                friction += if servos[index].has_torque() {
                    self.physics.friction
                } else {
                    BACKDRIVE_FRICTION
                };
            }
            let (angle, (low, high)) = (self.joints[joint], spec.range());
            let stops = match joint {
                _ if self.blocked[joint] => (angle, angle),
                1 if on_cradle => (poses::SLEEP[1].min(angle), high),
                2 if on_cradle => (low, poses::SLEEP[2].max(angle)),
                _ => (low - OVERTRAVEL, high + OVERTRAVEL),
            };
            (self.joints[joint], self.speeds[joint]) =
                slide(angle, self.speeds[joint], torque / inertia, friction / inertia, stops, dt);
        }

        let obstacle =
            self.finger_stop.or(held_offset).map_or(GRIPPER_TRAVEL.0, gripper::horn_angle);
        let torque = servos[GRIPPER].run(dt);
        let stops = (obstacle.min(self.horn), GRIPPER_TRAVEL.1);
        (self.horn, self.horn_speed) = slide(
            self.horn,
            self.horn_speed,
            torque / ROTOR_INERTIA,
            GRIPPER_FRICTION / ROTOR_INERTIA,
            stops,
            dt,
        );
        self.turn_horns(servos);
    }

    pub(crate) fn turn_horns(&self, servos: &mut [Servo]) {
        for (joint, spec) in JOINTS.iter().enumerate() {
            for &index in spec.servos {
                servos[index].set_horn(
                    mounting(index) * (self.joints[joint] + self.horn_offsets[joint]),
                    mounting(index) * self.speeds[joint],
                );
            }
        }
        servos[GRIPPER].set_horn(self.horn + self.horn_offsets[6], self.horn_speed);
    }
}

fn mounting(servo: usize) -> f64 {
    if SERVOS[servo].reversed { -1.0 } else { 1.0 }
}

/// One step of an axis with dry friction, between hard stops. Returns its angle and speed.
fn slide(
    angle: f64,
    speed: f64,
    acceleration: f64,
    friction: f64,
    (low, high): (f64, f64),
    dt: f64,
) -> (f64, f64) {
    let free = speed + acceleration * dt;
    let speed = free - free.clamp(-friction * dt, friction * dt);
    let next = angle + speed * dt;
    if (low..=high).contains(&next) { (next, speed) } else { (next.clamp(low, high), 0.0) }
}
