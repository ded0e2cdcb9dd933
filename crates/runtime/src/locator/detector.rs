//! The ways to find the gripper in a frame.

use std::task::Poll;
use std::time::Duration;

use image::RgbImage;
use tendon_camera::{Detection, detect_marker};

use super::{Appearance, Expectation, Finding};

/// A way to find the gripper in a frame.
pub enum Detector {
    /// For a policy that takes no pixel.
    None,
    /// A magenta ball on the hand.
    Marker,
    /// The look of the hand, followed from frame to frame.
    Appearance(Box<Appearance>),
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
