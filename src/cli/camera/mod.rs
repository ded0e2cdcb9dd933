//! `tendon camera`

mod detect;
mod learn;
mod overlay;

use std::path::PathBuf;

use serde_json::json;
use tendon::runner::camera::{self, PictureFile};
use tendon_camera::list_devices;

use super::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the V4L2 cameras
    List,
    /// Save one frame
    Snap {
        /// A V4L2 device, or an MJPEG stream over HTTP
        #[arg(long, value_name = "DEVICE|URL")]
        camera: String,
        /// A .png or .jpg file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Find the gripper in an image, or follow it through a video or a folder of frames
    Detect(detect::Args),
    /// Show the live view on a reference frame, to put the camera back where it was
    Overlay(overlay::Args),
    /// Learn an exemplar of the fingers from labelled images
    Learn(learn::Args),
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::List => list(output)?,
        Command::Snap { camera, out } => {
            let picture = PictureFile::check(&out)?;
            let frame = camera::snap(&camera)?;
            picture.save(&frame)?;
            let (file, (width, height)) = (out.to_string_lossy(), frame.dimensions());
            let fields = json!({ "file": file, "size": [width, height] });
            output.report(&fields, format_args!("Saved {width}×{height} pixels in {file}"))?;
        }
        Command::Detect(args) => detect::run(args, output)?,
        Command::Overlay(args) => overlay::run(args, output)?,
        Command::Learn(args) => learn::run(args, output)?,
    }
    Ok(Exit::Normal)
}

fn list(output: &Output) -> anyhow::Result<()> {
    let (mut cameras, mut lines) = (Vec::new(), Vec::new());
    for device in list_devices() {
        let path = device.path.to_string_lossy();
        let state = device
            .problem
            .as_ref()
            .map_or(device.formats.join(" "), |why| format!("unusable: {why}"));
        lines.push(format!("{path}  {}  {state}", device.name));
        cameras.push(json!({ "path": path, "name": device.name, "formats": device.formats, "problem": device.problem }));
    }
    if lines.is_empty() {
        lines.push(
            "No V4L2 camera was found. Plug one in, or give --camera an MJPEG stream's URL.".into(),
        );
    }
    output.report(&json!({ "cameras": cameras }), lines.join("\n"))
}
