//! Frames from files, for the commands that have no camera.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use image::RgbImage;
use tendon_camera::{detect_marker, prompt_pixel};

/// One question to a model about one image.
#[derive(clap::Args)]
pub struct Query {
    /// What the arm should do
    pub instruction: String,
    /// A JPEG or PNG frame
    #[arg(long, value_name = "FILE")]
    pub image: PathBuf,
    /// The gripper's pixel in the image squeezed to 224×224 [default: the marker, else the centre]
    #[arg(long, value_name = "X,Y", value_parser = parse_pixel)]
    pub gripper: Option<[i32; 2]>,
    /// A model file [default: the demo model]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
}

/// The files in a folder with one of these extensions, in order of name.
pub fn files_in(folder: &Path, extensions: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let listing = folder.read_dir().and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut files: Vec<PathBuf> =
        listing.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    files.retain(|file| {
        file.extension().is_some_and(|own| extensions.iter().any(|e| own.eq_ignore_ascii_case(e)))
    });
    files.sort();
    ensure!(!files.is_empty(), "{} has no .{} files", folder.display(), extensions.join(" or ."));
    Ok(files)
}

pub fn images_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    files_in(folder, &["jpg", "jpeg", "png"])
}

/// Parses `X,Y`.
pub fn parse_pixel(text: &str) -> Result<[i32; 2], &'static str> {
    let coordinate = |text: &str| text.trim().parse().ok().filter(|value| (0..224).contains(value));
    text.split_once(',')
        .and_then(|(x, y)| Some([coordinate(x)?, coordinate(y)?]))
        .ok_or("give X,Y as whole numbers from 0 to 223: a pixel of the image squeezed to 224×224")
}

/// The pixel for the prompt, and where it came from: `given`, `marker` or `centre`.
pub fn gripper(given: Option<[i32; 2]>, frame: &RgbImage) -> ([i32; 2], &'static str) {
    let marker =
        || detect_marker(frame).map(|m| prompt_pixel(m.pixel, frame.width(), frame.height()));
    (given.map(|pixel| (pixel, "given")))
        .or_else(|| marker().map(|pixel| (pixel, "marker")))
        .unwrap_or(([112, 112], "centre"))
}
