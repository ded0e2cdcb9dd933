//! Lifts the goals by what gravity takes: the servos have no integral term.
//!
//! At rest, each joint's remaining error is added to its correction, in slow, bounded rounds. The
//! corrections also show how soft the servos are, and that predicts how they change in a move.

use crate::DT;
use crate::arm::{JOINTS, Joints, MAX_SAG, largest_difference};
use crate::kinematics::{forward, loads};
use crate::safety::{Limits, SetPoint};

/// rad/s.
const RATE: f64 = 0.15;
/// The most that one round adds, in radians.
const ROUND: f64 = 0.03;
/// Rounds after each move. Together they reach [`MAX_SAG`], and then the wait for arrival ends.
const ROUNDS: u32 = 10;
/// Close enough, in metres and radians: the arm's rated repeatability, and a few ticks.
const ARRIVED: (f64, f64) = (0.001, 0.008);
/// Radians per N·m on one servo. Without friction it would be 0.053.
const MAX_COMPLIANCE: f64 = 0.08;

pub(super) struct SagCorrection {
    correction: Joints,
    /// What the present round has still to add.
    owed: Joints,
    rounds_left: u32,
    compliance: f64,
    /// Gravity's torque on each joint's servo, at `joints`.
    load: Joints,
    joints: Joints,
}

impl SagCorrection {
    pub fn new(held: &SetPoint) -> Self {
        let mut sag = Self {
            correction: held.correction,
            owed: [0.0; 6],
            rounds_left: 0,
            compliance: 0.0,
            load: load_at(&held.joints),
            joints: held.joints,
        };
        sag.learn_compliance();
        sag
    }

    /// The correction for this tick, with the path at `joints`.
    pub fn advance(&mut self, joints: &Joints, limits: &Limits) -> Joints {
        if *joints == self.joints && self.owed == [0.0; 6] {
            return self.correction;
        }
        let load = load_at(joints);
        if largest_difference(joints, &self.joints) > 0.0 {
            self.rounds_left = ROUNDS;
        }
        for (joint, (low, high)) in limits.joint_range.iter().enumerate() {
            let paid = self.owed[joint].clamp(-RATE * DT, RATE * DT);
            self.owed[joint] -= paid;
            let wanted =
                self.correction[joint] + paid + self.compliance * (load[joint] - self.load[joint]);
            // Just inside the bound, so that rounding in the smoother cannot pass it.
            let bound = MAX_SAG * 0.999;
            self.correction[joint] = wanted
                .max((low - joints[joint]).clamp(-bound, 0.0))
                .min((high - joints[joint]).clamp(0.0, bound));
        }
        (self.load, self.joints) = (load, *joints);
        self.correction
    }

    /// With the arm still at `measured`, starts a round if one is needed and any is left.
    pub fn start_round(&mut self, measured: &Joints) -> bool {
        let error = forward(&self.joints).inv_mul(&forward(measured));
        self.learn_compliance();
        if self.rounds_left == 0
            || (error.translation.vector.norm() <= ARRIVED.0 && error.rotation.angle() <= ARRIVED.1)
        {
            self.rounds_left = 0;
            return false;
        }
        self.rounds_left -= 1;
        self.owed = std::array::from_fn(|joint| {
            (self.joints[joint] - measured[joint]).clamp(-ROUND, ROUND)
        });
        true
    }

    /// Fits correction = compliance × load by least squares.
    fn learn_compliance(&mut self) {
        let along: f64 = self
            .load
            .iter()
            .zip(&self.correction)
            .map(|(load, correction)| load * correction)
            .sum();
        let squared: f64 = self.load.iter().map(|load| load * load).sum();
        // The constant keeps a nearly balanced pose from giving a wild estimate.
        self.compliance = (along / (squared + 0.05)).clamp(0.0, MAX_COMPLIANCE);
    }
}

fn load_at(joints: &Joints) -> Joints {
    let gravity = loads(joints).gravity;
    std::array::from_fn(|joint| gravity[joint] / JOINTS[joint].servos.len() as f64)
}
