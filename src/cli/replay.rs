//! `tendon replay`

use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;
use tendon::runner::episode_file::EpisodeFile;
use tendon::runner::replay::{pose_of, replay};
use tendon::runner::station::{Station, joints_for};
use tendon_motion::arm::{Purpose, poses};
use tendon_tabletop::Tabletop;

use super::operator::Operator;
use super::options::{ArmArgs, Rotation};
use super::{Exit, Output, aftermath, progress};

#[derive(clap::Args)]
pub struct Args {
    /// A Bridge episode: JSON with `states` and `actions`
    file: PathBuf,
    /// Play the actions as one chunk, without resting after each
    #[arg(long)]
    continuous: bool,
    /// How an action's angles turn the tool
    #[arg(long, value_enum, default_value_t)]
    rotation: Rotation,
    #[command(flatten)]
    arm: ArmArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let (episode, rig) = (EpisodeFile::load(&args.file)?, args.arm.rig()?);
    joints_for(&rig, &pose_of(episode.first_state), &poses::START)
        .context("the episode's first state cannot be reached")?;
    let arm = args.arm.open(Tabletop::empty())?;
    let operator = Operator::start(!args.arm.sim)?;
    let mut station = Station::attach(arm, rig.clone(), Purpose::Work, operator.stop.clone())?;
    let played =
        replay(&mut station, &episode, args.rotation.into(), args.continuous, &mut |event| {
            progress::print(event, &rig)
        })?;
    if let Some(cause) = played.cause {
        aftermath::report_stop(cause, &station);
    }
    if played.cause.is_some() || !args.arm.sim {
        aftermath::attend(&mut station, &operator, false);
    }
    aftermath::report_rest(&station);
    let torque_on = station.pilot.latest().readings.torque_on();
    drop((station, operator));

    let misses = played.targets.iter().zip(&played.reached).map(|(target, reached)| {
        pose_of(*target).isometry().inv_mul(&pose_of(*reached).isometry())
    });
    let (metres, radians) = misses.fold((0.0f64, 0.0f64), |worst, miss| {
        (worst.0.max(miss.translation.vector.norm()), worst.1.max(miss.rotation.angle()))
    });
    let limited: Vec<_> = played
        .limited
        .iter()
        .map(|(step, limit)| json!({ "step": step, "limit": rig.describe(*limit) }))
        .collect();
    let summary = format!(
        "Played {} of {} actions; {} were held at a boundary or limit. The tool was at most {:.1} mm and {:.1}° from its target.",
        played.targets.len(),
        episode.actions.len(),
        limited.len(),
        metres * 1e3,
        radians.to_degrees()
    );
    let fields = json!({
        "outcome": if played.cause.is_some() { "stopped" } else { "finished" }, "cause": played.cause.map(|cause| cause.name()),
        "targets": played.targets, "reached": played.reached, "limited": limited, "torque_on": torque_on,
    });
    output.report(&fields, summary)?;
    Ok(if played.cause.is_some() { Exit::SafetyStop } else { Exit::Normal })
}
