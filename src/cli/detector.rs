//! The arguments that choose a gripper detector, and starting it.

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, anyhow};
use tendon::runner::camera::Camera;
use tendon::runner::rig::Rig;
use tendon::runner::sight::network::Network;
use tendon::runner::sight::{CameraCalibration, Detector, Sight, exemplar};
use tendon_camera::{ReferenceView, read_image};
use tendon_model::convert::{DINO_NAME, Monitor, fetch_dino};
use tracing::{info, warn};

use super::options::ArmArgs;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// A magenta ball on the hand
    Marker,
    /// The look of the fingers, by DINOv2-small
    Appearance,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Gripper detector")]
pub struct DetectorArgs {
    /// [default: appearance; marker with --sim or the demo model]
    #[arg(long, value_enum, ignore_case = true)]
    detector: Option<Kind>,
    #[command(flatten)]
    weights: WeightsArgs,
}

#[derive(clap::Args)]
pub struct WeightsArgs {
    /// A folder with facebook/dinov2-small's model.safetensors [default: downloaded once]
    #[arg(long, value_name = "FOLDER")]
    detector_weights: Option<PathBuf>,
}

impl WeightsArgs {
    pub fn start(&self) -> anyhow::Result<Network> {
        Network::start(&self.detector_weights.clone().map_or_else(download, Ok)?)
    }
}

impl DetectorArgs {
    /// The name of the detector that the user asked for.
    pub fn chosen(&self) -> Option<&'static str> {
        self.detector.map(|kind| if kind == Kind::Marker { "marker" } else { "appearance" })
    }

    /// The network, unless the detector is the marker.
    pub fn network(&self, marker_by_default: bool) -> anyhow::Result<Option<Network>> {
        let is_marker = self.detector.map_or(marker_by_default, |kind| kind == Kind::Marker);
        (!is_marker).then(|| self.weights.start()).transpose()
    }

    /// The detector, with the rig's own exemplar before the built-in one.
    pub fn detector(&self, rig: &Rig, marker_by_default: bool) -> anyhow::Result<Detector> {
        let own = rig.camera.as_ref().and_then(|camera| camera.exemplar.clone());
        let exemplars = own.into_iter().chain([exemplar::built_in()]).collect();
        let network = self.network(marker_by_default)?;
        Ok(network.map_or(Detector::Marker, |network| Detector::Appearance(network, exemplars)))
    }

    /// Starts the detector for a run, and says which it is.
    pub fn sight(
        &self,
        arm: &ArmArgs,
        rig: &Rig,
        camera: &mut dyn Camera,
        model_wants_marker: bool,
    ) -> anyhow::Result<Sight> {
        let mut reference = None;
        if let Some((calibration, path)) = rig.camera.as_ref().zip(arm.rig_path()) {
            if let Some(frame) = camera.take() {
                calibration.projection_for(&frame).map_err(|problem| anyhow!(problem))?;
            }
            reference = read_reference(&path);
        }
        let detector = self.detector(rig, arm.sim || model_wants_marker)?;
        let sight =
            Sight { detector, calibration: rig.camera.clone(), reference, model_wants_marker };
        info!("Detector: {}", sight.description());
        Ok(sight)
    }
}

/// A rig file may have been copied or typed without its picture, and still works.
pub fn read_reference(rig: &Path) -> Option<ReferenceView> {
    let picture = read_image(CameraCalibration::reference_path(rig)).inspect_err(|problem| {
        warn!("Warning: a small bump of the camera cannot be noticed ({problem}); run `tendon calibrate camera`.")
    });
    picture.ok().as_ref().map(ReferenceView::new)
}

fn download() -> anyhow::Result<PathBuf> {
    let announced = Once::new();
    let progress = |_: &str, _, bytes: u64| {
        announced.call_once(|| {
            info!("Downloading {DINO_NAME} ({} MB, Apache-2.0), once.", bytes / 1_000_000)
        });
    };
    fetch_dino(&Monitor { progress: &progress, interrupted: &AtomicBool::new(false) }).with_context(|| {
        format!("the appearance detector needs {DINO_NAME}. Offline, copy its model.safetensors into a folder and give --detector-weights FOLDER, or use --detector marker")
    })
}
