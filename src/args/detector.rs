//! The arguments that choose a gripper detector.

use std::path::PathBuf;

use tendon_runtime::locator::{DetectorChoice, DetectorKind};
use tendon_runtime::typed::pixel;

#[derive(clap::Args)]
#[command(next_help_heading = "Gripper detector")]
pub struct DetectorArgs {
    /// [default: appearance; marker with --sim or the demo model]
    #[arg(long, value_enum, ignore_case = true)]
    detector: Option<DetectorKind>,
    #[command(flatten)]
    weights: WeightsArgs,
}

#[derive(clap::Args)]
pub struct WeightsArgs {
    /// A folder with facebook/dinov2-small's model.safetensors [default: downloaded once]
    #[arg(long, value_name = "FOLDER")]
    detector_weights: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct PixelArgs {
    /// The gripper's pixel in the image squeezed to 224×224 [default: detected, else the centre]
    #[arg(long, value_name = "X,Y", value_parser = pixel)]
    pub gripper: Option<[i32; 2]>,
    #[command(flatten)]
    pub detector: DetectorArgs,
}

impl WeightsArgs {
    pub fn choice(&self) -> DetectorChoice {
        DetectorChoice { kind: None, weights: self.detector_weights.clone() }
    }
}

impl DetectorArgs {
    pub fn choice(&self) -> DetectorChoice {
        DetectorChoice { kind: self.detector, ..self.weights.choice() }
    }
}
