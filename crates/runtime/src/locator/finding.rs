//! What is expected of a frame, what is found in it, and why that may not count.

/// What the joints say of a frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expectation {
    /// The fingertips in the base frame.
    pub tool: Option<nalgebra::Point3<f64>>,
    /// Their pixel in a calibrated camera, and how many pixels from it they may be found.
    pub pixel: Option<([f64; 2], f64)>,
}

/// What a detector made of a frame.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    /// The gripper, if it is there.
    pub pixel: Option<[f64; 2]>,
    /// The score of the best candidate, taken or not.
    pub score: f64,
}

/// Why a frame counts as not showing the gripper.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum NotLocated {
    #[error("the frame does not show one gripper marker")]
    NoMarker,
    #[error("the gripper is not in view")]
    NoFingers,
    #[error("the gripper appears {0:.0} pixels from where the joints put it")]
    Elsewhere(f64),
    #[error("the view has shifted by {0:.0} pixels since calibration")]
    Shifted(f64),
    /// The frame or the detector is at fault.
    #[error("{0}")]
    Broken(String),
}

impl NotLocated {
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

impl From<anyhow::Error> for NotLocated {
    fn from(failure: anyhow::Error) -> Self {
        Self::Broken(failure.to_string())
    }
}
