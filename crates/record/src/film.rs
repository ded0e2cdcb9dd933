//! GIF frames that hold only what changed, which is what keeps an episode small.

use std::io;

use color_quant::NeuQuant;
use image::{Rgb, RgbImage};

use crate::slide;

/// A smaller change than this, in levels of one channel, is sensor or JPEG noise.
const NOISE: u8 = 7;
const UNCHANGED: u8 = 255;
/// NeuQuant learns poorly from fewer pixels than this.
const PALETTE_SAMPLES: usize = 40_000;

#[derive(Default)]
pub(crate) struct Film {
    /// Each pixel as it was when last written.
    shown: RgbImage,
    palette: Option<NeuQuant>,
    /// Already compressed.
    frames: Vec<gif::Frame<'static>>,
}

impl Film {
    pub fn bytes(&self) -> usize {
        let palette = |frame: &gif::Frame| frame.palette.as_ref().map_or(0, Vec::len);
        self.frames.iter().map(|frame| frame.buffer.len() + palette(frame)).sum()
    }

    /// Every slide must be the size of the first.
    pub fn add(&mut self, slide: RgbImage, centiseconds: u16) {
        let is_first = self.frames.is_empty();
        if is_first {
            self.shown = slide.clone();
        }
        let changes: Vec<Option<[u8; 4]>> = (self.shown.pixels_mut().zip(slide.pixels()))
            .map(|(shown, &new @ Rgb([red, green, blue]))| {
                (is_first || (0..3).any(|c| shown[c].abs_diff(new[c]) >= NOISE)).then(|| {
                    *shown = new;
                    [red, green, blue, u8::MAX]
                })
            })
            .collect();
        // Inks get exact entries, or lettering would change shade from step to step.
        let inks = slide::inks();
        let mut colours: Vec<[u8; 4]> = changes.iter().flatten().copied().collect();
        colours.retain(|colour| inks.iter().all(|ink| ink.0 != colour[..3]));
        colours.sort_unstable_by_key(|colour| u32::from_be_bytes(*colour));
        colours.dedup();
        // Learning takes most of a frame's time, and a scene's colours seldom change.
        self.palette.take_if(|palette| !suits(palette, &colours));
        let size = usize::from(UNCHANGED) - inks.len();
        let palette = self.palette.get_or_insert_with(|| learn_palette(&colours, size));
        let index = |change: &Option<[u8; 4]>| {
            change.map_or(UNCHANGED, |colour| {
                let ink = inks.iter().position(|ink| ink.0 == colour[..3]);
                ink.unwrap_or_else(|| inks.len() + palette.index_of(&colour)) as u8
            })
        };
        let colours =
            [inks.map(|ink| ink.0).as_flattened(), &palette.color_map_rgb(), &[0; 3]].concat();
        let mut frame = gif::Frame {
            width: slide.width() as u16,
            height: slide.height() as u16,
            delay: centiseconds,
            dispose: gif::DisposalMethod::Keep,
            transparent: Some(UNCHANGED),
            palette: Some(colours),
            buffer: changes.iter().map(index).collect(),
            ..gif::Frame::default()
        };
        frame.make_lzw_pre_encoded();
        self.frames.push(frame);
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let first = self.frames.first().ok_or_else(|| io::Error::other("it has no frame"))?;
        let encode = || {
            let mut encoder = gif::Encoder::new(Vec::new(), first.width, first.height, &[])?;
            encoder.set_repeat(gif::Repeat::Infinite)?;
            self.frames.iter().try_for_each(|frame| encoder.write_lzw_pre_encoded_frame(frame))?;
            encoder.into_inner()
        };
        encode().map_err(io::Error::other)
    }
}

/// Learns from the distinct colours, so that a small bright block counts beside a wide table.
fn learn_palette(colours: &[[u8; 4]], size: usize) -> NeuQuant {
    let count = if colours.is_empty() { 0 } else { PALETTE_SAMPLES.max(colours.len()) };
    let samples: Vec<u8> = colours.iter().cycle().take(count).flatten().copied().collect();
    NeuQuant::new(1, size, &samples)
}

/// Whether nearly all of these colours have an entry close to them.
fn suits(palette: &NeuQuant, colours: &[[u8; 4]]) -> bool {
    let is_missed = |colour: &&[u8; 4]| {
        let mut nearest = **colour;
        palette.map_pixel(&mut nearest);
        (0..3).any(|channel| nearest[channel].abs_diff(colour[channel]) > 2 * NOISE)
    };
    colours.iter().filter(is_missed).count() * 50 <= colours.len()
}
