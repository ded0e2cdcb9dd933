//! Leads each goal by what gravity and friction take: the servos have no integral term.
//!
//! A joint stops short of its goal by more when it lifts than when it lowers, and does not move at
//! all between the two. So the correction follows the way that each joint is going.

use super::estimator::Estimator;
use crate::arm::{Joints, MAX_SAG, Readings};
use crate::kinematics::{forward, loads};
use crate::safety::{Limits, SetPoint};

/// A joint's correction changes sides over this much of the tool's travel, in metres. A smaller
/// reversal is not worth crossing the friction for.
const REVERSAL: f64 = 0.0008;
/// Stands in for the lever of a joint that only turns the tool, in metres.
const LEAST_LEVER: f64 = 0.15;
/// Close enough, in metres and radians: little more than the arm's rated repeatability.
const ARRIVED: (f64, f64) = (0.0017, 0.012);
/// Trims after each move. More would only hunt.
const TRIMS: u32 = 4;
/// The most that one adds, in radians.
const MAX_TRIM: f64 = 0.06;

pub(super) struct SagCorrection {
    pub estimator: Estimator,
    /// The way that each joint last moved, from −1 to 1.
    directions: Joints,
    /// What was taken off the last correction for momentum.
    coasting: Joints,
    trims_left: u32,
}

impl SagCorrection {
    pub fn new(limits: &Limits, readings: &Readings) -> Self {
        Self {
            estimator: Estimator::new(limits, readings),
            directions: [0.0; 6],
            coasting: [0.0; 6],
            trims_left: 0,
        }
    }

    /// The set-point for the path's next small step, to `joints`. If the arm is to stop at the end of
    /// this move, `seconds` is how long the step takes.
    pub fn step(
        &mut self,
        from: &SetPoint,
        joints: Joints,
        seconds: Option<f64>,
        limits: &Limits,
    ) -> SetPoint {
        if crate::arm::largest_difference(&from.joints, &joints) < 1e-9 {
            return SetPoint { joints, ..*from };
        }
        for (joint, lever) in levers(&joints).into_iter().enumerate() {
            let turn = 2.0 * (joints[joint] - from.joints[joint]) * lever / REVERSAL;
            self.directions[joint] = (self.directions[joint] + turn).clamp(-1.0, 1.0);
        }
        self.trims_left = TRIMS;
        self.coasting = seconds.map_or([0.0; 6], |seconds| {
            let speeds =
                std::array::from_fn(|joint| (joints[joint] - from.joints[joint]) / seconds);
            self.estimator.coasting(&joints, &speeds)
        });
        let sag = self.estimator.sag(&joints, &self.directions);
        bounded(joints, std::array::from_fn(|joint| sag[joint] - self.coasting[joint]), limits)
    }

    /// After a stop nothing moves until it is asked to, not even the last millimetres.
    pub fn give_up(&mut self) {
        self.trims_left = 0;
    }

    /// With the arm still, a set-point that takes it the rest of the way, if it needs and may have one.
    pub fn trim(
        &mut self,
        at: &SetPoint,
        readings: &Readings,
        limits: &Limits,
    ) -> Option<SetPoint> {
        let measured = readings.joints();
        let miss = forward(&at.joints).inv_mul(&forward(&measured));
        let has_arrived =
            miss.translation.vector.norm() <= ARRIVED.0 && miss.rotation.angle() <= ARRIVED.1;
        self.trims_left = self.trims_left.checked_sub(1)?;
        self.estimator.observe_stop(
            readings,
            &self.directions,
            &std::mem::take(&mut self.coasting),
        );
        if has_arrived {
            self.trims_left = 0;
            return None;
        }
        let errors: Joints = std::array::from_fn(|joint| at.joints[joint] - measured[joint]);
        let (before, levers) = (self.directions, levers(&measured));
        let is_off = |joint: usize| errors[joint].abs() * levers[joint] > ARRIVED.0 / 2.0;
        for joint in (0..6).filter(|&joint| is_off(joint)) {
            self.directions[joint] = errors[joint].signum();
        }
        let predicted = self.estimator.sag(&at.joints, &self.directions);
        let correction = std::array::from_fn(|joint| {
            let pushed_on = at.correction[joint] + errors[joint].clamp(-MAX_TRIM, MAX_TRIM);
            let is_farther = (predicted[joint] - pushed_on) * errors[joint] > 0.0;
            match is_off(joint) {
                false => at.correction[joint],
                true if self.directions[joint] != before[joint] && is_farther => predicted[joint],
                true => pushed_on,
            }
        });
        Some(bounded(at.joints, correction, limits))
    }
}

fn levers(joints: &Joints) -> Joints {
    loads(joints).levers.map(|lever| lever.max(LEAST_LEVER))
}

fn bounded(joints: Joints, correction: Joints, limits: &Limits) -> SetPoint {
    let correction = std::array::from_fn(|joint| {
        let (low, high) = limits.joint_range[joint];
        correction[joint]
            .max((low + super::JOINT_MARGIN / 2.0 - joints[joint]).clamp(-MAX_SAG, 0.0))
            .min((high - super::JOINT_MARGIN / 2.0 - joints[joint]).clamp(0.0, MAX_SAG))
    });
    SetPoint { joints, correction }
}
