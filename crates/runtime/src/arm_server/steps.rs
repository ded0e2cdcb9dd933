//! Turns a client's targets into actions that the control loop will take.

use anyhow::ensure;
use tendon_motion::kinematics::{RotationRule, ToolPose};
use tendon_motion::safety::{GRIPPER_VALUES, MAX_STEP_METRES, MAX_STEP_RADIANS, check_actions};
use tendon_remote::server::Target;
use tendon_types::{Action, ToolState};

use crate::Rig;
use crate::typed::check_angles;

/// Where `target` lies, if a displacement is made from `start`.
pub fn state_of(target: Target, start: &ToolPose, rig: &Rig) -> anyhow::Result<ToolState> {
    let state = match target {
        Target::By(action) => {
            start.step(&action, RotationRule::Add, &start.position).state(action.opening())
        }
        Target::Pose(state) => check_angles(&state[3..6]).map(|()| state)?,
        Target::Joints(joints, opening) => {
            rig.check_joint_range(&joints)?;
            ToolPose::from_joints(&joints).state(opening)
        }
    };
    ensure!(
        GRIPPER_VALUES.contains(&state.opening()),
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
