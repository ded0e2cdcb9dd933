//! `tendon calibrate`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use tendon_motion::arm::Purpose;
use tendon_runtime::calibrate::{self, CalibrationReport, Fit, gripper, joints, load, workspace};
use tendon_runtime::camera::{self, Camera, PictureFile};
use tendon_runtime::locator::CameraCalibration;
use tendon_runtime::typed::numbers;
use tendon_runtime::{Operator, Rig, RunError, Session};

use crate::args::{ArmArgs, DetectorArgs, NewRigArgs};
use crate::terminal::{Exit, Output, Terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Each joint's zero, from twelve measurements with a level and a ruler
    Joints(Guided),
    /// The gripper's zero, from five measurements of its gap
    Gripper(Guided),
    /// The arm's masses, from its servos' current. The gripper must be empty
    Load(Guided),
    /// The camera's place and lens, from seeing the gripper at 48 poses. Clear the table first
    Camera(CameraArgs),
    /// The table's height and the work area, by jogging the fingertips onto its corners
    Workspace {
        /// A corner on the table, in metres, instead of jogging to it. Give at least three
        #[arg(long, value_name = "X,Y,Z", allow_hyphen_values = true, value_parser = numbers::<3>)]
        point: Vec<[f64; 3]>,
        #[command(flatten)]
        new: NewRigArgs,
        #[command(flatten)]
        arm: ArmArgs,
    },
}

#[derive(clap::Args)]
pub struct Guided {
    /// Start moving without asking
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    new: NewRigArgs,
    #[command(flatten)]
    arm: ArmArgs,
}

#[derive(clap::Args)]
pub struct CameraArgs {
    /// A V4L2 device, or an MJPEG stream over HTTP
    #[arg(long, value_name = "DEVICE|URL", conflicts_with = "sim")]
    camera: Option<String>,
    /// Take the lens from a ROS camera_info YAML file, and fit only the camera's place
    #[arg(long, value_name = "FILE")]
    camera_info: Option<PathBuf>,
    #[command(flatten)]
    guided: Guided,
    #[command(flatten)]
    detector: DetectorArgs,
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    let report = match command {
        Command::Joints(args) => args.guide(args.rig()?, None, joints::run)?,
        Command::Gripper(args) => args.guide(args.rig()?, None, gripper::run)?,
        Command::Load(args) => {
            args.guide(args.rig()?, None, |session| load::run(&mut session.robot))?
        }
        Command::Camera(args) => args.calibrate()?,
        Command::Workspace { point, new, arm } => teach_workspace(point, new.new_rig, &arm)?,
    };
    output.show(&report)?;
    Ok(Exit::after(report.cause()))
}

impl Guided {
    fn rig(&self) -> anyhow::Result<(Rig, PathBuf)> {
        // Nothing real moves in the simulator, so there one word will do for both questions.
        self.arm.rig_to_update(self.new.new_rig || (self.yes && self.arm.sim))
    }

    fn guide(
        &self,
        (rig, path): (Rig, PathBuf),
        real_camera: Option<Box<dyn Camera>>,
        routine: impl FnOnce(&mut Session) -> Result<Fit, RunError>,
    ) -> anyhow::Result<CalibrationReport> {
        let mut hardware = self.arm.open_bare(&rig)?;
        hardware.camera = real_camera.unwrap_or(hardware.camera);
        let terminal = Terminal::watch(!self.arm.sim)?;
        terminal.take_over();
        if !self.yes && (terminal.is_present() || !self.arm.sim) {
            calibrate::agree_to_move(&*terminal)?;
        }
        calibrate::guide(Session::open(hardware, rig, Purpose::Work, terminal)?, &path, routine)
    }
}

impl CameraArgs {
    fn calibrate(&self) -> anyhow::Result<CalibrationReport> {
        let is_simulated = self.guided.arm.sim;
        let lens = self.camera_info.as_deref().map(calibrate::camera::read_lens).transpose()?;
        let unnamed = "name the camera: --camera /dev/video0, or the URL of an MJPEG stream";
        let source =
            (!is_simulated).then(|| self.camera.as_deref().context(unnamed)).transpose()?;
        let (rig, path) = self.guided.rig()?;
        let view_file = PictureFile::check(&CameraCalibration::reference_path(&path))?;
        let real_camera = source.map(camera::open).transpose()?;
        let mut worker = self.detector.choice().worker(is_simulated)?;

        let mut reference = None;
        let report = self.guided.guide((rig, path), real_camera, |session| {
            let (fit, frame) = calibrate::camera::run(&mut session.robot, lens, worker.as_mut())?;
            reference = Some(frame);
            Ok(fit)
        })?;
        reference.map_or(Ok(()), |frame| view_file.save(&frame))?;
        Ok(report)
    }
}

fn teach_workspace(
    points: Vec<[f64; 3]>,
    new_rig: bool,
    arm: &ArmArgs,
) -> anyhow::Result<CalibrationReport> {
    let (rig, path) = arm.rig_to_update(new_rig || !points.is_empty())?;
    let top = rig.limits.envelope.workspace.high.z;
    if !points.is_empty() {
        return workspace::fit(&Vec::from_iter(points.into_iter().map(Into::into)), top)?
            .store(&path);
    }
    let terminal = Terminal::watch(!arm.sim)?;
    ensure!(
        terminal.is_present(),
        "jogging needs a terminal; in a script, give the corners with --point"
    );
    let rig = workspace::teaching_rig(rig);
    let session = Session::open(arm.open_bare(&rig)?, rig, Purpose::Work, terminal.clone())?;
    workspace::teach(session, terminal.open_pendant(), top, &path)
}
