//! What the camera and the arm's own sensors have shown during one step of a plan.

use std::collections::VecDeque;
use std::time::Duration;

use image::RgbImage;
use tendon_camera::Glance;
use tendon_motion::control::Report;
use tendon_planner::Grip;
use tendon_types::ToolState;

/// So many frames in a row, each after a move, must agree for the scene to be at rest.
const REST_FRAMES: usize = 4;
/// The share of the picture that a policy which has finished still changes, by trembling.
const REST_CHANGE: f64 = 0.01;
/// Fingers that are closing on nothing squeeze too, but do not stay so still for so long.
const GRASP_PLAY: f64 = 0.02;
const GRASP_TIME: Duration = Duration::from_millis(300);

/// The default is a step that has not begun.
#[derive(Default)]
pub struct Activity {
    first: Option<Glance>,
    /// Newest first, each with the arm's state at the time.
    recent: VecDeque<(Glance, ToolState)>,
    state: ToolState,
    is_holding: bool,
    /// When squeezing fingers last came to a stop, and at what opening.
    grasp: Option<(Duration, f64)>,
    has_held: bool,
}

impl Activity {
    /// For the step after this one, which may begin by letting go of what is held.
    pub fn next(&self) -> Self {
        Self { has_held: self.has_held && self.is_holding, ..Self::default() }
    }

    pub fn feel(&mut self, report: &Report) {
        self.state = report.measured_state();
        self.is_holding = report.is_holding();
        let opening = report.readings.opening();
        self.grasp.take_if(|(_, first)| !self.is_holding || (opening - *first).abs() > GRASP_PLAY);
        if self.is_holding {
            let (since, _) = *self.grasp.get_or_insert((report.time, opening));
            self.has_held |= report.time.saturating_sub(since) >= GRASP_TIME;
        }
    }

    pub fn see(&mut self, frame: &RgbImage) {
        let glance = Glance::at(frame);
        self.first.get_or_insert_with(|| glance.clone());
        self.recent.push_front((glance, self.state));
        self.recent.truncate(REST_FRAMES);
    }

    /// Before another try at the same step, whose frames must come to rest afresh.
    pub fn forget_rest(&mut self) {
        self.recent.clear();
    }

    /// Whether neither the picture nor the arm has changed over the last few moves.
    pub fn is_at_rest(&self) -> bool {
        let near_newest = |(glance, state): &(Glance, ToolState)| {
            let (newest_glance, newest) = &self.recent[0];
            state.is_near(newest, 0.008, 0.08, 0.1)
                && glance.changed_share(newest_glance) <= REST_CHANGE
        };
        self.recent.len() == REST_FRAMES && self.recent.iter().all(near_newest)
    }

    /// What shows, without understanding the picture, that the step cannot be done.
    pub fn objection(&self, grip: Option<Grip>) -> Option<&'static str> {
        let is_unchanged = || {
            let frames = self.first.as_ref().zip(self.recent.front());
            frames.is_none_or(|(first, (newest, _))| first.changed_share(newest) <= REST_CHANGE)
        };
        match grip {
            Some(Grip::Holds) if !self.is_holding => Some("the gripper holds nothing"),
            Some(Grip::LetsGo) if self.is_holding => Some("the gripper has not let go"),
            Some(Grip::LetsGo) if !self.has_held => Some("the gripper grasped nothing"),
            None if is_unchanged() => Some("the picture has not changed"),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_may_let_go_of_what_the_one_before_picked_up() {
        let after = |is_holding| {
            let before = Activity { is_holding, has_held: true, ..Activity::default() };
            before.next().objection(Some(Grip::LetsGo))
        };
        assert_eq!((after(true), after(false)), (None, Some("the gripper grasped nothing")));
    }
}
