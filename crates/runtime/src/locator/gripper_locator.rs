//! Checks what a detector finds against the joints, and gives the prompt its pixel.

use image::RgbImage;
use nalgebra::{Isometry3, Point3};
use tendon_camera::{NO_PIXEL, Projection, ReferenceView, distance, prompt_pixel};
use tendon_policy::PixelNeeds;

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
        let role = match (&self.calibration, self.check()) {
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
        let pixel = self
            .check()
            .and_then(|check| check.expect(&check.calibration.projection_for(frame).ok()?, pose));
        Expectation { tool: Some(pose * Point3::origin()), pixel }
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
        if let Some(check) = self.check() {
            let projection = check.calibration.projection_for(frame).map_err(NotLocated::Broken)?;
            let misses = poses.iter().rev().map(|pose| match check.expect(&projection, pose) {
                Some((expected, allowed)) => (distance(expected, pixel), allowed, pose),
                None => (f64::INFINITY, 0.0, pose),
            });
            // An arm in motion was at one of these; at rest they are all the same.
            let (miss, allowed, pose) = (misses.min_by(|a, b| a.0.total_cmp(&b.0)))
                .ok_or(NotLocated::Broken("the arm's pose is unknown".into()))?;
            if miss > allowed {
                return Err(NotLocated::Elsewhere(miss));
            }
            let marker = check.calibration.marker.filter(|_| self.model_wants_marker);
            pixel = projection.pixel_of(&(pose * marker.unwrap_or_default())).unwrap_or(pixel);
        }
        Ok(prompt_pixel(pixel, frame.width(), frame.height()))
    }

    fn check(&self) -> Option<JointCheck<'_>> {
        let calibration = self.calibration.as_ref()?;
        let (detected, tolerance) = match self.detector {
            Detector::None => return None,
            Detector::Marker => (calibration.marker?, MARKER_TOLERANCE),
            Detector::Appearance(..) => (Point3::origin(), APPEARANCE_TOLERANCE),
        };
        Some(JointCheck { calibration, detected, tolerance })
    }
}

/// How a calibrated camera checks a detector against the joints.
struct JointCheck<'a> {
    calibration: &'a CameraCalibration,
    /// The point in the tool's frame that the detector finds.
    detected: Point3<f64>,
    tolerance: f64,
}

impl JointCheck<'_> {
    /// That point's pixel, and how many pixels from it a detection may be.
    fn expect(&self, projection: &Projection, pose: &Isometry3<f64>) -> Option<([f64; 2], f64)> {
        let point = pose * self.detected;
        let calibrated_width = self.calibration.projection.lens.size[0];
        let scale = f64::from(projection.lens.size[0]) / f64::from(calibrated_width);
        let allowed = self.tolerance * projection.pixels_per_metre(&point)
            + 2.0 * self.calibration.residual * scale;
        Some((projection.pixel_of(&point)?, allowed))
    }
}
