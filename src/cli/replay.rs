//! `tendon replay`

use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;
use tendon::runner::episode::Ending;
use tendon::runner::episode_file::EpisodeFile;
use tendon::runner::events::Observer;
use tendon::runner::journal::describe_setup;
use tendon::runner::playback::Playback;
use tendon::runner::replay::{pose_of, replay};
use tendon::runner::rig::Rig;
use tendon::runner::scene::{Scene, Table};
use tendon::runner::station::{Station, joints_for};
use tendon_motion::arm::{Purpose, poses};
use tendon_motion::kinematics::RotationRule;
use tendon_record::recording::{Setup, is_recording};
use tendon_record::text::count;
use tendon_tabletop::Tabletop;
use tracing::info;

use super::keeping::RecordArgs;
use super::operator::Operator;
use super::options::{ArmArgs, Rotation};
use super::{Exit, Output, aftermath, progress};

#[derive(clap::Args)]
pub struct Args {
    /// A recording, or a Bridge episode: JSON with `states` and `actions`
    file: PathBuf,
    /// Play the actions as one chunk, without resting after each
    #[arg(long)]
    continuous: bool,
    /// How an action's angles turn the tool [default: as recorded, or add]
    #[arg(long, value_enum)]
    rotation: Option<Rotation>,
    #[command(flatten)]
    record: RecordArgs,
    #[command(flatten)]
    arm: ArmArgs,
}

/// What is to be played.
enum Script {
    Actions(EpisodeFile, RotationRule),
    /// A simulated run again, tick for tick.
    Commands(Box<Playback>),
}

struct Prepared {
    script: Script,
    rig: Rig,
    scene: Scene,
    /// The file is a recording that ends before its run did.
    is_cut: bool,
}

fn prepare(args: &Args) -> anyhow::Result<Prepared> {
    let mut is_cut = false;
    let (chosen_rule, mut scene) =
        (args.rotation.map(RotationRule::from), args.arm.scene(Table::Empty));
    let (episode, usual_rule) = if is_recording(&args.file) {
        let playback = Playback::load(&args.file)?;
        is_cut = playback.is_cut;
        if let Some(recorded) = playback.setup.scene.as_ref().filter(|_| args.arm.sim) {
            let (recorded, ArmArgs { rig, speed, fault, .. }) =
                (Scene::recall(recorded)?, &args.arm);
            if !args.continuous
                && chosen_rule.is_none()
                && rig.is_none()
                && *speed == 1.0
                && fault.is_empty()
            {
                let rig = playback.rig()?;
                let script = Script::Commands(Box::new(playback));
                return Ok(Prepared { script, rig, scene: recorded, is_cut });
            }
            scene = Scene { faults: scene.faults, ..recorded };
        }
        let (episode, rule) = playback.episode()?;
        if episode.actions.len() < playback.actions_done {
            info!(
                "Only the actions before the recording's first stop or second instruction are played."
            );
        }
        (episode, rule)
    } else {
        (EpisodeFile::load(&args.file)?, RotationRule::default())
    };
    let rig = args.arm.rig()?;
    joints_for(&rig, &pose_of(episode.states[0]), &poses::START)
        .context("the episode's first state cannot be reached")?;
    let script = Script::Actions(episode, chosen_rule.unwrap_or(usual_rule));
    Ok(Prepared { script, rig, scene, is_cut })
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let Prepared { script, rig, scene, is_cut } = prepare(&args)?;
    let arm = if args.arm.sim { scene.arm() } else { args.arm.open(Tabletop::empty())? };
    let mut recording = args.record.create()?;
    let operator = Operator::start(!args.arm.sim)?;
    // A dry run's arm was only watched.
    let is_dry = matches!(&script, Script::Commands(playback) if playback.setup.dry_run);
    let purpose = if is_dry { Purpose::Watch } else { Purpose::Work };
    let mut station = Station::attach(arm, rig.clone(), purpose, operator.stop.clone())?;
    let setup = describe_setup(&rig, args.arm.sim.then(|| scene.describe()), None);
    station.keep(recording.begin(Setup { dry_run: is_dry, ..setup }, &rig, None));
    let observer: Observer = &mut |event| progress::print(event, &rig);
    let (played, actions) = match &script {
        Script::Actions(episode, rule) => (
            replay(&mut station, episode, *rule, args.continuous, observer)?,
            episode.actions.len(),
        ),
        Script::Commands(playback) => {
            (playback.repeat(&mut station, observer)?, playback.actions_done)
        }
    };
    station
        .journal()
        .end(played.cause.map_or(Ending::Played, Ending::Stopped), played.targets.len());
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
        "Played {} of {}, with {} held at a boundary or limit. The tool was at most {:.1} mm and {:.1}° from its target.{}",
        played.targets.len(),
        count(actions, "action"),
        limited.len(),
        metres * 1e3,
        radians.to_degrees(),
        if is_cut { " The recording is cut off, so its run may have gone on." } else { "" }
    );
    let fields = json!({
        "outcome": if played.cause.is_some() { "stopped" } else { "finished" }, "cause": played.cause.map(|cause| cause.name()),
        "targets": played.targets, "reached": played.reached, "limited": limited, "torque_on": torque_on,
        "recording": recording.announce(), "cut": is_cut,
    });
    output.report(&fields, summary)?;
    Ok(if played.cause.is_some() { Exit::SafetyStop } else { Exit::Normal })
}
