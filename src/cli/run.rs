//! `tendon run`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::json;
use tendon::runner::camera::{self, Camera, SimulatedCamera};
use tendon::runner::episode::{Ending, Episode, Options};
use tendon::runner::events::Event;
use tendon::runner::station::Station;
use tendon_motion::arm::Purpose;
use tendon_motion::safety::Cause;
use tendon_policy::{LocalPolicy, Policy};
use tendon_record::{Animation, Caption};
use tendon_tabletop::Tabletop;
use tracing::info;

use super::detector::DetectorArgs;
use super::operator::Operator;
use super::options::{ArmArgs, PolicyArgs};
use super::{Exit, Output, aftermath, progress};

#[derive(clap::Args)]
pub struct Args {
    /// What to do, in words [default with --sim: the seed's own task]
    instruction: Option<String>,
    /// A V4L2 device, or an MJPEG stream over HTTP
    #[arg(long, value_name = "DEVICE|URL", conflicts_with = "sim")]
    camera: Option<String>,
    /// Save the episode as an animated GIF, with the reasoning drawn on it
    #[arg(long, value_name = "FILE")]
    animation: Option<PathBuf>,
    /// Park the arm after a run that ends normally
    #[arg(long)]
    park: bool,
    /// Think and show, but move nothing: torque stays as it is
    #[arg(long, conflicts_with_all = ["park", "step"])]
    dry_run: bool,
    /// Ask before each move
    #[arg(long)]
    step: bool,
    #[command(flatten)]
    arm: ArmArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    detector: DetectorArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    // Everything that can be refused comes before the arm is touched.
    let rig = args.arm.rig()?;
    let mut table = Tabletop::new(args.arm.seed);
    let instruction = args.instruction.clone().unwrap_or_else(|| table.instruction());
    let is_judged = table.set_task_by_words(&instruction);
    let arm = args.arm.open(table)?;
    let mut camera: Box<dyn Camera> = match arm.simulation() {
        Some(simulation) => Box::new(SimulatedCamera(simulation.clone())),
        None => open_real_camera(&args)?,
    };
    let local = args.policy.local(args.arm.sim);
    let mut policy = LocalPolicy::start(&local)?;
    policy.check_instruction(&instruction)?;
    info!("Model: {}\nTask: {}", policy.description(), instruction.replace('\n', " "));
    if args.arm.sim && !is_judged {
        info!("The simulator's judge does not know this task, so it will not call a success.");
    }
    let wants_marker = tendon_policy::local::is_demo(policy.card());
    let mut sight = args.detector.sight(&args.arm, &rig, camera.as_mut(), wants_marker)?;

    let operator = Operator::start(!args.arm.sim)?;
    let purpose = if args.dry_run { Purpose::Watch } else { Purpose::Work };
    let mut station = Station::attach(arm, rig.clone(), purpose, operator.stop.clone())?;
    if operator.is_present() {
        info!("Space, or any other key, stops the arm. [q] ends the run after its step.");
    }
    let (options, mut animation) = (
        Options { dry_run: args.dry_run, ..args.policy.episode() },
        args.animation.as_ref().map(|_| Animation::new(&instruction)),
    );
    let (mut steps, mut forward_passes, mut limited) = (0, 0, 0);
    let mut observer = |event: Event| {
        limited += usize::from(matches!(event, Event::Limited(_)));
        if let Event::Answered { step, frame, gripper, reply } = event {
            forward_passes += reply.forward_passes;
            animation
                .iter_mut()
                .for_each(|animation| animation.push(frame, &caption(step, gripper, reply)));
        }
        progress::print(event, &rig);
    };
    let ending = loop {
        let mut episode = Episode {
            station: &mut station,
            camera: camera.as_mut(),
            sight: &mut sight,
            policy_pid: Some(policy.pid()),
            policy: &mut policy,
            instruction: &instruction,
            options: &options,
            finish: operator.finish(),
            approve: &mut || if args.step { operator.approval() } else { Some(true) },
            observer: &mut observer,
            steps,
        };
        let ending = if steps == 0 { episode.start()? } else { episode.resume() };
        steps = episode.steps;
        let Ending::Stopped(cause) = ending else { break ending };
        aftermath::report_stop(cause, &station);
        if !aftermath::attend(&mut station, &operator, true) {
            break ending;
        }
        if matches!(cause, Cause::PolicyCrashed | Cause::PolicyTimeout) {
            drop(policy);
            policy = LocalPolicy::start(&local)?;
        } else if cause == Cause::CameraFrozen && !args.arm.sim {
            drop(camera);
            camera = open_real_camera(&args)?;
        }
        policy.begin_episode()?;
    };

    let (outcome, ended_by, cause, words) = match ending {
        Ending::Success => ("success", "judge", None, "Success"),
        Ending::StepLimit => ("step_limit", "step_limit", None, "Reached the step limit"),
        Ending::NoProgress => {
            ("step_limit", "no_progress", None, "Ended: the arm has stopped making progress")
        }
        Ending::Key => ("step_limit", "key", None, "Ended by the operator"),
        Ending::Stopped(cause) => ("stopped", "stop", Some(cause.name()), "Stopped"),
    };
    if let Some((animation, frame)) = animation.as_mut().zip(camera.take()) {
        animation.finish_with(&frame, words);
    }
    let parked = if cause.is_none() && args.park { station.pilot.park() } else { Ok(()) };
    if cause.is_none() && !args.park && !args.arm.sim {
        aftermath::attend(&mut station, &operator, false);
    }
    aftermath::report_rest(&station);
    let last = *station.pilot.latest();
    drop((station, operator));

    let fields = json!({
        "outcome": outcome, "ended_by": ended_by, "cause": cause, "steps": steps, "torque_on": last.readings.torque_on(),
        "instruction": instruction, "state": last.measured_state(), "limited": limited, "forward_passes": forward_passes,
    });
    output.report(&fields, format_args!("{words}, after {steps} steps."))?;
    if let Some((animation, path)) = animation.zip(args.animation) {
        animation.save(&path)?;
        info!("The episode is in {}", path.display());
    }
    parked?;
    Ok(if cause.is_some() { Exit::SafetyStop } else { Exit::Normal })
}

fn open_real_camera(args: &Args) -> anyhow::Result<Box<dyn Camera>> {
    ensure!(
        args.instruction.is_some(),
        "a real arm needs an instruction, such as \"put the carrot on the plate\""
    );
    ensure!(
        args.policy.model.is_some(),
        "the built-in demo model knows only the simulator; name a model with --model (models/demo.gguf, for `sim serve`)"
    );
    camera::open(args.camera.as_deref().context(
        "a real arm needs a camera; give --camera /dev/video0, or the URL of an MJPEG stream",
    )?)
}

fn caption(step: usize, gripper: [i32; 2], reply: &tendon_policy::Reply) -> Caption {
    let plan = reply.answer.as_ref().ok().and_then(|answer| answer.plan.as_ref());
    Caption {
        step,
        subtask: plan.map(|plan| plan.subtask.clone()).unwrap_or_default(),
        reasoning: plan.map(|plan| plan.reasoning.clone()).unwrap_or_default(),
        movement: plan.map(|plan| plan.movement.to_string()).unwrap_or_default(),
        gripper: Some(gripper),
        next_gripper: plan.map(|plan| plan.next_gripper),
    }
}
