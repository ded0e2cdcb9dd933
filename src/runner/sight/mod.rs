//! Finds the gripper in a frame, checks that against the joints, and gives the prompt its pixel.

mod calibration;
pub mod exemplar;
pub mod network;

use std::fmt;
use std::task::Poll;
use std::time::Duration;

use image::RgbImage;
use nalgebra::{Isometry3, Point3};
use tendon_camera::{Detection, Exemplar, ReferenceView, detect_marker, distance, prompt_pixel};

pub use calibration::CameraCalibration;
pub(super) use calibration::CameraTable;
use network::Network;

/// How far a detection may be from where the joints put it, in metres at the gripper's distance.
/// The first allows for the arm's play, the second also for matching one finger and not both.
const MARKER_TOLERANCE: f64 = 0.015;
const APPEARANCE_TOLERANCE: f64 = 0.045;

/// A way to find the gripper from pixels alone.
pub enum Detector {
    /// A magenta ball on the hand.
    Marker,
    /// The look of the fingers. The first exemplar that matches counts.
    Appearance(Network, Vec<Exemplar>),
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
    /// Starts work on a frame.
    pub fn begin(&mut self, frame: &RgbImage) {
        if let Self::Appearance(network, _) = self {
            network.begin(frame);
        }
    }

    /// Begins, and waits for the finding. For when no arm needs watching meanwhile.
    pub fn find(&mut self, frame: &RgbImage) -> anyhow::Result<Finding> {
        self.begin(frame);
        loop {
            if let Poll::Ready(finding) = self.poll(frame, Duration::from_secs(1)) {
                return finding;
            }
        }
    }

    /// Waits up to `wait` for the finding in `frame`, which is the one last begun.
    pub fn poll(&mut self, frame: &RgbImage, wait: Duration) -> Poll<anyhow::Result<Finding>> {
        let found = |Detection { pixel, score }| Finding { pixel: Some(pixel), score };
        let mut nothing = Finding { pixel: None, score: 0.0 };
        let Self::Appearance(network, exemplars) = self else {
            return Poll::Ready(Ok(detect_marker(frame).map_or(nothing, found)));
        };
        network.poll(wait).map_ok(|features| {
            for exemplar in exemplars {
                let best = exemplar.best_match(&features, frame.dimensions().into());
                if best.score >= exemplar.threshold {
                    return found(best);
                }
                nothing.score = nothing.score.max(best.score);
            }
            nothing
        })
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
            Self::Broken(problem) => formatter.write_str(problem),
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

    /// One line: which detector runs, and where the prompt's pixel comes from.
    pub fn description(&self) -> String {
        let detector = match &self.detector {
            Detector::Marker => "marker".into(),
            Detector::Appearance(network, exemplars) => {
                let own = if exemplars.len() > 1 { "your own and " } else { "" };
                format!("appearance ({own}the built-in exemplar; {})", network.description())
            }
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

    /// The prompt's pixel. `poses` are the tool's, oldest first, while `frame` may have been exposed.
    pub fn judge(
        &self,
        frame: &RgbImage,
        finding: Finding,
        poses: &[Isometry3<f64>],
    ) -> Result<[i32; 2], Unseen> {
        self.check_view(frame)?;
        let mut pixel = finding.pixel.ok_or(match self.detector {
            Detector::Marker => Unseen::NoMarker,
            Detector::Appearance(..) => Unseen::NoFingers,
        })?;
        if let Some((calibration, detected, tolerance)) = self.check() {
            let projection = calibration.projection_for(frame).map_err(Unseen::Broken)?;
            let miss = |pose: &Isometry3<f64>| {
                projection
                    .pixel_of(&(pose * detected))
                    .map_or(f64::INFINITY, |at| distance(at, pixel))
            };
            // An arm in motion was at one of these; at rest they are all the same.
            let pose = (poses.iter().rev().min_by(|a, b| miss(a).total_cmp(&miss(b))))
                .ok_or(Unseen::Broken("the arm's pose is unknown".into()))?;
            let scale = f64::from(frame.width()) / f64::from(calibration.projection.lens.size[0]);
            let allowed = tolerance * projection.pixels_per_metre(&(pose * detected))
                + 2.0 * calibration.residual * scale;
            if miss(pose) > allowed {
                return Err(Unseen::Elsewhere(miss(pose)));
            }
            let wanted = calibration.marker.filter(|_| self.model_wants_marker).unwrap_or_default();
            pixel = projection.pixel_of(&(pose * wanted)).unwrap_or(pixel);
        }
        Ok(prompt_pixel(pixel, frame.width(), frame.height()))
    }

    /// The calibration, the point in the tool's frame that the detector finds, and its tolerance.
    fn check(&self) -> Option<(&CameraCalibration, Point3<f64>, f64)> {
        let calibration = self.calibration.as_ref()?;
        Some(match self.detector {
            Detector::Marker => (calibration, calibration.marker?, MARKER_TOLERANCE),
            Detector::Appearance(..) => (calibration, Point3::origin(), APPEARANCE_TOLERANCE),
        })
    }
}
