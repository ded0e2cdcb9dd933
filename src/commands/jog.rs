//! `tendon jog`

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use tendon_dataset::demo_recorder::{DemoRecorder, View};
use tendon_motion::arm::{Joints, Purpose};
use tendon_record::text::count;
use tendon_runtime::jog::{self, Goal, JogReport};
use tendon_runtime::journal::Recording;
use tendon_runtime::live::LiveView;
use tendon_runtime::typed::numbers;
use tendon_runtime::{Event, Hardware, Operator, Rig, Session, camera};
use tendon_sim::Table;

use crate::args::{ArmArgs, NewRigArgs, ViewArgs, WristArgs};
use crate::terminal::{Exit, Output, Terminal};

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
    demonstration: DemonstrationArgs,
    #[command(flatten)]
    arm: ArmArgs,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Demonstrations")]
struct DemonstrationArgs {
    /// Record into this dataset. Enter begins and saves an episode, and Backspace discards it
    #[arg(long, value_name = "DATASET", requires = "instruction", conflicts_with_all = ["goal", "gripper", "save"])]
    demonstrate: Option<PathBuf>,
    /// The task that is shown, as the model will be told it
    #[arg(long, value_name = "TEXT", requires = "demonstrate")]
    instruction: Option<String>,
    /// A V4L2 device, or an MJPEG stream over HTTP
    #[arg(long, value_name = "DEVICE|URL", requires = "demonstrate", conflicts_with = "sim")]
    camera: Option<String>,
    #[command(flatten)]
    wrist: WristArgs,
    #[command(flatten)]
    view: ViewArgs,
}

fn opening(text: &str) -> Result<f64, &'static str> {
    let opening = text.parse().ok().filter(|opening| (0.0..=1.0).contains(opening));
    opening.ok_or("expected 0 (closed) to 1 (open)")
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let (rig, save_to) = args.rig()?;
    let goal = args.goal(&rig)?;
    let terminal = Terminal::watch(!args.arm.sim)?;
    let is_by_hand = !args.is_scripted() && terminal.is_present();
    ensure!(
        is_by_hand || args.is_scripted() || args.save.is_some(),
        "jogging needs a terminal; in a script, use --pose, --joints, --tool, --by or --gripper"
    );
    let table = if args.demonstration.demonstrate.is_some() { Table::Seeded } else { Table::Empty };
    let (mut hardware, _) = args.arm.open(args.arm.scene(table), &rig)?;
    let mut recorder = args.recorder(&mut hardware, &rig)?;
    let serve = |address| LiveView::serve(address, &*terminal, hardware.camera.as_ref());
    let view = args.demonstration.view.view.map(serve).transpose()?;
    let mut session =
        Session::open(hardware, jog::reduced_speed(rig), Purpose::Work, terminal.clone())?;
    session.record(Recording::default(), None, view);
    let instruction = args.demonstration.instruction.as_deref().unwrap_or("Jogging");
    session.robot.events.emit(Event::Began { instruction });
    let pendant = is_by_hand.then(|| terminal.open_pendant());
    // The session must hold the last handle, so that closing it gives the terminal back.
    drop(terminal);
    match (pendant, &mut recorder) {
        (Some(pendant), Some(recorder)) => jog::by_hand(&mut session, pendant, recorder),
        (Some(pendant), None) => jog::by_hand(&mut session, pendant, &mut ()),
        (None, _) => jog::make_move(&mut session, goal, args.gripper)?,
    }
    let last = session.close().last;
    if let Some(recorder) = &mut recorder {
        recorder.save()?;
        tracing::info!("Saved {}.", count(recorder.saved, "episode"));
    }
    let report = JogReport::new(&last, recorder.map(|recorder| recorder.saved));
    if let Some((name, path)) = args.save.zip(save_to).filter(|_| report.cause.is_none()) {
        report.save_pose(&name, &path)?;
    }
    output.show(&report)?;
    Ok(Exit::after(report.cause))
}

impl Args {
    fn is_scripted(&self) -> bool {
        self.pose.is_some()
            || self.joints.or(self.tool).is_some()
            || self.by.is_some()
            || self.gripper.is_some()
    }

    /// With `--save`, also the file to save in.
    fn rig(&self) -> anyhow::Result<(Rig, Option<PathBuf>)> {
        let Some(name) = &self.save else { return Ok((self.arm.rig()?, None)) };
        ensure!(
            !["home", "sleep"].iter().any(|built_in| built_in.eq_ignore_ascii_case(name)),
            "{name} is built in; choose another name"
        );
        let only_saves = !self.is_scripted() && !std::io::stdin().is_terminal();
        let (rig, path) = self.arm.rig_to_update(self.new.new_rig || only_saves)?;
        Ok((rig, Some(path)))
    }

    fn goal(&self, rig: &Rig) -> anyhow::Result<Option<Goal>> {
        match (&self.pose, self.joints, self.tool) {
            (Some(name), ..) => Goal::named(name, rig).map(Some),
            (_, Some(joints), _) => Goal::joints(joints, rig).map(Some),
            (.., Some(pose)) => Goal::tool(pose, rig).map(Some),
            _ => Ok(self.by.map(Goal::Shift)),
        }
    }

    /// Also gives a real arm its camera.
    fn recorder(&self, hardware: &mut Hardware, rig: &Rig) -> anyhow::Result<Option<DemoRecorder>> {
        let DemonstrationArgs { demonstrate, instruction, camera, wrist, .. } = &self.demonstration;
        let (Some(dataset), Some(instruction)) = (demonstrate, instruction) else {
            return Ok(None);
        };
        if !self.arm.sim {
            let camera = camera::open(camera.as_deref().context(camera::NEEDED)?)?;
            hardware.camera = wrist.add_to(camera)?;
        }
        let view = match &rig.camera {
            _ if self.arm.sim => View::Simulated,
            Some(calibration) => View::Calibrated(calibration.clone().into(), rig.reference_view()),
            None => View::Uncalibrated,
        };
        DemoRecorder::open(dataset, instruction, view).map(Some)
    }
}
