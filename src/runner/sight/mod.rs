//! Finds the gripper in a frame, checks that against the joints, and gives the prompt its pixel.

mod appearance;
mod calibration;
pub mod exemplar;
pub mod network;

use std::fmt;
use std::task::Poll;
use std::time::Duration;

use image::RgbImage;
use nalgebra::{Isometry3, Point3};
use tendon_camera::{
    Detection, NO_PIXEL, Projection, ReferenceView, detect_marker, distance, prompt_pixel,
};
use tendon_policy::Policy;

pub use appearance::{Appearance, Expectation, built_in_hand};
pub use calibration::CameraCalibration;
pub(super) use calibration::CameraTable;

/// How far a detection may be from where the joints put it, in metres at the gripper's distance.
/// The first allows for the arm's play, the second also for matching one finger and not both.
const MARKER_TOLERANCE: f64 = 0.015;
const APPEARANCE_TOLERANCE: f64 = 0.045;

/// A way to find the gripper in a frame.
pub enum Detector {
    /// For a policy that takes no pixel.
    None,
    /// A magenta ball on the hand.
    Marker,
    /// The look of the hand, followed from frame to frame.
    Appearance(Box<Appearance>),
}

/// What a detector made of a frame.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    /// The gripper, if it is there.
    pub pixel: Option<[f64; 2]>,
    /// The score of the best candidate, taken or not.
    pub score: f64,
}

impl Detector {
    /// Forgets where the gripper was, as at the start of an episode.
    pub fn restart(&mut self) {
        if let Self::Appearance(appearance) = self {
            appearance.restart();
        }
    }

    /// Finds the gripper in one frame by itself.
    pub fn find(&mut self, frame: &RgbImage) -> anyhow::Result<Finding> {
        self.restart();
        self.follow(frame)
    }

    /// Finds it in the frame that comes after the last one. For when no arm needs watching meanwhile.
    pub fn follow(&mut self, frame: &RgbImage) -> anyhow::Result<Finding> {
        self.begin(frame, Expectation::default());
        loop {
            if let Poll::Ready(finding) = self.poll(frame, Duration::from_secs(1)) {
                return finding;
            }
        }
    }

    /// Starts work on the next frame.
    pub fn begin(&mut self, frame: &RgbImage, expectation: Expectation) {
        if let Self::Appearance(appearance) = self {
            appearance.begin(frame, expectation);
        }
    }

    /// Waits up to `wait` for the finding in `frame`, which is the one last begun.
    pub fn poll(&mut self, frame: &RgbImage, wait: Duration) -> Poll<anyhow::Result<Finding>> {
        let marker = match self {
            Self::None => None,
            Self::Marker => detect_marker(frame),
            Self::Appearance(appearance) => return appearance.poll(frame, wait),
        };
        let found = |Detection { pixel, score }| Finding { pixel: Some(pixel), score };
        Poll::Ready(Ok(marker.map_or(Finding { pixel: None, score: 0.0 }, found)))
    }
}

/// What a policy asks of the detector.
#[derive(Clone, Copy, Debug)]
pub struct PixelNeeds {
    /// Its prompt or request holds the gripper's pixel.
    pub takes_pixel: bool,
    /// It was trained on the marker's pixel, and not on the fingertips'.
    pub wants_marker: bool,
}

impl<P: Policy + ?Sized> From<&P> for PixelNeeds {
    fn from(policy: &P) -> Self {
        Self { takes_pixel: policy.takes_pixel(), wants_marker: policy.wants_marker() }
    }
}

/// Fails if `frame` has shifted from `reference`.
pub fn check_view(reference: Option<&ReferenceView>, frame: &RgbImage) -> Result<(), Unseen> {
    let bump = reference.and_then(|reference| reference.bump(frame));
    bump.map_or(Ok(()), |pixels| Err(Unseen::Shifted(pixels)))
}

/// Why a frame counts as not showing the gripper.
#[derive(Clone, Debug, PartialEq)]
pub enum Unseen {
    /// No marker, or more than one.
    NoMarker,
    /// Nothing looks like the fingers.
    NoFingers,
    /// It was found this many pixels from where the joints put it.
    Elsewhere(f64),
    /// The whole view is this many pixels from the one at calibration.
    Shifted(f64),
    /// The frame or the detector is at fault, as this says.
    Broken(String),
    /// The camera's frames have ended, as this says.
    Camera(String),
}

impl Unseen {
    /// What to do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NoMarker => "clear the camera's view, and remove things of the marker's colour",
            Self::NoFingers => "clear the camera's view, and check it with `tendon camera detect`",
            Self::Elsewhere(_) => {
                "the camera has been bumped, or sees a look-alike. Put it back with `tendon camera overlay`, or run `tendon calibrate camera`"
            }
            Self::Shifted(_) => {
                "the camera has been bumped. Put it back with `tendon camera overlay`, or run `tendon calibrate camera`"
            }
            Self::Broken(_) => "check the camera, and the free memory",
            Self::Camera(_) => "start the camera again, with the settings that it had",
        }
    }
}

impl fmt::Display for Unseen {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoMarker => write!(formatter, "the frame does not show one gripper marker"),
            Self::NoFingers => write!(formatter, "the gripper is not in view"),
            Self::Elsewhere(pixels) => {
                write!(
                    formatter,
                    "the gripper appears {pixels:.0} pixels from where the joints put it"
                )
            }
            Self::Shifted(pixels) => {
                write!(formatter, "the view has shifted by {pixels:.0} pixels since calibration")
            }
            Self::Broken(problem) | Self::Camera(problem) => formatter.write_str(problem),
        }
    }
}

/// A detector, and what is known of the camera and the model.
pub struct Sight {
    /// It runs on every frame.
    pub detector: Detector,
    /// With it the prompt's pixel comes from the joints, and the detector only checks it.
    pub calibration: Option<CameraCalibration>,
    /// What the calibrated camera saw. It shows a bump that is within the detector's own error.
    pub reference: Option<ReferenceView>,
    /// The model was trained on the marker's pixel, and not on the fingertips'.
    pub model_wants_marker: bool,
}

impl Sight {
    /// The marker alone, as the demo model was trained.
    pub fn marker() -> Self {
        Self {
            detector: Detector::Marker,
            calibration: None,
            reference: None,
            model_wants_marker: true,
        }
    }

    /// Readies it for a policy.
    pub fn suit(&mut self, needs: impl Into<PixelNeeds>) -> anyhow::Result<()> {
        let PixelNeeds { takes_pixel, wants_marker } = needs.into();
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
    pub fn check_view(&self, frame: &RgbImage) -> Result<(), Unseen> {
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
    ) -> Result<[i32; 2], Unseen> {
        self.check_view(frame)?;
        let mut pixel = match self.detector {
            Detector::None => return Ok(NO_PIXEL),
            Detector::Marker => finding.pixel.ok_or(Unseen::NoMarker)?,
            Detector::Appearance(..) => finding.pixel.ok_or(Unseen::NoFingers)?,
        };
        if let Some(check) = self.check() {
            let projection = check.calibration.projection_for(frame).map_err(Unseen::Broken)?;
            let misses = poses.iter().rev().map(|pose| match check.expect(&projection, pose) {
                Some((expected, allowed)) => (distance(expected, pixel), allowed, pose),
                None => (f64::INFINITY, 0.0, pose),
            });
            // An arm in motion was at one of these; at rest they are all the same.
            let (miss, allowed, pose) = (misses.min_by(|a, b| a.0.total_cmp(&b.0)))
                .ok_or(Unseen::Broken("the arm's pose is unknown".into()))?;
            if miss > allowed {
                return Err(Unseen::Elsewhere(miss));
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
