//! Frames as the models were trained on them: Pillow's bicubic resize to the byte, and a crop.

use image::{Rgb, RgbImage};

use crate::Card;

/// Pillow's fixed point: 32 bits less 8 for a colour and 2 for overshoot.
const FRACTION_BITS: u32 = 22;
const HALF: i32 = 1 << (FRACTION_BITS - 1);
/// Rows that are narrowed together.
const BAND: usize = 16;

/// The share of the area that OpenVLA's fine-tuning keeps in its random crops.
const CROP_AREA: f32 = 0.9;

/// The square that a model's towers see of a frame.
pub fn model_input(frame: &RgbImage, card: &Card) -> RgbImage {
    let square = resize_like_pillow(frame, card.image_size as u32);
    if card.center_crop { center_crop(&square) } else { square }
}

/// The middle of a square at the same size, as OpenVLA gets it from TensorFlow's `crop_and_resize`.
fn center_crop(square: &RgbImage) -> RgbImage {
    let last = square.width() - 1;
    let side = CROP_AREA.sqrt();
    let neighbours = |output: u32| {
        let at = (1.0 - side) / 2.0 * last as f32 + side * output as f32;
        [(at as u32, 1.0 - at.fract()), ((at as u32 + 1).min(last), at.fract())]
    };
    RgbImage::from_fn(square.width(), square.width(), |x, y| {
        Rgb(std::array::from_fn(|colour| {
            let mut sum = 0.0;
            for (row, row_weight) in neighbours(y) {
                for (column, weight) in neighbours(x) {
                    sum += row_weight * weight * f32::from(square[(column, row)][colour]);
                }
            }
            // TensorFlow's way from floats back to bytes.
            (sum / 255.0 * 255.5) as u8
        }))
    })
}

/// Squeezes a whole frame to `size` by `size` pixels.
pub fn resize_like_pillow(frame: &RgbImage, size: u32) -> RgbImage {
    resize_to(frame, [size, size])
}

/// As [`resize_like_pillow`], to any shape.
pub fn resize_to(frame: &RgbImage, [width, height]: [u32; 2]) -> RgbImage {
    if frame.dimensions() == (width, height) {
        return frame.clone();
    }
    // Rounding to bytes between the passes is part of the result, so their order matters.
    let narrow = resize_rows(frame, width);
    let row_bytes = 3 * width as usize;
    let (mut resized, mut sums) = (RgbImage::new(width, height), vec![0; row_bytes]);
    for (row, filter) in resized.chunks_exact_mut(row_bytes).zip(filters(frame.height(), height)) {
        sums.fill(HALF);
        let sources = narrow[filter.first * row_bytes..].chunks_exact(row_bytes);
        for (source, weight) in sources.zip(filter.weights) {
            sums.iter_mut().zip(source).for_each(|(sum, &byte)| *sum += i32::from(byte) * weight);
        }
        row.iter_mut().zip(&sums).for_each(|(byte, &sum)| *byte = to_byte(sum));
    }
    resized
}

/// The bytes of a frame whose rows are `width` long.
fn resize_rows(frame: &RgbImage, width: u32) -> Vec<u8> {
    let (from, to) = (3 * frame.width() as usize, 3 * width as usize);
    let filters = filters(frame.width(), width);
    let mut resized = vec![0; to * frame.height() as usize];
    // Each row of a band has a lane, so that one weight serves a whole vector.
    let mut columns = vec![[[0u8; BAND]; 3]; frame.width() as usize];
    for (band, resized) in frame.chunks(BAND * from).zip(resized.chunks_mut(BAND * to)) {
        for (lane, row) in band.chunks_exact(from).enumerate().take(BAND) {
            let slots = columns.as_flattened_mut().iter_mut();
            slots.zip(row).for_each(|(slot, &byte)| slot[lane] = byte);
        }
        for (x, filter) in filters.iter().enumerate() {
            let mut sums = [HALF; 3 * BAND];
            for (column, weight) in columns[filter.first..].iter().zip(&filter.weights) {
                let bytes = sums.iter_mut().zip(column.as_flattened());
                bytes.for_each(|(sum, &byte)| *sum += i32::from(byte) * weight);
            }
            let bytes = sums.map(to_byte);
            for (lane, row) in resized.chunks_exact_mut(to).enumerate().take(BAND) {
                row[3 * x..][..3]
                    .copy_from_slice(&[0, 1, 2].map(|colour| bytes[colour * BAND + lane]));
            }
        }
    }
    resized
}

fn to_byte(sum: i32) -> u8 {
    (sum >> FRACTION_BITS).clamp(0, 255) as u8
}

/// The source pixels that make one output pixel, along one axis.
struct Filter {
    first: usize,
    weights: Vec<i32>,
}

fn filters(from: u32, to: u32) -> Vec<Filter> {
    let scale = f64::from(from) / f64::from(to);
    let stretch = scale.max(1.0);
    let filter = |output: u32| {
        let centre = (f64::from(output) + 0.5) * scale;
        let first = (centre - 2.0 * stretch + 0.5).max(0.0) as u32;
        let end = ((centre + 2.0 * stretch + 0.5) as u32).min(from);
        let weights: Vec<f64> = (first..end)
            .map(|source| catmull_rom((f64::from(source) - centre + 0.5) * stretch.recip()))
            .collect();
        let total: f64 = weights.iter().sum();
        let fixed = |weight: &f64| (weight / total * f64::from(1 << FRACTION_BITS)).round() as i32;
        Filter { first: first as usize, weights: weights.iter().map(fixed).collect() }
    };
    (0..to).map(filter).collect()
}

fn catmull_rom(distance: f64) -> f64 {
    match distance.abs() {
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        _ => 0.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crop_keeps_the_middle_nine_tenths_of_the_area() {
        let cropped = center_crop(&RgbImage::from_fn(224, 224, |x, y| Rgb([x as u8, y as u8, 9])));
        // Its corners lie at 223 × (1 ∓ √0.9) / 2, which is 5.72 and 217.28.
        assert_eq!(cropped[(0, 223)], Rgb([5, 217, 9]));
        assert_eq!(cropped[(112, 50)], Rgb([112, 53, 9]));
    }
}
