//! Joins the path, its smoothing and the sag correction into one set-point a tick.

use super::messages::Finished;
use super::path::{Milestones, Path};
use super::sag::SagCorrection;
use super::smoother::Smoother;
use crate::arm::Joints;
use crate::kinematics::tool_position;
use crate::safety::{Limits, SetPoint};

pub(super) struct Planner {
    pub path: Path,
    pub sag: SagCorrection,
    smooth_path: Smoother,
    smooth_correction: Smoother,
}

impl Planner {
    pub fn new(limits: &Limits, held: &SetPoint) -> Self {
        Self {
            path: Path::new(&held.joints),
            sag: SagCorrection::new(held),
            smooth_path: Smoother::new(limits, &held.joints),
            smooth_correction: Smoother::new(limits, &held.correction),
        }
    }

    pub fn advance(&mut self, limits: &Limits, measured: &Joints) -> (SetPoint, Milestones) {
        let milestones = self.path.advance(limits, &tool_position(measured));
        let correction = self.sag.advance(self.path.joints(), limits);
        let set_point = SetPoint {
            joints: self.smooth_path.push(self.path.joints()),
            correction: self.smooth_correction.push(&correction),
        };
        (set_point, milestones)
    }

    /// Goes on from where the gate has stopped the arm. Returns the action that was cut short.
    pub fn restart_at(&mut self, held: &SetPoint) -> Option<Finished> {
        self.sag = SagCorrection::new(held);
        self.smooth_path.rest_at(&held.joints);
        self.smooth_correction.rest_at(&held.correction);
        self.path.restart_at(&held.joints)
    }

    pub fn delay_ticks(&self) -> usize {
        self.smooth_path.delay_ticks()
    }
}
