//! The arguments of one question about one image.

use std::path::PathBuf;

use image::RgbImage;
use tendon_model::Card;
use tendon_runtime::locator::{PixelSource, StillLocator};

use crate::args::{DialectArgs, PixelArgs};

#[derive(clap::Args)]
pub struct Query {
    /// What the arm should do
    pub instruction: String,
    /// A JPEG or PNG frame
    #[arg(long, value_name = "FILE")]
    pub image: PathBuf,
    /// A model file [default: the rig's, or else the demo model]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    #[command(flatten)]
    pub dialect: DialectArgs,
    #[command(flatten)]
    pub pixel: PixelArgs,
}

impl Query {
    /// The prompt's pixel for a model with this card, and where it came from.
    pub fn locate(&self, frame: &RgbImage, card: &Card) -> anyhow::Result<([i32; 2], PixelSource)> {
        StillLocator::new(self.pixel.detector.choice(), card.into())
            .locate(frame, self.pixel.gripper)
    }
}
