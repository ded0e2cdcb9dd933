//! Compares two frames: what moved in them, and how far the whole view has shifted.

use std::ops::Range;

use image::imageops::{FilterType, grayscale, resize, thumbnail};
use image::{GrayImage, Rgb, RgbImage};

use crate::distance;

/// In levels of 255. Noise, compression and soft shadows stay below it.
const MIN_CHANGE: u8 = 40;
/// Shares of the frame. Less is speckle; more is a change of light, or somebody walking by.
const CHANGED_SHARE: Range<f64> = 0.0002..0.08;
/// Both fingers lie within this share of the frame's width from their middle.
const FINGERS_WITHIN: f64 = 0.12;

/// The middle of what differs between a frame with the fingers open and one with them closed.
/// `None` unless most of the difference is in one place.
pub fn moving_fingers(before: &RgbImage, after: &RgbImage) -> Option<[f64; 2]> {
    let changed: Vec<[f64; 2]> = (before.enumerate_pixels().zip(after.pixels()))
        .filter(|((.., a), b)| differ(a, b))
        .map(|((x, y, _), _)| [f64::from(x) + 0.5, f64::from(y) + 0.5])
        .collect();
    let share = changed.len() as f64 / before.pixels().len() as f64;
    if before.dimensions() != after.dimensions() || !CHANGED_SHARE.contains(&share) {
        return None;
    }
    let radius = FINGERS_WITHIN * f64::from(before.width());
    let near = |centre| changed.iter().filter(move |&&pixel| distance(pixel, centre) <= radius);
    let seeds = changed.iter().step_by(changed.len().div_ceil(32));
    let mut centre = *seeds.max_by_key(|&&seed| near(seed).count())?;
    for _ in 0..8 {
        let count = near(centre).count() as f64;
        centre = [0, 1].map(|axis| near(centre).map(|pixel| pixel[axis]).sum::<f64>() / count);
    }
    (near(centre).count() * 3 >= changed.len() * 2).then_some(centre)
}

/// A frame made so coarse that noise and a tremble of the arm hardly show in it.
#[derive(Clone)]
pub struct Glance(RgbImage);

impl Glance {
    /// A 30 mm block still fills a cell or two.
    pub fn at(frame: &RgbImage) -> Self {
        Self(thumbnail(frame, 48, 36))
    }

    /// The share of the picture that differs, from 0 to 1.
    pub fn changed_share(&self, other: &Self) -> f64 {
        let changed = self.0.pixels().zip(other.0.pixels()).filter(|(a, b)| differ(a, b));
        changed.count() as f64 / self.0.pixels().len() as f64
    }
}

fn differ(a: &Rgb<u8>, b: &Rgb<u8>) -> bool {
    (0..3).any(|colour| a[colour].abs_diff(b[colour]) >= MIN_CHANGE)
}

/// The two frames at half strength each, in the size of `live`.
pub fn blend(reference: &RgbImage, live: &RgbImage) -> RgbImage {
    let reference = resize(reference, live.width(), live.height(), FilterType::Triangle);
    RgbImage::from_fn(live.width(), live.height(), |x, y| {
        Rgb([0, 1, 2].map(|colour| reference[(x, y)][colour].midpoint(live[(x, y)][colour])))
    })
}

/// How far right and down the scene lies in `live` from where it is in `reference`, in pixels of
/// `live`, up to a fifth of the width. `None` if the two do not show the same scene.
pub fn view_shift(reference: &RgbImage, live: &RgbImage) -> Option<[f64; 2]> {
    const MIN_LIKENESS: f32 = 0.25;
    let (mut shift, mut likeness) = ([0, 0], 0.0);
    // Coarse to fine, doubling each time.
    for (width, reach) in [(80, 16), (160, 2), (320, 2), (640, 2)] {
        let [old, new] = [reference, live].map(|frame| Edges::of(frame, width));
        let around = |axis: usize| 2 * shift[axis] - reach..=2 * shift[axis] + reach;
        let tries = around(0).flat_map(|x| around(1).map(move |y| [x, y]));
        let scored = |shift| (shift, old.likeness(&new, shift, [0..old.width, 0..old.height]));
        let (best, score) = tries.map(scored).max_by(|a, b| a.1.total_cmp(&b.1))?;
        (shift, likeness) = (best, score.max(likeness));
    }
    let scale = [f64::from(live.width()) / 640.0, f64::from(live.height()) / 480.0];
    (likeness >= MIN_LIKENESS).then(|| [0, 1].map(|axis| f64::from(shift[axis]) * scale[axis]))
}

/// In grey, and four by three whatever its shape was.
pub(crate) fn shrunk(frame: &RgbImage, width: u32) -> GrayImage {
    resize(&grayscale(frame), width, width * 3 / 4, FilterType::Triangle)
}

/// Gradients, capped so that the faint table counts for as much as the dark arm, which moves.
pub(crate) struct Edges {
    pub width: i32,
    pub height: i32,
    gradients: Vec<[i16; 2]>,
}

impl Edges {
    pub fn of(frame: &RgbImage, width: u32) -> Self {
        Self::of_grey(&shrunk(frame, width))
    }

    pub fn of_grey(grey: &GrayImage) -> Self {
        let (width, height) = grey.dimensions();
        let level = |x: u32, y: u32| i16::from(grey[(x.min(width - 1), y.min(height - 1))][0]);
        let gradients = (grey.enumerate_pixels())
            .map(|(x, y, _)| [level(x + 1, y), level(x, y + 1)].map(|next| next - level(x, y)))
            .map(|gradient| gradient.map(|slope| slope.clamp(-6, 6)));
        Self { width: width as i32, height: height as i32, gradients: gradients.collect() }
    }

    /// The correlation over those of this one's columns and rows that both show.
    pub fn likeness(
        &self,
        other: &Self,
        [right, down]: [i32; 2],
        [columns, rows]: [Range<i32>; 2],
    ) -> f32 {
        let (left, end) = (columns.start.max(-right), columns.end.min(self.width - right));
        let (mut both, mut own, mut others) = (0, 1, 1);
        for y in (rows.start.max(-down)..rows.end.min(self.height - down)).filter(|_| left < end) {
            let (a, b) = (self.row(left..end, y), other.row(left + right..end + right, y + down));
            (both, own, others) = (both + dot(a, b), own + dot(a, a), others + dot(b, b));
        }
        both as f32 / (own as f32 * others as f32).sqrt()
    }

    fn row(&self, columns: Range<i32>, y: i32) -> &[i16] {
        self.gradients[(y * self.width + columns.start) as usize..][..columns.len()].as_flattened()
    }
}

/// Capped gradients cannot overflow it, and without the check the compiler uses vectors.
fn dot(a: &[i16], b: &[i16]) -> i32 {
    a.iter().zip(b).fold(0, |sum: i32, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
}
