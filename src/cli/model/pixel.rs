//! The prompt's pixel, for the commands that have frames and no arm.

use anyhow::Context;
use image::RgbImage;
use serde::Serialize;
use tendon::runner::rig::Rig;
use tendon::runner::sight::Detector;
use tendon_camera::{NO_PIXEL, prompt_pixel};
use tendon_model::{Card, GripperPoint};

use crate::cli::detector::DetectorArgs;

const CENTRE: [i32; 2] = [112, 112];

#[derive(clap::Args)]
pub struct PixelArgs {
    /// The gripper's pixel in the image squeezed to 224×224 [default: detected, else the centre]
    #[arg(long, value_name = "X,Y", value_parser = parse_pixel)]
    pub gripper: Option<[i32; 2]>,
    #[command(flatten)]
    detector: DetectorArgs,
}

/// Where a prompt's pixel came from.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Given,
    Marker,
    Appearance,
    /// The detector found nothing.
    Centre,
    /// The prompt holds no pixel.
    None,
}

/// Finds the point that one model was trained on, with the detector that a run would use.
pub struct Locator<'a> {
    args: &'a PixelArgs,
    card: Card,
    /// Started when first needed, since that may take a download.
    detector: Option<Detector>,
}

impl PixelArgs {
    pub fn locator(&self, card: &Card) -> Locator<'_> {
        Locator { args: self, card: card.clone(), detector: None }
    }
}

impl Locator<'_> {
    pub fn locate(&mut self, frame: &RgbImage) -> anyhow::Result<([i32; 2], Source)> {
        if !self.card.dialect().takes_pixel() {
            return Ok((NO_PIXEL, Source::None));
        }
        if let Some(given) = self.args.gripper {
            return Ok((given, Source::Given));
        }
        let wants_marker = self.card.gripper_point == GripperPoint::Marker;
        let detector = match &mut self.detector {
            Some(detector) => detector,
            unstarted => unstarted.insert(
                (self.args.detector.detector(&Rig::default(), wants_marker))
                    .context("without --gripper X,Y, the gripper has to be detected")?,
            ),
        };
        let source =
            if matches!(detector, Detector::Marker) { Source::Marker } else { Source::Appearance };
        Ok(match detector.find(frame)?.pixel {
            Some(pixel) => (prompt_pixel(pixel, frame.width(), frame.height()), source),
            None => (CENTRE, Source::Centre),
        })
    }
}

/// Parses `X,Y`.
fn parse_pixel(text: &str) -> Result<[i32; 2], &'static str> {
    let coordinate = |text: &str| text.trim().parse().ok().filter(|value| (0..224).contains(value));
    text.split_once(',')
        .and_then(|(x, y)| Some([coordinate(x)?, coordinate(y)?]))
        .ok_or("give X,Y as whole numbers from 0 to 223: a pixel of the image squeezed to 224×224")
}
