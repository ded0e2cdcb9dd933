//! Learns how far from its goal each joint stops, from the servos' own current as the arm moves.
//!
//! A Kalman filter holds the masses, the payload and the friction. It helps to notice a touch, but
//! has no say in a stop, so nothing that it learns can hide a collision or invent one.

use firmware_bridge::control_table::{FULL_PWM, RADIANS_PER_TICK};
use nalgebra::{SMatrix, SVector};

use crate::arm::{JOINTS, Joint, Joints, ROTOR_INERTIA, Readings};
use crate::kinematics::{Friction, Loads, loads, mass_matrix};
use crate::safety::{Limits, Lowering};

/// Places in the state. Each joint then has an offset for each direction, N·m.
const MASS: usize = 0;
const FRICTION: usize = 1;
const PAYLOAD: usize = 2;
const DRY: usize = 3;
const OFFSETS: usize = 4;
const STATES: usize = OFFSETS + 12;
type State = SVector<f64, STATES>;

/// Halfway between new gears and worn ones.
const USUAL_FRICTION: Friction = Friction { share: 0.6, dry: 0.11 };
/// Standard deviations of the first four states, before `calibrate load` and after.
const DOUBT: [f64; 4] = [0.1, 0.35, 0.08, 0.06];
const CALIBRATED_DOUBT: [f64; 4] = [0.02, 0.04, 0.1, 0.02];
const OFFSET_DOUBT: f64 = 0.03;
/// How far each may wander in a tick of motion. The payload's is also for a tick of the fingers'.
const DRIFT: [f64; 4] = [0.001, 0.002, 0.001, 0.0005];
const OFFSET_DRIFT: f64 = 0.002;
const GRASP_DRIFT: f64 = 0.03;
/// Standard deviations.
const SURE: f64 = 2.5;
/// A joint that stands may need this share more friction to break loose than it showed while sliding.
const STICTION: f64 = 0.12;
/// Bounds on the first four states, and on an offset.
const LEAST: [f64; 4] = [0.5, 0.0, -0.02, 0.0];
const MOST: [f64; 4] = [1.7, 1.3, 0.6, 0.35];
const MOST_OFFSET: f64 = 0.15;
/// How far one servo's torque is from the model's while it slides, and once it has stopped, N·m.
const SLIDING_NOISE: f64 = 0.15;
const STOPPED_NOISE: f64 = 0.04;
/// Friction falls with speed, so a sample counts half at this many rad/s.
const FAST: f64 = 0.25;
/// A joint's stiffness is learnt once it has stood for this many ticks, from about this many.
const STANDING_TICKS: u32 = 3;
const STIFFNESS_MEMORY: f64 = 50.0;
/// Smaller errors than this, in radians, are too few of the encoder's ticks. A joint that has shown
/// none larger is taken to be as stiff as the others, which count as one such sample.
const LEAST_ERROR: f64 = 0.012;
/// A damped spring overshoots a smoothed stop by this share of what its speed covers in the time by
/// which its swing outlasts its lag.
const COASTING: f64 = 1.25;

/// Fits torque = stiffness × error for one joint, as a share of the manual's stiffness.
#[derive(Clone, Copy, Default)]
struct Stiffness {
    product: f64,
    error_squared: f64,
}

#[derive(Clone, Copy, Default)]
struct Track {
    stiffness: Stiffness,
    angle: f64,
    standing_ticks: u32,
    /// The way that the encoder last moved.
    direction: f64,
    /// How far it has moved that way since it last rested.
    slid: f64,
    /// Twins share one goal, so the pair settles about the middle of their gap.
    half_gap: f64,
}

pub(super) struct Estimator {
    state: State,
    covariance: SMatrix<f64, STATES, STATES>,
    tracks: [Track; 6],
    opening: f64,
}

impl Estimator {
    pub fn new(limits: &Limits, readings: &Readings) -> Self {
        let friction = limits.friction.unwrap_or(USUAL_FRICTION);
        let doubt = if limits.friction.is_some() { CALIBRATED_DOUBT } else { DOUBT };
        Self {
            state: extended([limits.mass_scale, friction.share, 0.0, friction.dry], 0.0),
            covariance: variances(doubt, OFFSET_DOUBT),
            tracks: readings.joints().map(|angle| Track { angle, ..Track::default() }),
            opening: readings.opening(),
        }
    }

    /// How far beyond `joints` the goals must be for the arm to stop there. `directions` are the ways
    /// that the joints last moved, from −1 to 1.
    pub fn sag(&self, joints: &Joints, directions: &Joints) -> Joints {
        let loads = loads(joints);
        std::array::from_fn(|joint| {
            let [low, high] = self.friction_band(&loads, joint);
            low + (high - low) * (directions[joint] + 1.0) / 2.0 + self.tracks[joint].half_gap
        })
    }

    /// How far momentum would carry each joint if its goal stopped now. Friction keeps it there.
    pub fn coasting(&self, joints: &Joints, speeds: &Joints) -> Joints {
        let (loads, state) = (loads(joints), &self.state);
        let masses = mass_matrix(joints, state[MASS], state[PAYLOAD]);
        let friction = Friction { share: state[FRICTION], dry: state[DRY] };
        std::array::from_fn(|joint| {
            let (spec, stiffness) = (&JOINTS[joint], self.stiffness(joint));
            let is_lowering =
                loads.gravity[joint] * speeds[joint].signum() < -friction.dry * spec.size();
            let gearing = if is_lowering { friction.lowering() } else { friction.lifting() };
            let inertia = masses[(joint, joint)] + ROTOR_INERTIA * spec.size();
            let swing = (inertia * gearing / stiffness).sqrt();
            let model = spec.master().model;
            let lag = spec.servos.len() as f64 * model.stall_torque / model.free_speed / stiffness;
            let [low, high] = self.friction_band(&loads, joint);
            let most = (high - low).max(0.0);
            (COASTING * (swing - lag).max(0.0) * speeds[joint]).clamp(-most, most)
        })
    }

    /// The least that the servos surely do when they lower the bare arm at `joints`.
    pub fn lowering(&self, joints: &Joints) -> Lowering {
        let loads = Loads { gravity_per_kg: [0.0; 6], ..loads(joints) };
        let doubt = |slopes: State| SURE * slopes.dot(&(self.covariance * slopes)).sqrt();
        let torques = std::array::from_fn(|joint| {
            let up = loads.gravity[joint].signum();
            let (torque, slopes) = self.predict(&loads, joint, -up);
            up * torque
                - doubt(slopes)
                - STICTION * self.state[FRICTION] * loads.gravity[joint].abs()
        });
        let share = Friction { share: self.state[FRICTION], dry: 0.0 }.lowering();
        let by_friction = extended([0.0, Friction::LIFTING_PART - 1.0, 0.0, 0.0], 0.0);
        Lowering { share: share - doubt(by_friction), torques }
    }

    /// Takes one tick's readings, which answer the `goals` that were moving at `speed`.
    pub fn observe(&mut self, readings: &Readings, goals: &Joints, speed: &Joints, is_free: bool) {
        let (measured, gaps) = (readings.joints(), readings.twin_gaps());
        if (std::mem::replace(&mut self.opening, readings.opening()) - self.opening).abs() > 0.002 {
            let variance = &mut self.covariance[(PAYLOAD, PAYLOAD)];
            *variance =
                (*variance + GRASP_DRIFT.powi(2)).min(DOUBT[PAYLOAD].powi(2).max(*variance));
        }
        let mut here = None;
        for (joint, spec) in JOINTS.iter().enumerate() {
            let Some(torque) = readings.joint_torque(joint) else { continue };
            let track = &mut self.tracks[joint];
            let step = measured[joint] - std::mem::replace(&mut track.angle, measured[joint]);
            let half_gap = f64::from(gaps[joint].clamp(-12, 12)) * RADIANS_PER_TICK / 2.0;
            track.half_gap += (half_gap - track.half_gap) / STIFFNESS_MEMORY;
            let own_speed = readings.servos[spec.servos[0]].speed.abs();
            track.standing_ticks =
                if step == 0.0 { track.standing_ticks.saturating_add(1) } else { 0 };
            if is_free && track.standing_ticks >= STANDING_TICKS {
                let error = goals[joint] - measured[joint] - half_gap;
                track.stiffness.add(error, torque / manual_stiffness(spec));
            }
            if step == 0.0 {
                continue;
            }
            let goes_on = std::mem::replace(&mut track.direction, step.signum()) == step.signum();
            track.slid = step.abs() + if goes_on { track.slid } else { 0.0 };
            if is_free && goes_on && step * speed[joint] > 0.0 {
                let loads = here.get_or_insert_with(|| {
                    self.covariance += variances(DRIFT, OFFSET_DRIFT);
                    loads(&measured)
                });
                let noise = SLIDING_NOISE
                    * (1.0 + (speed[joint].abs().max(own_speed) / FAST).powi(2)).sqrt();
                self.update(loads, joint, torque, noise);
            }
        }
    }

    /// A joint that has slid to a stop shows just what the next move must allow for, unless it coasted.
    pub fn observe_stop(&mut self, readings: &Readings, directions: &Joints, coasted: &Joints) {
        let loads = loads(&readings.joints());
        for (joint, direction) in directions.iter().enumerate() {
            let track = &mut self.tracks[joint];
            let has_slid = std::mem::take(&mut track.slid) > 3.5 * RADIANS_PER_TICK
                && track.direction == *direction
                && coasted[joint].abs() < RADIANS_PER_TICK;
            if let Some(torque) = readings.joint_torque(joint).filter(|_| has_slid) {
                self.update(&loads, joint, torque, STOPPED_NOISE);
            }
        }
    }

    fn stiffness(&self, joint: usize) -> f64 {
        let pool = |all: Stiffness, track: &Track| Stiffness {
            product: all.product + track.stiffness.product,
            error_squared: all.error_squared + track.stiffness.error_squared,
        };
        let usual = self.tracks.iter().fold(Stiffness::default(), pool).share(1.0);
        self.tracks[joint].stiffness.share(usual) * manual_stiffness(&JOINTS[joint])
    }

    /// The errors at which the joint slides each way, in radians.
    fn friction_band(&self, loads: &Loads, joint: usize) -> [f64; 2] {
        [-1.0, 1.0].map(|way| self.predict(loads, joint, way).0 / self.stiffness(joint))
    }

    /// The torque at which the joint slides in `direction`, and how that changes with each state.
    fn predict(&self, loads: &Loads, joint: usize, direction: f64) -> (f64, State) {
        let (state, size) = (&self.state, JOINTS[joint].size());
        let load = state[MASS] * loads.gravity[joint]
            + state[PAYLOAD] * loads.gravity_per_kg[joint]
            + state[DRY] * direction * size;
        let is_lifting = load * direction > 0.0;
        let part = Friction::LIFTING_PART - f64::from(!is_lifting);
        let gearing = 1.0 + part * state[FRICTION];
        let slopes = [
            gearing * loads.gravity[joint],
            part * load,
            gearing * loads.gravity_per_kg[joint],
            gearing * direction * size,
        ];
        let mut slopes = extended(slopes, 0.0);
        let offset = OFFSETS + 2 * joint + usize::from(direction > 0.0);
        slopes[offset] = size;
        (gearing * load + size * state[offset], slopes)
    }

    fn update(&mut self, loads: &Loads, joint: usize, torque: f64, noise: f64) {
        let (expected, slopes) = self.predict(loads, joint, self.tracks[joint].direction);
        let spread = self.covariance * slopes;
        let variance = slopes.dot(&spread) + (noise * JOINTS[joint].size()).powi(2);
        self.state += spread * (torque - expected) / variance;
        self.covariance -= spread * spread.transpose() / variance;
        // A state that is held at its bound must hand its share back to those that moved with it. If
        // not, a payload that cannot fall below nothing would drive the masses ever higher.
        let (least, most) = (extended(LEAST, -MOST_OFFSET), extended(MOST, MOST_OFFSET));
        for index in 0..STATES {
            let beyond = self.state[index] - self.state[index].clamp(least[index], most[index]);
            self.state -= self.covariance.column(index) * beyond / self.covariance[(index, index)];
        }
        self.state = self.state.sup(&least).inf(&most);
    }
}

impl Stiffness {
    /// `implied` is the error that would give the joint's torque at the manual's stiffness.
    fn add(&mut self, error: f64, implied: f64) {
        let kept = 1.0 - 1.0 / STIFFNESS_MEMORY;
        if error.abs().max(implied.abs()) > LEAST_ERROR {
            self.product = kept * self.product + implied * error;
            self.error_squared = kept * self.error_squared + error * error;
        }
    }

    fn share(&self, usual: f64) -> f64 {
        let weight = LEAST_ERROR.powi(2);
        let fitted = (self.product + usual * weight) / (self.error_squared + weight);
        // Attaching replaces gains under a quarter of the factory's, so less than that is a bad fit.
        if fitted < 0.2 { usual } else { fitted.min(20.0) }
    }
}

/// N·m for each radian of error, at the factory's gain.
fn manual_stiffness(joint: &Joint) -> f64 {
    let model = joint.master().model;
    let duty_per_tick = f64::from(model.p_gain) / 128.0 / f64::from(FULL_PWM);
    joint.servos.len() as f64 * model.stall_torque * duty_per_tick / RADIANS_PER_TICK
}

fn extended(first: [f64; OFFSETS], offsets: f64) -> State {
    State::from_fn(|index, _| first.get(index).copied().unwrap_or(offsets))
}

fn variances(first: [f64; OFFSETS], offsets: f64) -> SMatrix<f64, STATES, STATES> {
    SMatrix::from_diagonal(&extended(first, offsets).map(|deviation| deviation * deviation))
}
