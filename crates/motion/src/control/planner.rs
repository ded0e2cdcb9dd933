//! Smooths the path into one set-point a tick.

use super::messages::Finished;
use super::path::{Milestones, Path};
use super::smoother::Smoother;
use crate::arm::{Joints, Readings};
use crate::kinematics::tool_position;
use crate::safety::{Limits, SetPoint};

pub(super) struct Planner {
    pub path: Path,
    smooth_path: Smoother,
    smooth_correction: Smoother,
}

impl Planner {
    pub fn new(limits: &Limits, held: &SetPoint, readings: &Readings) -> Self {
        Self {
            path: Path::new(limits, held, readings),
            smooth_path: Smoother::new(limits, &held.joints),
            smooth_correction: Smoother::new(limits, &held.correction),
        }
    }

    pub fn advance(&mut self, limits: &Limits, measured: &Joints) -> (SetPoint, Milestones) {
        let milestones = self.path.advance(limits, &tool_position(measured));
        let SetPoint { joints, correction } = self.path.set_point();
        let set_point = SetPoint {
            joints: self.smooth_path.push(joints),
            correction: self.smooth_correction.push(correction),
        };
        (set_point, milestones)
    }

    /// Goes on from where the gate has stopped the arm. Returns the action that was cut short.
    pub fn restart_at(&mut self, held: &SetPoint) -> Option<Finished> {
        self.smooth_path.rest_at(&held.joints);
        self.smooth_correction.rest_at(&held.correction);
        self.path.restart_at(held)
    }

    pub fn delay_ticks(&self) -> usize {
        self.smooth_path.delay_ticks()
    }
}
