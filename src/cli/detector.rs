//! The arguments that choose a gripper detector, and starting it.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, anyhow, ensure};
use tendon::runner::camera::Camera;
use tendon::runner::rig::Rig;
use tendon::runner::sight::network::Network;
use tendon::runner::sight::{
    Appearance, CameraCalibration, Detector, PixelNeeds, Sight, built_in_hand,
};
use tendon_camera::{ReferenceView, read_image};
use tendon_model::convert::{DINO_NAME, fetch_dino};
use tracing::{info, warn};

use super::model::convert::show_progress;
use super::options::ArmArgs;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// A magenta ball on the hand
    Marker,
    /// The look of the hand, by DINOv2-small
    Appearance,
    /// No detector, for a policy that takes no pixel
    None,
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
        self.detector.map(|kind| match kind {
            Kind::Marker => "marker",
            Kind::Appearance => "appearance",
            Kind::None => "none",
        })
    }

    /// The network, unless the detector is the marker.
    pub fn network(&self, marker_by_default: bool) -> anyhow::Result<Option<Network>> {
        ensure!(
            self.detector != Some(Kind::None),
            "this command needs the gripper's pixel, so it cannot use --detector none; leave that flag out"
        );
        let is_marker = self.detector.map_or(marker_by_default, |kind| kind == Kind::Marker);
        (!is_marker).then(|| self.weights.start()).transpose()
    }

    /// The detector, with the rig's own exemplar behind the built-in hand model.
    pub fn detector(&self, rig: &Rig, marker_by_default: bool) -> anyhow::Result<Detector> {
        let own = rig.camera.as_ref().and_then(|camera| camera.exemplar.clone());
        Ok(self.network(marker_by_default)?.map_or(Detector::Marker, |network| {
            Detector::Appearance(Appearance::new(network, Some(built_in_hand()), own).into())
        }))
    }

    /// For frames from any camera, with no arm to check them against.
    pub fn uncalibrated(&self, rig: &Rig, needs: impl Into<PixelNeeds>) -> anyhow::Result<Sight> {
        self.suited(rig, needs.into(), false)
    }

    /// Starts the detector for a run, and says which it is.
    pub fn sight_for(
        &self,
        arm: &ArmArgs,
        rig: &Rig,
        camera: &mut dyn Camera,
        needs: impl Into<PixelNeeds>,
    ) -> anyhow::Result<Sight> {
        let mut sight = self.suited(rig, needs.into(), arm.sim)?;
        // The rig's calibration is of its own camera, and says nothing of a video.
        let calibration = rig.camera.as_ref().filter(|_| !camera.is_video());
        if let Some((calibration, path)) = calibration.zip(arm.rig_path()) {
            if let Some(frame) = camera.take() {
                calibration.projection_for(&frame).map_err(|problem| anyhow!(problem))?;
            }
            sight.reference = read_reference(&path);
        }
        sight.calibration = calibration.cloned();
        info!("Detector: {}", sight.description());
        Ok(sight)
    }

    fn suited(&self, rig: &Rig, needs: PixelNeeds, is_simulated: bool) -> anyhow::Result<Sight> {
        let detector = match self.detector {
            Some(Kind::None) => Detector::None,
            _ => self.detector(rig, is_simulated || needs.wants_marker)?,
        };
        let mut sight = Sight { detector, ..Sight::marker() };
        sight.suit(needs)?;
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
    show_progress(&AtomicBool::new(false), fetch_dino).with_context(|| {
        format!("the appearance detector needs {DINO_NAME}. Offline, copy its model.safetensors into a folder and give --detector-weights FOLDER, or use --detector marker")
    })
}
