//! Finds the magenta marker on the gripper, from pixels alone.

use image::{Rgb, RgbImage};
use tendon_types::{NO_PIXEL, PROMPT_SIDE};

/// The least excess of both red and blue over green. Sensor noise and JPEG ringing stay below it.
const MIN_CHROMA: u8 = 50;
/// Smaller blobs are speckle. As a share of the frame, so that resolution does not matter.
const MIN_AREA_SHARE: f64 = 1.0 / 10_000.0;
/// Larger blobs are cloth, clothing or a colour cast.
const MAX_AREA_SHARE: f64 = 1.0 / 25.0;
/// A second blob of this share of the first one's area could as well be the marker.
const RIVAL_SHARE: f64 = 0.3;
/// Below this a blob is a streak or a ring. Half a disc scores about 0.75.
const MIN_ROUNDNESS: f64 = 0.4;

/// Where the gripper is in a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// Right and down from the image's top left corner, in the image's own size.
    pub pixel: [f64; 2],
    /// How round and unrivalled the marker is, up to 1.
    pub score: f64,
}

/// Scales a pixel of a frame to 224 × 224. Never `[0, 0]`, which Emma-X's code uses for "lost".
pub fn prompt_pixel(pixel: [f64; 2], width: u32, height: u32) -> [i32; 2] {
    let scale = |value: f64, side: u32| {
        ((value * f64::from(PROMPT_SIDE) / f64::from(side)) as i32).clamp(0, PROMPT_SIDE - 1)
    };
    match [scale(pixel[0], width), scale(pixel[1], height)] {
        NO_PIXEL => [1, 1],
        scaled => scaled,
    }
}

/// The centre of the one round magenta blob, or `None` if there is none or it has a rival.
pub fn detect_marker(image: &RgbImage) -> Option<Detection> {
    let frame_area = f64::from(image.width()) * f64::from(image.height());
    let mut blobs = magenta_blobs(image);
    blobs.sort_by(|a, b| b.area.total_cmp(&a.area));
    let best = blobs.first()?;
    let rivalry = blobs.get(1).map_or(0.0, |second| second.area / best.area);
    let plausible = (MIN_AREA_SHARE..=MAX_AREA_SHARE).contains(&(best.area / frame_area))
        && best.roundness() >= MIN_ROUNDNESS
        && rivalry < RIVAL_SHARE;
    plausible.then(|| Detection { pixel: best.centre(), score: best.roundness() * (1.0 - rivalry) })
}

fn is_magenta(&Rgb([red, green, blue]): &Rgb<u8>) -> bool {
    let chroma = red.min(blue).saturating_sub(green);
    // The second test keeps out crimson and violet.
    chroma >= MIN_CHROMA && red.abs_diff(blue) < chroma
}

/// The moments of a connected set of pixels.
#[derive(Default)]
struct Blob {
    area: f64,
    sum: [f64; 2],
    sum_of_squares: f64,
}

impl Blob {
    fn add(&mut self, column: usize, row: usize) {
        let (x, y) = (column as f64 + 0.5, row as f64 + 0.5);
        self.area += 1.0;
        self.sum = [self.sum[0] + x, self.sum[1] + y];
        self.sum_of_squares += x * x + y * y;
    }

    fn centre(&self) -> [f64; 2] {
        self.sum.map(|sum| sum / self.area)
    }

    /// 1 for a disc, which has the least spread of all shapes of its area.
    fn roundness(&self) -> f64 {
        let [x, y] = self.centre();
        let spread = self.sum_of_squares / self.area - x * x - y * y;
        (self.area / (std::f64::consts::TAU * spread)).min(1.0)
    }
}

fn magenta_blobs(image: &RgbImage) -> Vec<Blob> {
    let (width, height) = (image.width() as usize, image.height() as usize);
    let mut unclaimed: Vec<bool> = image.pixels().map(is_magenta).collect();
    let mut blobs = Vec::new();
    let mut frontier = Vec::new();
    for start in 0..unclaimed.len() {
        if !std::mem::take(&mut unclaimed[start]) {
            continue;
        }
        let mut blob = Blob::default();
        frontier.push((start % width, start / width));
        while let Some((column, row)) = frontier.pop() {
            blob.add(column, row);
            for y in row.saturating_sub(1)..(row + 2).min(height) {
                for x in column.saturating_sub(1)..(column + 2).min(width) {
                    if std::mem::take(&mut unclaimed[y * width + x]) {
                        frontier.push((x, y));
                    }
                }
            }
        }
        blobs.push(blob);
    }
    blobs
}
