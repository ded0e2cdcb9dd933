//! Actions that no sound policy sends.

use nalgebra::Vector3;
use tendon_types::Action;

use super::Cause;

/// The longest step. The longest in the Bridge episodes that we have is 0.07 m.
pub const MAX_STEP_METRES: f64 = 0.1;
/// The largest turn in a step. The largest in those episodes is 0.7 rad.
pub const MAX_STEP_RADIANS: f64 = 0.8;
/// Emma-X's own code fills an action with this when it cannot parse an answer.
pub const PARSE_FAILURE_VALUE: f64 = -100.0;
/// Regressed gripper values stray a little past 0..1. Far past, the convention is another one.
pub const GRIPPER_VALUES: std::ops::RangeInclusive<f64> = -0.5..=1.5;

/// Judges a whole chunk, so that none of it runs if any of it is broken.
pub fn check_actions(actions: &[Action]) -> Result<(), Cause> {
    actions.iter().try_for_each(|action| {
        let [dx, dy, dz, droll, dpitch, dyaw, gripper] = action.0;
        // Each comparison is false for NaN.
        let sane = Vector3::new(dx, dy, dz).norm() <= MAX_STEP_METRES
            && Vector3::new(droll, dpitch, dyaw).norm() <= MAX_STEP_RADIANS
            && GRIPPER_VALUES.contains(&gripper);
        if sane {
            Ok(())
        } else if action[..6] == [PARSE_FAILURE_VALUE; 6] {
            Err(Cause::ParseFailure)
        } else {
            Err(Cause::AbsurdAction)
        }
    })
}
