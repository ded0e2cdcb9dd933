//! `tendon jog`

mod demonstrate;
mod gamepad;
mod keys;
mod screen;
mod session;

use std::io::IsTerminal;

use anyhow::{Context, ensure};
use nalgebra::Vector3;
use serde_json::json;
use tendon::runner::rig::{Rig, set_value};
use tendon::runner::station::{Arm, Station};
use tendon::runner::typed_pose::check_angles;
use tendon_motion::arm::{JOINTS, Joints, Purpose, poses};
use tendon_motion::control::Command;
use tendon_motion::kinematics::{ToolPose, forward, inverse};
use tendon_motion::safety::{Cause, Excess, Zone};
use tendon_record::text::count;
use tendon_tabletop::Tabletop;

pub use session::{Errand, by_hand};

use super::operator::Operator;
use super::options::{ArmArgs, NewRigArgs, numbers};
use super::{Exit, Output, aftermath};

/// ISO 10218-1's reduced speed, in m/s. It holds whatever the rig allows, because hands are near.
const MAX_TOOL_SPEED: f64 = 0.25;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("goal").args(["pose", "joints", "tool", "by"])))]
pub struct Args {
    /// Go to a named pose: home, sleep, start, or one in the rig file
    #[arg(long, value_name = "NAME")]
    pose: Option<String>,
    /// Go to these joint angles, in radians
    #[arg(long, value_name = "Q1,…,Q6", allow_hyphen_values = true, value_parser = numbers::<6>)]
    joints: Option<Joints>,
    /// Go to this Bridge state, in metres and radians
    #[arg(long, value_name = "X,Y,Z,ROLL,PITCH,YAW", allow_hyphen_values = true, value_parser = numbers::<6>)]
    tool: Option<[f64; 6]>,
    /// Move the tool by this many metres
    #[arg(long, value_name = "DX,DY,DZ", allow_hyphen_values = true, value_parser = numbers::<3>)]
    by: Option<[f64; 3]>,
    /// Then set the gripper: 0 closed, 1 open
    #[arg(long, value_name = "OPENING", value_parser = opening)]
    gripper: Option<f64>,
    /// Store the pose that the arm ends in, in the rig file
    #[arg(long, value_name = "NAME")]
    save: Option<String>,
    #[command(flatten)]
    new: NewRigArgs,
    #[command(flatten)]
    demonstration: demonstrate::Args,
    #[command(flatten)]
    arm: ArmArgs,
}

fn opening(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|opening| (0.0..=1.0).contains(opening))
        .ok_or("expected 0 (closed) to 1 (open)")
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let has_goal = args.pose.is_some() || args.joints.or(args.tool).is_some() || args.by.is_some();
    let is_scripted = has_goal || args.gripper.is_some();
    let (rig, save_to) = match &args.save {
        Some(name) => {
            ensure!(
                !["home", "sleep"].iter().any(|built_in| built_in.eq_ignore_ascii_case(name)),
                "{name} is built in; choose another name"
            );
            let only_saves = !is_scripted && !std::io::stdin().is_terminal();
            args.arm
                .rig_to_update(args.new.new_rig || only_saves)
                .map(|(rig, path)| (rig, Some(path)))?
        }
        None => (args.arm.rig()?, None),
    };
    let goal = absolute_goal(&args, &rig)?;
    let operator = Operator::while_loading(!args.arm.sim)?;
    ensure!(
        is_scripted || args.save.is_some() || operator.is_present(),
        "jogging needs a terminal; in a script, use --pose, --joints, --tool, --by or --gripper"
    );
    let arm = args.arm.open(args.demonstration.table(&args.arm))?;
    let mut studio = args.demonstration.studio(&args.arm, &arm, &rig)?;
    let mut station = attach_to(arm, rig, &operator)?;
    if !is_scripted && operator.is_present() {
        by_hand(&mut station, &operator, studio.as_mut().map_or(Errand::None, Errand::Demonstrate));
    } else if let Err(cause) = make_move(&mut station, goal, &args)? {
        aftermath::report_stop(station.stop(cause), &station);
        aftermath::attend(&mut station, &operator, false);
    }
    aftermath::report_rest(&station);
    let last = *station.pilot.latest();
    drop((station, operator));
    if let Some(studio) = &mut studio {
        studio.save()?;
        output.note(format_args!("Saved {}.", count(studio.saved, "episode")));
    }

    let (joints, state) = (last.readings.joints(), last.measured_state());
    if let Some((name, path)) = args.save.zip(save_to).filter(|_| last.cause.is_none()) {
        let angles: toml_edit::Array =
            joints.iter().map(|angle| (angle * 1e4).round() / 1e4).collect();
        Rig::update(&path, |document| {
            set_value(document, "poses", &name.to_lowercase(), angles, "radians, waist first")
        })?;
    }
    let outcome = if last.cause.is_some() { "stopped" } else { "finished" };
    let fields = json!({ "outcome": outcome, "cause": last.cause.map(Cause::name), "joints": joints, "state": state, "torque_on": last.readings.torque_on(), "episodes": studio.map(|studio| studio.saved) });
    output.report(&fields, format_args!("joints (rad): {joints:.3?}\nstate: {state:.3?}"))?;
    Ok(if last.cause.is_some() { Exit::SafetyStop } else { Exit::Normal })
}

/// Attaches under the limits for jogging.
pub fn attach(arm: &ArmArgs, rig: Rig, operator: &Operator) -> anyhow::Result<Station> {
    attach_to(arm.open(Tabletop::empty())?, rig, operator)
}

fn attach_to(arm: Arm, mut rig: Rig, operator: &Operator) -> anyhow::Result<Station> {
    rig.limits.tool_speed = rig.limits.tool_speed.min(MAX_TOOL_SPEED);
    operator.take_over();
    Station::attach(arm, rig, Purpose::Work, operator.stop.clone())
}

fn absolute_goal(args: &Args, rig: &Rig) -> anyhow::Result<Option<Joints>> {
    if let Some(name) = &args.pose {
        let known = rig.all_poses();
        let &joints = known.get(name.to_lowercase().as_str()).with_context(|| {
            let names: Vec<_> = known.keys().copied().collect();
            format!("there is no pose {name:?}; choose from {}", names.join(", "))
        })?;
        // Home and sleep lie outside most workspaces.
        let zone = if [poses::HOME, poses::SLEEP, poses::START].contains(&joints) {
            Zone::Transit
        } else {
            Zone::Task
        };
        return admitted(joints, rig, zone).map(Some);
    }
    args.tool.iter().try_for_each(|pose| check_angles(&pose[3..]))?;
    let solved = args
        .tool
        .map(|pose| inverse(&ToolPose::from_array(pose).isometry(), &poses::START))
        .transpose()?;
    solved.or(args.joints).map(|joints| admitted(joints, rig, Zone::Task)).transpose()
}

fn admitted(joints: Joints, rig: &Rig, zone: Zone) -> anyhow::Result<Joints> {
    for ((joint, (low, high)), angle) in JOINTS.iter().zip(rig.limits.joint_range).zip(joints) {
        ensure!(
            (low..=high).contains(&angle),
            "{angle} is outside the {} joint's range; give {low:.2} to {high:.2} radians",
            joint.name
        );
    }
    match rig.limits.envelope.excess(&joints, zone).beyond(&Excess::NONE, 1e-6) {
        Some(limit) => anyhow::bail!(
            "that pose is past {}; choose one inside the rig's limits",
            rig.describe(limit)
        ),
        None => Ok(joints),
    }
}

fn make_move(
    station: &mut Station,
    goal: Option<Joints>,
    args: &Args,
) -> anyhow::Result<Result<(), Cause>> {
    let here = station.pilot.latest().intended;
    let arrived = match (goal, args.by) {
        (Some(goal), _) => station.pilot.travel(&goal)?,
        (None, Some(shift)) => {
            let mut pose = forward(&here);
            pose.translation.vector += Vector3::from(shift);
            let there = admitted(inverse(&pose, &here)?, &station.rig, Zone::Task)?;
            station.pilot.travel_straight(&there)?
        }
        (None, None) => station.pilot.settle(),
    };
    Ok(arrived.and_then(|()| {
        args.gripper.map_or(Ok(()), |opening| station.pilot.perform(Command::Grip(opening)))
    }))
}
