//! The arguments for recording demonstrations while jogging.

use std::path::PathBuf;

use anyhow::Context;
use tendon::dataset::take::{Studio, View};
use tendon::runner::camera::{self, SimulatedCamera};
use tendon::runner::rig::Rig;
use tendon::runner::scene::Table;
use tendon::runner::station::Arm;
use tendon_tabletop::Tabletop;

use crate::cli::detector::read_reference;
use crate::cli::options::ArmArgs;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Demonstrations")]
pub struct Args {
    /// Record into this dataset. Enter begins and saves an episode, and Backspace discards it
    #[arg(long, value_name = "DATASET", requires = "instruction", conflicts_with_all = ["goal", "gripper", "save"])]
    demonstrate: Option<PathBuf>,
    /// The task that is shown, as the model will be told it
    #[arg(long, value_name = "TEXT", requires = "demonstrate")]
    instruction: Option<String>,
    /// A V4L2 device, or an MJPEG stream over HTTP
    #[arg(long, value_name = "DEVICE|URL", requires = "demonstrate", conflicts_with = "sim")]
    camera: Option<String>,
}

impl Args {
    /// For the simulator.
    pub fn table(&self, arm: &ArmArgs) -> Tabletop {
        arm.scene(if self.demonstrate.is_some() { Table::Seeded } else { Table::Empty }).lay().0
    }

    pub fn studio(
        &self,
        options: &ArmArgs,
        arm: &Arm,
        rig: &Rig,
    ) -> anyhow::Result<Option<Studio>> {
        let Some((dataset, instruction)) = self.demonstrate.as_ref().zip(self.instruction.as_ref())
        else {
            return Ok(None);
        };
        let camera = match arm.simulation() {
            Some(simulation) => Box::new(SimulatedCamera(simulation.clone())),
            None => camera::open(self.camera.as_deref().context(camera::NEEDED)?)?,
        };
        let view = match &rig.camera {
            _ if arm.simulation().is_some() => View::Simulated,
            Some(calibration) => {
                let reference = options.rig_path().and_then(|path| read_reference(&path));
                View::Calibrated(calibration.clone().into(), reference)
            }
            None => View::Uncalibrated,
        };
        Studio::open(dataset, instruction, camera, view).map(Some)
    }
}
