//! The torque that each joint should need, given its pose and motion.

use firmware_bridge::control_table::FULL_PWM;
use nalgebra::Vector6;

use super::Limits;
use crate::DT;
use crate::arm::{JOINTS, Joints, ROTOR_INERTIA};
use crate::kinematics::{Friction, loads, mass_matrix};

/// The most friction that fits to real Dynamixels show. It stands in until the arm's is measured.
const WORST_FRICTION: Friction = Friction { share: 1.0, dry: 0.21 };
/// The links may weigh this much more than the maker's figures, which leave out the cables. A payload
/// is allowed as much, since it may be held beyond the tool point.
const HEAVIEST: f64 = 1.2;
const LIGHTEST: f64 = 0.7;
/// How far measured masses and friction may be out, as a share.
const CALIBRATION_ERROR: f64 = 0.1;
/// For each servo and rad/s: drag, and the ripple from goals that come in steps, N·m.
const DRAG: f64 = 0.2;
/// A joint trails its goal by about this long, in seconds, and so does the torque that moves it.
const SERVO_LAG: f64 = 0.045;
/// The share of a peak in speed or acceleration that still counts a tick later.
const FADE: f64 = 0.9;
/// The PWM cap sits this many allowances above the expected torque, so the monitor trips first.
const CAP_ALLOWANCES: f64 = 1.5;

/// What the servos have been seen to do while they lower the arm, at the least.
#[derive(Clone, Copy, Debug)]
pub struct Lowering {
    /// The share of a change in load that they feel.
    pub share: f64,
    /// The torque with which each joint resists gravity.
    pub torques: Joints,
}

/// One end of a joint's band, with torques counted in that end's direction.
#[derive(Clone, Copy, Debug, Default)]
struct Edge {
    /// The most that the joint should have to turn: negative where gravity turns it.
    load: f64,
    /// The most torque that this explains.
    torque: f64,
    /// The same, going by what the arm has been seen to do.
    likely_torque: f64,
}

/// For each joint, the range of torque that gravity, a payload, friction and its motion explain.
#[derive(Clone, Copy, Debug, Default)]
pub struct TorqueBand {
    /// Towards lower angles, then towards higher ones.
    edges: [[Edge; 2]; 6],
    /// The least share of a load that the servo feels while it lowers it.
    lowering: f64,
    seen: Option<Lowering>,
    levers: Joints,
    /// The torque that keeps each joint from falling, at the heaviest.
    holding: Joints,
    speed: Joints,
    recent_speed: Joints,
    recent_acceleration: Joints,
}

impl TorqueBand {
    /// Moves on one tick, to the measured `joints` and the set-point's `speed`. After a `pause` in
    /// the stream of goals, the servos have stopped and will start again abruptly.
    pub fn update(&mut self, limits: &Limits, joints: &Joints, speed: &Joints, pause: bool) {
        let loads = loads(joints);
        let (friction, heaviest, lightest) = match limits.friction {
            Some(measured) => (measured, 1.0 + CALIBRATION_ERROR, 1.0 - CALIBRATION_ERROR),
            None => (WORST_FRICTION, HEAVIEST, LIGHTEST),
        };
        self.lowering = friction.lowering();
        self.levers = loads.levers;
        for (joint, speed) in speed.iter().enumerate() {
            let acceleration =
                if pause { speed / SERVO_LAG } else { (speed - self.speed[joint]) / DT };
            self.recent_acceleration[joint] =
                acceleration.abs().max(self.recent_acceleration[joint] * FADE);
            self.recent_speed[joint] = speed.abs().max(self.recent_speed[joint] * FADE);
        }
        let inertia = mass_matrix(joints, limits.mass_scale * heaviest, limits.payload).abs()
            * Vector6::from(self.recent_acceleration);
        for (joint, spec) in JOINTS.iter().enumerate() {
            let gravity = loads.gravity[joint] * limits.mass_scale;
            let payload = loads.gravity_per_kg[joint] * limits.payload * HEAVIEST;
            let inertia =
                inertia[joint] + ROTOR_INERTIA * spec.size() * self.recent_acceleration[joint];
            let drag = DRAG * spec.servos.len() as f64 * self.recent_speed[joint];
            self.holding[joint] = gravity * heaviest + payload;
            self.edges[joint] = [-1.0, 1.0].map(|direction| {
                let weight = (direction * gravity * heaviest).max(direction * gravity * lightest)
                    + (direction * payload).max(0.0)
                    + inertia;
                let load = weight + friction.dry * spec.size();
                let torque = (load * friction.lifting()).max(load * friction.lowering());
                let seen = self.seen.filter(|_| load < 0.0);
                let likely = seen.map_or(torque, |seen| torque.min(inertia - seen.torques[joint]));
                Edge { load, torque: torque + drag, likely_torque: likely + drag }
            });
        }
        self.speed = *speed;
    }

    /// Takes in what the arm has shown, for [`Self::likely_push`].
    pub fn narrow(&mut self, seen: Lowering) {
        self.seen = Some(seen);
    }

    /// The torque with which the joint pushes on something, if it reports `torque`: zero inside the band.
    pub fn unexplained(&self, joint: usize, torque: f64) -> f64 {
        self.push(joint, torque, self.lowering, |edge| edge.torque)
    }

    /// The same, going by what the arm has shown. It notices a push sooner, but what was learnt may be
    /// wrong, so it must never stop the arm or decide what is learnt next.
    pub fn likely_push(&self, joint: usize, torque: f64) -> f64 {
        let lowering = self.lowering.max(self.seen.map_or(0.0, |seen| seen.share.min(1.0)));
        self.push(joint, torque, lowering, |edge| edge.likely_torque)
    }

    fn push(&self, joint: usize, torque: f64, lowering: f64, end: fn(Edge) -> f64) -> f64 {
        let beyond = |edge: Edge, torque: f64| {
            let excess = (torque - end(edge)).max(0.0);
            // While gravity does the pushing, friction hides part of it from the servo.
            let hidden = (excess / lowering).min(-edge.load).max(0.0);
            excess + hidden * (1.0 - lowering)
        };
        let [low, high] = self.edges[joint];
        beyond(high, torque) - beyond(low, -torque)
    }

    /// Whether `torque` on the joint works against a weight worth counting.
    pub fn is_lifting(&self, joint: usize, torque: f64) -> bool {
        self.holding[joint] * torque.signum() > WORST_FRICTION.dry
    }

    /// How far the tool is from the joint's axis.
    pub fn lever(&self, joint: usize) -> f64 {
        self.levers[joint]
    }

    /// The joint's greatest speed of late, rad/s.
    pub fn recent_speed(&self, joint: usize) -> f64 {
        self.recent_speed[joint]
    }

    /// The Goal PWM that lets a joint do what is expected and little more. The servo enforces it, even
    /// if the host is gone. `working` of the joint's servos share the load.
    pub fn pwm_cap(&self, limits: &Limits, joint: usize, working: usize) -> i32 {
        let [low, high] = self.edges[joint];
        let torque = high.torque.max(low.torque) + CAP_ALLOWANCES * limits.allowance(joint);
        pwm_for(joint, torque / working.max(1) as f64, self.recent_speed[joint])
    }

    /// The Goal PWM that only holds the joint up. If it was lifting with `torque`, that may be a load
    /// over the rating, which must not be dropped.
    pub fn pwm_to_hold(&self, joint: usize, torque: f64, working: usize) -> i32 {
        let holding = self.holding[joint].abs() + WORST_FRICTION.dry * JOINTS[joint].size();
        let torque =
            if self.is_lifting(joint, torque) { holding.max(torque.abs()) } else { holding };
        pwm_for(joint, torque / working.max(1) as f64, 0.0)
    }
}

/// What one of the joint's servos needs for `torque` at `speed`.
fn pwm_for(joint: usize, torque: f64, speed: f64) -> i32 {
    let model = &JOINTS[joint].master().model;
    ((torque / model.stall_torque + speed / model.free_speed) * f64::from(FULL_PWM)) as i32
}
