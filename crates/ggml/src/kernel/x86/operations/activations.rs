//! Rounds activations to bytes in groups of 32, as ggml does for Q8_0.

use super::{
    formats::{Coding, Format, GROUP},
    vector::{self, SUM_ZERO},
};

/// One token's values over one group's columns.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Rounded {
    /// Signed bytes, four to a word.
    pub words: [i32; 8],
    pub scale: f32,
    /// Where the sum of products starts, or each half's, to cancel the weights' zero; for
    /// `Coding::Offset`, the bits of the values' sum as a float.
    pub corrections: [i32; 2],
}

/// Lays the activations out in the order they are read: by tile, then group, then token.
pub fn round_tiles<F: Format>(
    values: &[[f32; GROUP]],
    groups: usize,
    tile: usize,
    rounded: &mut Vec<Rounded>,
) {
    rounded.resize(values.len(), Rounded::default());
    for (values, rounded) in values.chunks(tile * groups).zip(rounded.chunks_mut(tile * groups)) {
        let tokens = values.len() / groups;
        for (token, row) in values.chunks(groups).enumerate() {
            for (values, slot) in row.iter().zip(rounded[token..].iter_mut().step_by(tokens)) {
                *slot = round::<F>(values);
            }
        }
    }
}

#[inline(always)]
fn round<F: Format>(values: &[f32; GROUP]) -> Rounded {
    // A NaN reaches the output through the scale.
    let largest = vector::largest(values);
    let (words, halves) = vector::to_bytes(values, 127.0 / largest.max(1e-30));
    let scale = largest / 127.0;
    let sum = halves[0].wrapping_add(halves[1]);
    let start = |sum: i32, zero| SUM_ZERO.wrapping_sub(sum.wrapping_mul(zero));
    let corrections = match F::CODING {
        Coding::Centred { zero } => [start(sum, zero), 0],
        Coding::CentredHalves { zero } => halves.map(|half| start(half, zero)),
        Coding::Offset => [(sum as f32 * scale).to_bits() as i32, 0],
    };
    Rounded { words, scale, corrections }
}
