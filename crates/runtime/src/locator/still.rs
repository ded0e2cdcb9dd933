//! The prompt's pixel, for frames that come with no arm.

use anyhow::Context;
use image::RgbImage;
use serde::Serialize;
use tendon_camera::prompt_pixel;
use tendon_policy::PixelNeeds;
use tendon_types::NO_PIXEL;

use super::{Detector, DetectorChoice};

const CENTRE: [i32; 2] = [112, 112];

/// Where a prompt's pixel came from.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum PixelSource {
    Given,
    Marker,
    Appearance,
    /// The detector found nothing.
    Centre,
    /// The prompt holds no pixel.
    None,
}

/// Finds the point that one model was trained on, with the detector that a run would use.
pub struct StillLocator {
    choice: DetectorChoice,
    needs: PixelNeeds,
    /// Started when first needed, since that may take a download.
    detector: Option<Detector>,
}

impl StillLocator {
    /// Starts nothing yet.
    pub fn new(choice: DetectorChoice, needs: PixelNeeds) -> Self {
        Self { choice, needs, detector: None }
    }

    /// The `given` pixel, or else the detected one, or else the centre.
    pub fn locate(
        &mut self,
        frame: &RgbImage,
        given: Option<[i32; 2]>,
    ) -> anyhow::Result<([i32; 2], PixelSource)> {
        if !self.needs.takes_pixel {
            return Ok((NO_PIXEL, PixelSource::None));
        }
        if let Some(given) = given {
            return Ok((given, PixelSource::Given));
        }
        let detector = match &mut self.detector {
            Some(detector) => detector,
            unstarted => unstarted.insert(
                (self.choice.detector(None, self.needs.wants_marker))
                    .context("without --gripper X,Y, the gripper has to be detected")?,
            ),
        };
        let source = match detector {
            Detector::Marker => PixelSource::Marker,
            _ => PixelSource::Appearance,
        };
        Ok(match detector.find(frame)?.pixel {
            Some(pixel) => (prompt_pixel(pixel, frame.width(), frame.height()), source),
            None => (CENTRE, PixelSource::Centre),
        })
    }
}
