//! What a detector makes of a picture, a video or a folder of frames.

use std::fmt;
use std::time::Instant;

use image::RgbImage;
use serde::Serialize;
use tendon_camera::CameraError;
use tendon_record::text::count;

use super::{Detector, Finding};

/// One frame's finding.
#[derive(Serialize)]
pub struct Sought {
    pixel: Option<[f64; 2]>,
    score: f64,
    seconds: f64,
}

/// The findings in a run of frames.
#[derive(Serialize)]
pub struct Survey {
    frames: Vec<Sought>,
    /// The frames, from 0, without the gripper.
    lost: Vec<usize>,
}

impl Detector {
    /// As [`Self::follow`], and timed.
    pub fn seek(&mut self, frame: &RgbImage) -> anyhow::Result<Sought> {
        let start = Instant::now();
        let Finding { pixel, score } = self.follow(frame)?;
        Ok(Sought { pixel, score, seconds: start.elapsed().as_secs_f64() })
    }

    /// Follows the gripper through `frames`, as an uncalibrated run would.
    pub fn survey(
        &mut self,
        frames: impl Iterator<Item = Result<RgbImage, CameraError>>,
    ) -> anyhow::Result<Survey> {
        let mut survey = Survey { frames: Vec::new(), lost: Vec::new() };
        for (index, frame) in frames.enumerate() {
            let sought = self.seek(&frame?)?;
            tracing::info!("{index:>4}  {sought}");
            survey.lost.extend(sought.pixel.is_none().then_some(index));
            survey.frames.push(sought);
        }
        Ok(survey)
    }
}

impl fmt::Display for Sought {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let score = self.score;
        match self.pixel {
            Some([x, y]) => write!(f, "The gripper is at {x:.0}, {y:.0} (score {score:.2})."),
            None => write!(f, "The gripper is not in view (best score {score:.2})."),
        }
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let all = self.frames.len();
        let found = all - self.lost.len();
        write!(f, "The gripper was found in {found} of {}.", count(all, "frame"))?;
        self.lost.first().map_or(Ok(()), |first| write!(f, " A run would stop at frame {first}."))
    }
}
