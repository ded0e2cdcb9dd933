//! Checks what a detector finds against the joints, and gives the prompt its pixel.

use image::RgbImage;
use nalgebra::{Isometry3, Point3};
use tendon_camera::{ReferenceView, distance, prompt_pixel};
use tendon_policy::PixelNeeds;
use tendon_types::NO_PIXEL;

use super::{CameraCalibration, Detector, Expectation, Finding, NotLocated};

/// How far a detection may be from where the joints put it, in metres at the gripper's distance.
/// The first allows for the arm's play, the second also for matching one finger and not both.
const MARKER_TOLERANCE: f64 = 0.015;
const APPEARANCE_TOLERANCE: f64 = 0.045;

/// Fails if `frame` has shifted from `reference`.
pub fn check_view(reference: Option<&ReferenceView>, frame: &RgbImage) -> Result<(), NotLocated> {
    let bump = reference.and_then(|reference| reference.bump(frame));
    bump.map_or(Ok(()), |pixels| Err(NotLocated::Shifted(pixels)))
}

/// A detector, and what is known of the camera and the model.
pub struct GripperLocator {
    /// It runs on every frame.
    pub detector: Detector,
    /// With it the prompt's pixel comes from the joints, and the detector only checks it.
    pub calibration: Option<CameraCalibration>,
    /// What the calibrated camera saw. It shows a bump that is within the detector's own error.
    pub reference: Option<ReferenceView>,
    /// The model was trained on the marker's pixel, and not on the fingertips'.
    pub model_wants_marker: bool,
}

impl GripperLocator {
    /// For a camera that is not calibrated.
    pub fn new(detector: Detector) -> Self {
        Self { detector, calibration: None, reference: None, model_wants_marker: false }
    }

    /// Readies it for a policy.
    pub fn suit(
        &mut self,
        PixelNeeds { takes_pixel, wants_marker }: PixelNeeds,
    ) -> anyhow::Result<()> {
        anyhow::ensure!(
            !(matches!(self.detector, Detector::None) && takes_pixel),
            "this policy takes the gripper's pixel, so it cannot run with --detector none; leave that flag out"
        );
        self.model_wants_marker = wants_marker;
        Ok(())
    }

    /// One line: which detector runs, and where the prompt's pixel comes from.
    pub fn description(&self) -> String {
        let detector = match &self.detector {
            Detector::None => return "none, as the policy takes no pixel".into(),
            Detector::Marker => "marker".into(),
            Detector::Appearance(appearance) => appearance.description(),
        };
        let role = match (&self.calibration, self.sought()) {
            (None, _) => "giving the prompt's pixel, as the camera is not calibrated",
            (_, None) => {
                "giving the prompt's pixel, as the camera was calibrated without the marker"
            }
            _ => "checked against the joints, which give the prompt's pixel",
        };
        format!("{detector}, {role}")
    }

    /// Fails if the camera has moved since calibration.
    pub fn check_view(&self, frame: &RgbImage) -> Result<(), NotLocated> {
        check_view(self.reference.as_ref(), frame)
    }

    /// Where the detector should find the gripper in `frame`, with the tool at `pose`.
    pub fn expect(&self, frame: &RgbImage, pose: &Isometry3<f64>) -> Expectation {
        Expectation { tool: Some(pose * Point3::origin()), pixel: self.expected_pixel(frame, pose) }
    }

    /// The prompt's pixel. `poses` are the tool's, oldest first, while `frame` may have been exposed.
    pub fn judge(
        &self,
        frame: &RgbImage,
        finding: Finding,
        poses: &[Isometry3<f64>],
    ) -> Result<[i32; 2], NotLocated> {
        self.check_view(frame)?;
        let mut pixel = match self.detector {
            Detector::None => return Ok(NO_PIXEL),
            Detector::Marker => finding.pixel.ok_or(NotLocated::NoMarker)?,
            Detector::Appearance(..) => finding.pixel.ok_or(NotLocated::NoFingers)?,
        };
        if let Some(calibration) = &self.calibration
            && self.sought().is_some()
        {
            let projection = calibration.projection_for(frame).map_err(NotLocated::Broken)?;
            let misses = poses.iter().rev().map(|pose| match self.expected_pixel(frame, pose) {
                Some((expected, allowed)) => (distance(expected, pixel), allowed, pose),
                None => (f64::INFINITY, 0.0, pose),
            });
            // An arm in motion was at one of these; at rest they are all the same.
            let (miss, allowed, pose) = (misses.min_by(|a, b| a.0.total_cmp(&b.0)))
                .ok_or(NotLocated::Broken("the arm's pose is unknown".into()))?;
            if miss > allowed {
                return Err(NotLocated::Elsewhere(miss));
            }
            let marker = calibration.marker.filter(|_| self.model_wants_marker);
            pixel = projection.pixel_of(&(pose * marker.unwrap_or_default())).unwrap_or(pixel);
        }
        Ok(prompt_pixel(pixel, frame.width(), frame.height()))
    }

    /// The point in the tool's frame that the detector finds, if that is known, and its tolerance.
    fn sought(&self) -> Option<(Point3<f64>, f64)> {
        match self.detector {
            Detector::None => None,
            Detector::Marker => Some((self.calibration.as_ref()?.marker?, MARKER_TOLERANCE)),
            Detector::Appearance(..) => Some((Point3::origin(), APPEARANCE_TOLERANCE)),
        }
    }

    /// That point's pixel in a calibrated camera, and how many pixels from it a detection may be.
    fn expected_pixel(&self, frame: &RgbImage, pose: &Isometry3<f64>) -> Option<([f64; 2], f64)> {
        let calibration = self.calibration.as_ref()?;
        let projection = calibration.projection_for(frame).ok()?;
        let (sought, tolerance) = self.sought()?;
        let point = pose * sought;
        let scale = f64::from(frame.width()) / f64::from(calibration.projection.lens.size[0]);
        let allowed =
            tolerance * projection.pixels_per_metre(&point) + 2.0 * calibration.residual * scale;
        Some((projection.pixel_of(&point)?, allowed))
    }
}
