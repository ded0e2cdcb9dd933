//! `tendon calibrate camera`

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use tendon::runner::camera::{self, PictureFile, SimulatedCamera};
use tendon::runner::sight::CameraCalibration;
use tendon::runner::{calibrate, files};
use tendon_camera::parse_camera_info;

use super::{Exit, Guided, Output, guide};
use crate::cli::detector::DetectorArgs;

const MAX_CAMERA_INFO_BYTES: u64 = 64 * 1024;

#[derive(clap::Args)]
pub struct Args {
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

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let arm = &args.guided.arm;
    let read_lens = |path: &PathBuf| {
        let lens = parse_camera_info(&files::read_text(path, MAX_CAMERA_INFO_BYTES)?);
        lens.map_err(|problem| anyhow!(problem)).with_context(|| format!("in {}", path.display()))
    };
    let lens = args.camera_info.as_ref().map(read_lens).transpose()?;
    ensure!(
        arm.sim || args.camera.is_some(),
        "name the camera: --camera /dev/video0, or the URL of an MJPEG stream"
    );
    let view_path = arm.rig_path().map(|rig| CameraCalibration::reference_path(&rig));
    let view_file = view_path.as_deref().map(PictureFile::check).transpose()?;
    let real_camera = args.camera.as_deref().map(camera::open).transpose()?;
    let mut network = args.detector.network(arm.sim)?;

    let mut reference = None;
    let exit = guide(&args.guided, output, |station, _| {
        let mut camera = match station.simulation() {
            Some(simulation) => Box::new(SimulatedCamera(simulation.clone())),
            None => real_camera.expect("a real arm has one"),
        };
        let (fit, frame) =
            calibrate::camera::run(station, camera.as_mut(), lens, network.as_mut())?;
        reference = Some(frame);
        Ok(fit)
    })?;
    if let Some((frame, file)) = reference.zip(view_file) {
        file.save(&frame)?;
    }
    Ok(exit)
}
