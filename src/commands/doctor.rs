//! `tendon doctor`

use std::path::PathBuf;

use tendon_runtime::doctor::{Patient, examine};
use tendon_runtime::rig::Devices;

use crate::terminal::{Exit, Output, confirm, console};

#[derive(clap::Args)]
pub struct Args {
    /// The arm's serial port [default: the one U2D2 that is plugged in]
    #[arg(long, value_name = "DEVICE")]
    port: Option<PathBuf>,
    /// Also check this camera
    #[arg(long, value_name = "DEVICE|URL")]
    camera: Option<String>,
    /// And this camera on the wrist
    #[arg(long, value_name = "DEVICE|URL")]
    wrist_camera: Option<String>,
    /// Store the port, cameras and model in the rig file, so that later commands need not name them
    #[arg(long)]
    remember: bool,
    /// The model to load [default: the rig's, or else the demo model]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The rig file to check [default: ~/.config/tendon/rig.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    /// Read /sys, /proc and /etc under this folder, as from inside a container
    #[arg(long, value_name = "FOLDER", default_value = "/")]
    root: PathBuf,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let Args { port, camera, wrist_camera, remember, model, rig, root } = args;
    let devices = Devices { port, camera, wrist_camera, model };
    let will_press = || {
        let agrees = confirm("The stop button has not been tested. Test it now?");
        if agrees {
            console::ask("Press the stop button, then release it.\n");
        }
        agrees
    };
    let has_cuda = cfg!(feature = "cuda");
    let checkup =
        examine(Patient { devices, remembers: remember, rig, root, has_cuda }, will_press);
    output.show(&checkup)?;
    Ok(if checkup.ok { Exit::Normal } else { Exit::Failed })
}
