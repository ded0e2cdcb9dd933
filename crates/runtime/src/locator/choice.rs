//! Which detector runs, and starting it.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, ensure};
use tendon_camera::Exemplar;
use tendon_model::convert::{DINO_NAME, fetch_dino};
use tendon_policy::PixelNeeds;

use super::{Appearance, Detector, DinoWorker, GripperLocator, built_in_hand};
use crate::download::show_progress;

/// A way to find the gripper.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum DetectorKind {
    /// A magenta ball on the hand
    Marker,
    /// The look of the hand, by DINOv2-small
    Appearance,
    /// No detector, for a policy that takes no pixel
    None,
}

/// What the user has said of the detector.
#[derive(Clone, Debug, Default)]
pub struct DetectorChoice {
    /// `None` leaves it to the caller's default.
    pub kind: Option<DetectorKind>,
    /// A folder with DINOv2-small's weights. Without one they are downloaded, once.
    pub weights: Option<PathBuf>,
}

impl DetectorChoice {
    /// The name of the detector that was asked for.
    pub fn name(&self) -> Option<&'static str> {
        self.kind.map(Into::into)
    }

    /// The network, unless the detector is the marker.
    pub fn worker(&self, marker_by_default: bool) -> anyhow::Result<Option<DinoWorker>> {
        ensure!(
            self.kind != Some(DetectorKind::None),
            "this command needs the gripper's pixel, so it cannot use --detector none; leave that flag out"
        );
        let is_marker = self.kind.map_or(marker_by_default, |kind| kind == DetectorKind::Marker);
        (!is_marker).then(|| self.start_worker()).transpose()
    }

    /// The network, whatever the detector.
    pub fn start_worker(&self) -> anyhow::Result<DinoWorker> {
        DinoWorker::start(&self.weights.clone().map_or_else(download, Ok)?)
    }

    /// The detector, with a rig's `own` exemplar behind the built-in hand model.
    pub fn detector(
        &self,
        own: Option<Exemplar>,
        marker_by_default: bool,
    ) -> anyhow::Result<Detector> {
        Ok(self.worker(marker_by_default)?.map_or(Detector::Marker, |worker| {
            Detector::Appearance(Appearance::new(worker, Some(built_in_hand()), own).into())
        }))
    }

    /// A locator that suits a policy, for frames from any camera.
    pub fn locator(
        &self,
        own: Option<Exemplar>,
        needs: PixelNeeds,
        marker_by_default: bool,
    ) -> anyhow::Result<GripperLocator> {
        let mut locator = GripperLocator::new(match self.kind {
            Some(DetectorKind::None) => Detector::None,
            _ => self.detector(own, marker_by_default || needs.wants_marker)?,
        });
        locator.suit(needs).map(|()| locator)
    }
}

fn download() -> anyhow::Result<PathBuf> {
    show_progress(&AtomicBool::new(false), fetch_dino).with_context(|| {
        format!("the appearance detector needs {DINO_NAME}. Offline, copy its model.safetensors into a folder and give --detector-weights FOLDER, or use --detector marker")
    })
}
