//! One move, to a place that the user has named.

use anyhow::{Context, bail};
use nalgebra::Vector3;
use tendon_motion::arm::{Joints, poses};
use tendon_motion::control::Command;
use tendon_motion::kinematics::{ToolPose, forward, inverse};
use tendon_motion::safety::{Excess, Zone};

use crate::typed::check_angles;
use crate::{Rig, Robot, RunError, Session};

/// Where to go. The constructors refuse a place outside the rig's limits.
pub enum Goal {
    /// By a safe route.
    Joints(Joints),
    /// This many metres from where the tool is, on a straight line.
    Shift([f64; 3]),
}

impl Goal {
    /// One of the rig's poses.
    pub fn named(name: &str, rig: &Rig) -> anyhow::Result<Self> {
        let known = rig.all_poses();
        let &joints = known.get(name.to_lowercase().as_str()).with_context(|| {
            let names: Vec<_> = known.keys().copied().collect();
            format!("there is no pose {name:?}; choose from {}", names.join(", "))
        })?;
        // Home and sleep lie outside most workspaces.
        let is_built_in = [poses::HOME, poses::SLEEP, poses::START].contains(&joints);
        admitted(joints, rig, if is_built_in { Zone::Transit } else { Zone::Task })
            .map(Self::Joints)
    }

    /// These joint angles.
    pub fn joints(joints: Joints, rig: &Rig) -> anyhow::Result<Self> {
        admitted(joints, rig, Zone::Task).map(Self::Joints)
    }

    /// This x, y, z, roll, pitch and yaw.
    pub fn tool(pose: [f64; 6], rig: &Rig) -> anyhow::Result<Self> {
        check_angles(&pose[3..])?;
        Self::joints(inverse(&ToolPose::from_array(pose).isometry(), &poses::START)?, rig)
    }
}

/// Goes to `goal`, and then sets the gripper's `opening`. A stop is reported, and stays latched.
pub fn make_move(
    session: &mut Session,
    goal: Option<Goal>,
    opening: Option<f64>,
) -> anyhow::Result<()> {
    if let Err(error) = go(&mut session.robot, goal, opening) {
        session.halt(error.into_stop()?);
        session.offer_menu();
    }
    Ok(())
}

fn go(robot: &mut Robot, goal: Option<Goal>, opening: Option<f64>) -> Result<(), RunError> {
    match goal {
        Some(Goal::Joints(joints)) => robot.arm.travel(&joints)?,
        Some(Goal::Shift(shift)) => robot.arm.travel_straight(&shifted(robot, shift)?)?,
        None => robot.arm.settle()?,
    }
    Ok(opening.map_or(Ok(()), |opening| robot.arm.perform(Command::Grip(opening)))?)
}

fn shifted(robot: &Robot, shift: [f64; 3]) -> anyhow::Result<Joints> {
    let here = robot.arm.latest().intended;
    let mut pose = forward(&here);
    pose.translation.vector += Vector3::from(shift);
    admitted(inverse(&pose, &here)?, &robot.rig, Zone::Task)
}

fn admitted(joints: Joints, rig: &Rig, zone: Zone) -> anyhow::Result<Joints> {
    rig.check_joint_range(&joints)?;
    if let Some(limit) = rig.limits.envelope.excess(&joints, zone).beyond(&Excess::NONE, 1e-6) {
        bail!("that pose is past {}; choose one inside the rig's limits", rig.describe(limit));
    }
    Ok(joints)
}
