//! A file of frames in which the user has marked the fingertips.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;
use tendon_camera::read_image;

use super::exemplar::Labelled;

const MAX_LABELS_BYTES: u64 = 256 * 1024;
const MAX_FRAMES: usize = 64;
/// In a view like Bridge's, as shares of the frame's width: from a fingertip up to the finger's
/// middle, and from between the fingertips to the corners of a box around the hand.
const FINGER_MIDDLE: f64 = 0.04;
const HAND: [[f64; 2]; 2] = [[-0.17, -0.23], [0.17, 0.06]];

#[derive(Deserialize)]
struct Labels {
    frames: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    file: PathBuf,
    fingertips: [[f64; 2]; 2],
}

/// Reads it, and the frames that it names.
pub fn read(path: &Path) -> anyhow::Result<Vec<Labelled>> {
    let Labels { frames } = serde_json::from_str(&tendon_host::read_text(path, MAX_LABELS_BYTES)?)
        .with_context(|| {
            format!("cannot read the labels in {}; --help shows their form", path.display())
        })?;
    ensure!(
        (1..=MAX_FRAMES).contains(&frames.len()),
        "give 1 to {MAX_FRAMES} frames, not {}",
        frames.len()
    );
    let read = |Label { file, fingertips: [a, b] }| {
        let frame = read_image(path.with_file_name(&file))?;
        let (width, height) = (f64::from(frame.width()), f64::from(frame.height()));
        ensure!(
            [a, b].iter().all(|[x, y]| (0.0..=width).contains(x) && (0.0..=height).contains(y)),
            "a fingertip lies outside {}; give pixels of the image itself",
            file.display()
        );
        let tool = [a[0].midpoint(b[0]), a[1].midpoint(b[1])];
        let fingers = [a, b].map(|[x, y]| [x, (y - FINGER_MIDDLE * width).max(0.0)]);
        let hand = HAND.map(|[x, y]| [tool[0] + x * width, tool[1] + y * width]);
        Ok(Labelled { frame, fingers, tool, hand })
    };
    frames.into_iter().map(read).collect()
}
