//! `tendon bench`

use std::path::PathBuf;
use std::time::Duration;

use tendon_bench::control_loop::LoopBench;
use tendon_bench::on_arm::OnArm;
use tendon_bench::{ik, policy};
use tendon_policy::bench::Workload;
use tendon_policy::{Head, LocalOptions};
use tendon_sim::Table;

use crate::args::{ArmArgs, DetectorArgs, RunningArgs, ShapeArgs};
use crate::terminal::{Exit, Output, Terminal};

const USUAL_STEPS: usize = 12;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Time the control thread against the emulator on a pty
    Loop {
        /// How long to run
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
        seconds: u64,
    },
    /// Time inverse kinematics
    Ik {
        /// Write the poses and starting guesses as JSON, for another solver to run
        #[arg(long, value_name = "FILE")]
        save_poses: Option<PathBuf>,
    },
    /// Time models on recorded answers, beside llama.cpp at its default settings
    Policy(Box<PolicyArgs>),
}

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// A model file; repeat it for each level, F16 too for action errors [default: the rig's, or else the demo model]
    #[arg(long, value_name = "FILE")]
    model: Vec<PathBuf>,
    /// A Bridge episode, or a folder of them, to make the answers from [default: a synthetic one]
    #[arg(long, value_name = "PATH")]
    episodes: Vec<PathBuf>,
    /// A folder of frames to show [default: a test pattern]
    #[arg(long, value_name = "FOLDER", conflicts_with = "camera")]
    frames: Option<PathBuf>,
    /// Steps to time in each episode, with reasoning that changes every sixth step
    /// [default: 12, or all with --seconds]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    steps: Option<u16>,
    /// Steps to time in each episode, with reasoning that changes every step
    #[arg(long, default_value_t = 6, conflicts_with = "camera")]
    changing_steps: u16,
    /// Steps to time llama.cpp's default settings on; with 0 it is not loaded
    #[arg(long, default_value_t = 1)]
    baseline_steps: u16,
    /// The folder for bench-policy.json and bench-policy.svg
    #[arg(long, value_name = "FOLDER", default_value = "out")]
    out: PathBuf,
    #[command(flatten)]
    running: RunningArgs,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    on_arm: OnArmArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Whole steps on an arm", mut_group("arm", |arm| arm.required(false).requires("camera")))]
struct OnArmArgs {
    /// A V4L2 device, an MJPEG stream or a video. Repeat it to give each episode its own video
    #[arg(long, value_name = "SOURCE", requires = "arm")]
    camera: Vec<String>,
    /// Play the episodes in turn for this long [default: each once]
    #[arg(long, value_name = "N", requires = "camera", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: Option<u64>,
    #[command(flatten)]
    arm: ArmArgs,
    #[command(flatten)]
    detector: DetectorArgs,
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Loop { seconds } => {
            let bench = LoopBench::start()?;
            std::thread::sleep(Duration::from_secs(seconds));
            output.show(&bench.finish()?)
        }
        Command::Ik { save_poses } => output.show(&ik::run(save_poses.as_deref())?),
        Command::Policy(args) => {
            anyhow::ensure!(
                args.running.head == Head::Tokens || args.on_arm.camera.is_empty(),
                "a head's actions cannot be forced, so they must not move an arm here; leave out --camera"
            );
            let report =
                policy::run(&args.models(), &args.workload()?, &args.out, || args.on_arm.open())?;
            output.show(&report)?;
            Ok(Exit::after(report.cause()))
        }
    }
}

impl PolicyArgs {
    fn models(&self) -> Vec<LocalOptions> {
        let mut paths: Vec<_> = self.model.iter().cloned().map(Some).collect();
        paths.resize(paths.len().max(1), None);
        let options = |model| LocalOptions {
            beside_arm: true,
            shapes: self.shapes.shapes(),
            ..self.running.options(model)
        };
        paths.into_iter().map(options).collect()
    }

    fn workload(&self) -> anyhow::Result<Workload> {
        let usual_steps = if self.on_arm.seconds.is_some() { usize::MAX } else { USUAL_STEPS };
        Ok(Workload {
            episodes: policy::read_episodes(&self.episodes)?,
            frames: policy::read_frames(self.frames.as_deref())?,
            steps: self.steps.map_or(usual_steps, usize::from),
            changing_steps: self.changing_steps.into(),
            baseline_steps: self.baseline_steps.into(),
        })
    }
}

impl OnArmArgs {
    /// `None` if no arm was asked for.
    fn open(&self) -> anyhow::Result<Option<OnArm>> {
        if self.camera.is_empty() {
            return Ok(None);
        }
        let operator = Terminal::watch(!self.arm.sim)?;
        let rig = self.arm.rig()?;
        let (hardware, simulator) = self.arm.open(self.arm.scene(Table::Empty), &rig)?;
        Ok(Some(OnArm {
            hardware,
            simulator,
            rig,
            operator,
            detector: self.detector.choice(),
            cameras: self.camera.clone(),
            duration: self.seconds.map(Duration::from_secs),
        }))
    }
}
