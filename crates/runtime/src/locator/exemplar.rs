//! Exemplars: learning one from frames, and writing it as a line of text.

use std::path::Path;

use anyhow::Context;
use image::{Rgb, RgbImage, imageops};
use serde::{Deserialize, Deserializer, de};
use tendon_camera::{Example, Exemplar, Features};
use tendon_host::Kind;
use tendon_model::dino::WIDTH;

/// A file that holds one.
pub const FILE: Kind = Kind {
    name: "an exemplar",
    extensions: &["txt"],
    recognise: |start, _| from_file(&String::from_utf8_lossy(start)).is_some(),
};
const MAX_BYTES: u64 = 16 * 1024;
/// Names the network, its input size and this encoding.
const VERSION: &str = "v1";
/// Flat black is what the network most readily takes for a part of the arm.
const COVERS: [Rgb<u8>; 2] = [Rgb([0; 3]), Rgb([150, 125, 100])];

/// A frame, and where the gripper is in it, in its own pixels.
pub struct Labelled {
    /// The frame.
    pub frame: RgbImage,
    /// The middle of each finger.
    pub fingers: [[f64; 2]; 2],
    /// The point between the fingertips.
    pub tool: [f64; 2],
    /// The top left and bottom right corners of a box that holds the fingers and their rail.
    pub hand: [[f64; 2]; 2],
}

/// Learns from `frames`, with `features` running the network.
pub fn learn<E>(
    frames: &[Labelled],
    mut features: impl FnMut(&RgbImage) -> Result<Features, E>,
) -> Result<Option<Exemplar>, E> {
    let mut examples = Vec::new();
    for Labelled { frame, fingers, tool, hand: [low, high] } in frames {
        let size = [frame.width(), frame.height()].map(f64::from);
        let share = |pixel: [f64; 2]| [pixel[0] / size[0], pixel[1] / size[1]];
        let [low, high] =
            [low, high].map(|corner| [0, 1].map(|i| corner[i].clamp(0.0, size[i]) as u32));
        let covered = COVERS.iter().map(|&colour| {
            let cover = RgbImage::from_pixel(high[0] - low[0], high[1] - low[1], colour);
            let mut copy = frame.clone();
            imageops::replace(&mut copy, &cover, low[0].into(), low[1].into());
            features(&copy)
        });
        examples.push(Example {
            covered: covered.collect::<Result<_, _>>()?,
            features: features(frame)?,
            fingers: fingers.map(share),
            tool: share(*tool),
        });
    }
    Ok(Exemplar::learn(&examples))
}

/// The version, the threshold, the offset, then the direction with a signed byte for each feature.
pub fn encode(Exemplar { direction, threshold, offset: [across, down] }: &Exemplar) -> String {
    let largest = direction.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let byte = |value: &f32| format!("{:02x}", (value / largest * 127.0).round() as i8);
    let bytes: String = direction.iter().map(byte).collect();
    format!("{VERSION} {threshold:.3} {across:.4} {down:.4} {bytes}")
}

/// Reads a file that holds one encoded exemplar, and comments that begin with `#`.
pub fn read(path: &Path) -> anyhow::Result<Exemplar> {
    from_file(&tendon_host::read_text(path, MAX_BYTES)?).with_context(|| {
        format!("cannot use {}: it holds no exemplar of this version; make one with `tendon camera learn`", path.display())
    })
}

fn from_file(text: &str) -> Option<Exemplar> {
    decode(text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?)
}

fn decode(text: &str) -> Option<Exemplar> {
    let text = text.to_lowercase();
    let [VERSION, threshold, across, down, bytes] = text.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let number = |text: &str| text.parse().ok().filter(|number| (-1.0..=1.0).contains(number));
    let byte = |index: usize| u8::from_str_radix(bytes.get(2 * index..2 * index + 2)?, 16).ok();
    let direction = (0..WIDTH).map(|index| Some(f32::from(byte(index)? as i8)));
    let direction = direction.collect::<Option<Vec<_>>>().filter(|_| bytes.len() == 2 * WIDTH)?;
    // Any lower, and every frame would show a gripper.
    let threshold = number(threshold).filter(|threshold| *threshold >= 0.2)?;
    Some(Exemplar::new(&direction, threshold, [number(across)?, number(down)?]))
}

/// Reads an exemplar in the rig file.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    text: D,
) -> Result<Option<Exemplar>, D::Error> {
    let damaged = "this exemplar is damaged or of another version; delete the line, and run `tendon calibrate camera`";
    decode(&String::deserialize(text)?).map(Some).ok_or_else(|| de::Error::custom(damaged))
}
