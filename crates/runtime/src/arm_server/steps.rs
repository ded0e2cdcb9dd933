//! Turns a client's targets into actions that the control loop will take.

use anyhow::ensure;
use nalgebra::Vector3;
use tendon_motion::arm::JOINTS;
use tendon_motion::kinematics::{RotationRule, ToolPose};
use tendon_motion::safety::{Limits, MAX_STEP_METRES, MAX_STEP_RADIANS, check_actions};
use tendon_remote::server::Target;
use tendon_types::{Action, ToolState};

use crate::Rig;
use crate::typed::check_angles;

/// A step may take this many times its own time, since clients send unevenly.
const CATCH_UP: f64 = 1.5;

/// Where `target` lies, if a displacement is made from `start`.
pub fn state_of(target: Target, start: &ToolPose, rig: &Rig) -> anyhow::Result<ToolState> {
    let state = match target {
        Target::By(action) => {
            start.step(&action, RotationRule::Add, &start.position).state(action.opening())
        }
        Target::Pose(state) => check_angles(&state[3..6]).map(|()| state)?,
        Target::Joints(joints, opening) => {
            for ((joint, (low, high)), angle) in
                JOINTS.iter().zip(rig.limits.joint_range).zip(joints)
            {
                ensure!(
                    (low..=high).contains(&angle),
                    "{angle} is outside the {} joint's range; give {low:.2} to {high:.2} radians",
                    joint.name
                );
            }
            ToolPose::from_joints(&joints).state(opening)
        }
    };
    ensure!(
        check_actions(&[Action([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, state.opening()])]).is_ok(),
        "the gripper's value is {}; give 0 (closed) to 1 (open)",
        state.opening()
    );
    Ok(state)
}

/// Refuses a step that no sound client sends. `last` is the target that it asked for before.
pub fn check_length(target: Target, goal: &ToolState, last: [ToolState; 2]) -> anyhow::Result<()> {
    let is_short = |action| check_actions(&[action]).is_ok();
    let fits = match target {
        Target::By(action) => is_short(action),
        _ => last.iter().any(|from| is_short(Action::between(from, goal, goal.opening()))),
    };
    ensure!(
        fits,
        "a step may be {MAX_STEP_METRES} m and {MAX_STEP_RADIANS} rad at most; check the units, or use go_to"
    );
    Ok(())
}

/// As much of `action` as one step may hold, and whether that is less than all. A step of `seconds`
/// is not waited for, and the loop holds several. If each took longer, they would carry the arm on
/// long after its client had gone.
pub fn shortened(mut action: Action, seconds: Option<f64>, limits: &Limits) -> (Action, bool) {
    let time = seconds.map_or(f64::INFINITY, |seconds| CATCH_UP * seconds / limits.pace);
    let metres = MAX_STEP_METRES.min(time * limits.tool_speed);
    let radians = MAX_STEP_RADIANS.min(time * limits.joint_speed);
    let length = |first: usize| Vector3::from_row_slice(&action[first..first + 3]).norm();
    let excess = (length(0) / metres).max(length(3) / radians);
    if excess > 1.0 {
        // A hair more, for rounding.
        action[..6].iter_mut().for_each(|value| *value /= excess * (1.0 + 1e-9));
    }
    (action, excess > 1.0)
}
