//! An arm without servos: it goes where it is sent, give or take a settling error.

use nalgebra::Vector3;
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use tendon_motion::arm::gripper::{CLOSED_OFFSET, offset_for};
use tendon_motion::kinematics::{ToolPose, inverse};

use crate::{ArmState, Tabletop};

/// The corners of Emma-X's workspace.
const LOWEST: Vector3<f64> = Vector3::new(0.10, -0.20, -0.01);
const HIGHEST: Vector3<f64> = Vector3::new(0.45, 0.25, 0.30);
/// The standard deviation of where the arm comes to rest, in metres and radians.
const SETTLING_ERROR: (f64, f64) = (0.0008, 0.008);
const TICKS_PER_STEP: u32 = 10;
const TICK_SECONDS: f64 = 0.04;

pub fn gaussian(rng: &mut impl Rng, deviation: f64) -> Vector3<f64> {
    Vector3::from_fn(|_, _| deviation * rng.sample::<f64, _>(StandardNormal))
}

pub struct IdealArm {
    pub state: ArmState,
    pub target: ToolPose,
}

impl IdealArm {
    /// An arm that has come to rest in `state`.
    pub fn resting(state: ArmState) -> Self {
        Self { state, target: ToolPose::from_isometry(&state.base_from_tool()) }
    }

    /// Adds a move and a turn to the target, and goes there while the fingers go to `opening`.
    /// A target out of reach is refused, as on the real arm.
    pub fn act(
        &mut self,
        table: &mut Tabletop,
        (step, turn): (Vector3<f64>, Vector3<f64>),
        opening: f64,
        rng: &mut ChaCha8Rng,
    ) {
        let position = (self.target.position + step).sup(&LOWEST).inf(&HIGHEST);
        let angles = Vector3::from(self.target.angles) + turn;
        let settled = ToolPose {
            position: position + gaussian(rng, SETTLING_ERROR.0),
            angles: (angles + gaussian(rng, SETTLING_ERROR.1)).into(),
        };
        let from = self.state;
        let Ok(joints) = inverse(&settled.isometry(), &from.joints) else { return };
        self.target = ToolPose { position, angles: angles.into() };
        let fingers = offset_for(opening);
        for tick in 1..=TICKS_PER_STEP {
            let blend = |a: f64, b: f64| a + (b - a) * f64::from(tick) / f64::from(TICKS_PER_STEP);
            let stop = table.finger_stop().unwrap_or(CLOSED_OFFSET);
            self.state = ArmState {
                joints: std::array::from_fn(|joint| blend(from.joints[joint], joints[joint])),
                finger_offset: blend(from.finger_offset, fingers).max(stop),
                ..from
            };
            table.advance(&self.state, TICK_SECONDS);
        }
    }
}
