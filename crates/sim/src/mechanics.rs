//! What the servos drive: gears with friction, the links, and what blocks them.
//!
//! Coriolis forces and backlash are left out. All figures other than the links' are estimates.

use std::f64::consts::FRAC_PI_2;
use std::time::Duration;

use firmware_bridge::emulator::Servo;
use nalgebra::{Matrix6, Vector3, Vector6};
use tendon_motion::arm::{GRIPPER, JOINTS, Joints, SERVOS, gripper, poses};

use crate::links::{Point, Posture};

pub(crate) const STEP: Duration = Duration::from_millis(1);
const DT: f64 = STEP.as_secs_f64();
/// One servo's rotor, seen through its gears, kg·m².
const ROTOR_INERTIA: f64 = 0.013;
/// What it takes to turn an unpowered servo, N·m.
const BACKDRIVE_FRICTION: f64 = 0.25;
/// The maker rates torque after the gears have taken their share, so the motor itself gives more:
/// by this much of the friction's share.
const RATED_LOSS: f64 = 0.15;
/// A third of the load's friction is gone well above this speed, rad/s.
const STRIBECK_SPEED: f64 = 0.7;
/// The masses change slowly, so they are worked out once in this many steps.
const STEPS_PER_POSTURE: u32 = 5;
/// At each fingertip: N/m, N·s/m, and the coefficient of friction.
const TABLE_STIFFNESS: f64 = 20_000.0;
const TABLE_DAMPING: f64 = 60.0;
const TABLE_FRICTION: f64 = 0.4;
/// A fingertip slower than this creeps and does not stick, m/s. It keeps the step stable.
const CREEP_SPEED: f64 = 0.02;
/// A fingertip is this much nearer the centre than its finger's carriage.
const FINGERTIP_INSET: f64 = 0.008;
const GRIPPER_FRICTION: f64 = 0.03;
const GRIPPER_TRAVEL: (f64, f64) = (-FRAC_PI_2, 1.27);
/// The joints' hard stops are this far past their limits.
const OVERTRAVEL: f64 = 0.02;
/// The cradle catches the arm within this of the sleep pose.
const CRADLE_REACH: f64 = 0.15;

/// How the simulated arm differs from the profile.
#[derive(Clone, Copy, Debug)]
pub struct Physics {
    /// See [`Servo::stiffness`]. At 1 it is the manual's.
    pub stiffness: f64,
    /// Scales every link's mass.
    pub mass_scale: f64,
    /// Dry friction in each powered XM430, N·m.
    pub friction: f64,
    /// Further friction at rest, as a share of the load on the gears.
    pub friction_share: f64,
}

impl Physics {
    /// The stiffness of a tired arm on a low supply.
    pub const SOFT: f64 = 0.75;
    /// Servos far better than the manual's: the tool sags only the maker's 5 to 8 mm.
    pub const STIFF: Self =
        Self { stiffness: 4.0, mass_scale: 1.0, friction: 0.05, friction_share: 0.0 };
}

impl Default for Physics {
    fn default() -> Self {
        // Interbotix's tuning has friction at 0.4 to 0.6 of the load, which includes the dry part.
        Self { stiffness: 1.0, mass_scale: 1.0, friction: 0.1, friction_share: 0.35 }
    }
}

/// What holds from one [`Posture`] to the next.
#[derive(Clone, Debug, Default)]
struct Dynamics {
    steps_left: u32,
    joints: Vector6<f64>,
    inverse_mass: Matrix6<f64>,
    weight: Vector6<f64>,
    fingertips: [Point; 2],
}

/// The arm's true state, and what the surroundings do to it.
#[derive(Clone, Debug, Default)]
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
    /// The height of a table that pushes back on the fingertips.
    pub table: Option<f64>,
    /// How hard it does, N.
    pub table_force: f64,
    /// Masses and friction.
    pub physics: Physics,
    dynamics: Dynamics,
    /// What friction and the stops gave each joint in the last step, N·m.
    reactions: Vector6<f64>,
    horn: f64,
    horn_speed: f64,
}

impl Mechanics {
    pub(crate) fn new(physics: Physics) -> Self {
        Self { joints: poses::SLEEP, physics, horn: gripper::horn_angle(0.02), ..Self::default() }
    }

    /// Each finger's distance from the centre.
    pub fn finger_offset(&self) -> f64 {
        gripper::finger_offset(self.horn)
    }

    /// Runs the servos and the links for one [`STEP`].
    pub(crate) fn step(&mut self, servos: &mut [Servo], held_kg: f64, held_offset: Option<f64>) {
        if self.dynamics.steps_left == 0 {
            self.dynamics = self.dynamics_here(self.payload + held_kg);
        }
        self.dynamics.steps_left -= 1;
        self.move_links(servos);

        let obstacle =
            self.finger_stop.or(held_offset).map_or(GRIPPER_TRAVEL.0, gripper::horn_angle);
        let torque = servos[GRIPPER].run(DT);
        let stops = (obstacle.min(self.horn), GRIPPER_TRAVEL.1);
        let free = self.horn_speed + torque / ROTOR_INERTIA * DT;
        let friction = GRIPPER_FRICTION / ROTOR_INERTIA * DT;
        self.horn_speed = speed_after(self.horn, free, friction, stops);
        self.horn += self.horn_speed * DT;
        self.turn_horns(servos);
    }

    /// Puts the links at `joints`, at rest.
    pub(crate) fn place(&mut self, joints: &Joints) {
        (self.joints, self.speeds) = (*joints, [0.0; 6]);
        self.dynamics.steps_left = 0;
    }

    fn dynamics_here(&self, payload: f64) -> Dynamics {
        let posture = Posture::new(&self.joints);
        let (mut mass, weight) = posture.mass_and_weight(self.physics.mass_scale, payload);
        for (joint, spec) in JOINTS.iter().enumerate() {
            mass[(joint, joint)] += ROTOR_INERTIA * spec.servos.len() as f64;
        }
        Dynamics {
            steps_left: STEPS_PER_POSTURE,
            joints: self.joints.into(),
            inverse_mass: mass.cholesky().expect("every joint has inertia").inverse(),
            weight: if self.supported { Vector6::zeros() } else { weight },
            fingertips: posture.fingertips(self.finger_offset() - FINGERTIP_INSET),
        }
    }

    fn move_links(&mut self, servos: &mut [Servo]) {
        let Physics { friction: dry, friction_share, .. } = self.physics;
        let mut drive = Vector6::<f64>::zeros();
        let mut friction = [0.0; 6];
        for (joint, spec) in JOINTS.iter().enumerate() {
            for &index in spec.servos {
                let rated = mounting(index) * servos[index].run(DT);
                let size = SERVOS[index].model.stall_torque / SERVOS[0].model.stall_torque;
                drive[joint] += rated * (1.0 + RATED_LOSS * friction_share);
                friction[joint] +=
                    if servos[index].has_torque() { dry * size } else { BACKDRIVE_FRICTION };
            }
            // What a stop bears does not pass through the gears.
            let through_gears = (drive[joint] + self.reactions[joint]).abs();
            let load = through_gears.min(friction[joint] + 2.5 * drive[joint].abs());
            let slowness = 1.0 / (1.0 + (self.speeds[joint] / STRIBECK_SPEED).powi(2));
            friction[joint] += friction_share * load * (2.0 + slowness) / 3.0;
        }
        let outside = self.dynamics.weight + Vector6::from(self.push) + self.push_of_table();
        let yields = self.dynamics.inverse_mass * DT;
        let mut speeds = Vector6::from(self.speeds) + yields * (drive + outside + self.reactions);
        // Gauss-Seidel, starting from the last step's reactions.
        for joint in (0..6).chain(0..6) {
            let give = yields[(joint, joint)];
            let free = speeds[joint] - give * self.reactions[joint];
            let (angle, stops) = (self.joints[joint], self.stops(joint));
            let speed = speed_after(angle, free, friction[joint] * give, stops);
            let reaction = (speed - free) / give;
            speeds += yields.column(joint) * (reaction - self.reactions[joint]);
            self.reactions[joint] = reaction;
        }
        for joint in 0..6 {
            let angle = self.joints[joint];
            self.speeds[joint] = speed_after(angle, speeds[joint], 1e-9, self.stops(joint));
            self.joints[joint] += self.speeds[joint] * DT;
        }
    }

    fn stops(&self, joint: usize) -> (f64, f64) {
        let on_cradle = self.joints[0].abs() < 0.3
            && self.joints[1] < poses::SLEEP[1] + CRADLE_REACH
            && self.joints[2] > poses::SLEEP[2] - CRADLE_REACH;
        let (angle, (low, high)) = (self.joints[joint], JOINTS[joint].range());
        match joint {
            _ if self.blocked[joint] => (angle, angle),
            1 if on_cradle => (poses::SLEEP[1].min(angle), high),
            2 if on_cradle => (low, poses::SLEEP[2].max(angle)),
            _ => ((low - OVERTRAVEL).min(angle), (high + OVERTRAVEL).max(angle)),
        }
    }

    /// The table's torque on each joint.
    fn push_of_table(&mut self) -> Vector6<f64> {
        let mut torque = Vector6::zeros();
        self.table_force = 0.0;
        let Some(table) = self.table else { return torque };
        let turned = Vector6::from(self.joints) - self.dynamics.joints;
        for Point { place, jacobian } in &self.dynamics.fingertips {
            let depth = table - place.z - jacobian.row(2).tr_dot(&turned);
            if depth > 0.0 {
                let velocity = jacobian * Vector6::from(self.speeds);
                let normal = (TABLE_STIFFNESS * depth - TABLE_DAMPING * velocity.z).max(0.0);
                let slip = velocity.xy() / (velocity.xy().norm() + CREEP_SPEED);
                let direction = Vector3::z() - TABLE_FRICTION * slip.push(0.0);
                torque += jacobian.tr_mul(&(normal * direction));
                self.table_force += normal;
            }
        }
        torque
    }

    pub(crate) fn turn_horns(&self, servos: &mut [Servo]) {
        for (joint, spec) in JOINTS.iter().enumerate() {
            let angle = self.joints[joint] + self.horn_offsets[joint];
            let speed = self.speeds[joint];
            for &index in spec.servos {
                servos[index].set_horn(mounting(index) * angle, mounting(index) * speed);
            }
        }
        servos[GRIPPER].set_horn(self.horn + self.horn_offsets[6], self.horn_speed);
    }
}

fn mounting(servo: usize) -> f64 {
    if SERVOS[servo].reversed { -1.0 } else { 1.0 }
}

/// What is left of the `free` speed once friction has taken up to `friction`, between hard stops.
fn speed_after(angle: f64, free: f64, friction: f64, (low, high): (f64, f64)) -> f64 {
    (free - free.clamp(-friction, friction)).clamp((low - angle) / DT, (high - angle) / DT)
}
