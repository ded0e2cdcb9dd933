//! Unpacks ggml's block formats, a vector's worth of rows at a time, into bytes to multiply.
//!
//! Each vector's lane belongs to one row, so sums never cross lanes.

use super::vector::{self, BYTE_ZERO, Floats, Words};

/// Weights that share a scale, and activations that do.
pub const GROUP: usize = 32;

/// Thirty-two columns of a panel's rows.
#[derive(Clone, Copy)]
pub struct Group {
    /// Bytes: vector `i` holds columns `4i..4i + 4` of each row.
    pub weights: [Words; 8],
    pub scale: Floats,
    /// What `Coding` says.
    pub second: Floats,
}

/// How a stored byte `q` becomes a weight.
#[derive(Clone, Copy)]
pub enum Coding {
    /// `scale * (q - zero)`.
    Centred { zero: i32 },
    /// The same, but the group's second half is scaled by `second`.
    CentredHalves { zero: i32 },
    /// `scale * q - second`.
    Offset,
}

/// One of ggml's block formats.
pub trait Format {
    const BLOCK_BYTES: usize;
    const GROUPS_PER_BLOCK: usize;
    /// Of each weight.
    const BITS: u32;
    const CODING: Coding;

    /// Passes on the groups of one block of each of a panel's rows, in order.
    ///
    /// # Safety
    /// `blocks` points to such blocks.
    unsafe fn unpack(blocks: Rows, each: impl FnMut(&Group));
}

/// The same place in each of a panel's rows.
#[derive(Clone, Copy)]
pub struct Rows {
    pub first: *const u8,
    pub stride: usize,
}

impl Rows {
    /// Sixteen bytes of each row, transposed: vector `i` holds bytes `4i..4i + 4` of each.
    ///
    /// # Safety
    /// Each row has sixteen bytes at `offset`.
    #[inline(always)]
    unsafe fn words(self, offset: usize) -> [Words; 4] {
        // SAFETY: the caller's promise.
        unsafe {
            let [a, b, c, d] = unrolled!(row in [0, 1, 2, 3] => {
                let first = self.first.add(offset);
                vector::join(|part| first.add(self.stride.wrapping_mul(4 * part + row)))
            });
            let (ab_low, ab_high) = (vector::zip_low(a, b), vector::zip_high(a, b));
            let (cd_low, cd_high) = (vector::zip_low(c, d), vector::zip_high(c, d));
            [
                vector::zip_low_pairs(ab_low, cd_low),
                vector::zip_high_pairs(ab_low, cd_low),
                vector::zip_low_pairs(ab_high, cd_high),
                vector::zip_high_pairs(ab_high, cd_high),
            ]
        }
    }

    /// As `words`, for thirty-two bytes.
    #[inline(always)]
    unsafe fn eight_words(self, offset: usize) -> [Words; 8] {
        // SAFETY: the caller's promise.
        let ([a, b, c, d], [e, f, g, h]) = unsafe { (self.words(offset), self.words(offset + 16)) };
        [a, b, c, d, e, f, g, h]
    }
}

/// Arithmetic on the 32-bit lanes of a vector.
#[derive(Clone, Copy)]
struct Lanes(Words);

// SAFETY (all of these): this module runs only on processors with these vectors.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Lanes {
    /// In each byte, the `mask` bits that start at bit `from` of it.
    #[inline(always)]
    fn bits(self, from: usize, mask: u8) -> Self {
        let mask = unsafe { vector::splat_byte(mask as i8) };
        Self(unsafe { vector::and(self.right(from).0, mask) })
    }

    /// `self` in the low `bits` of each byte, and `high` above them.
    #[inline(always)]
    fn below(self, bits: i32, high: Self) -> Self {
        Self(unsafe { vector::or(self.0, vector::shift_left(high.0, vector::splat_word(bits))) })
    }

    #[inline(always)]
    fn right(self, bits: usize) -> Self {
        Self(unsafe { vector::shift_right(self.0, vector::splat_word(bits as i32)) })
    }

    /// The F16 in the low half of each lane.
    #[inline(always)]
    fn half(self) -> Floats {
        vector::halves(self.0)
    }

    /// One signed byte of each lane, times `factor`.
    #[inline(always)]
    fn byte_times(self, byte: usize, factor: Floats) -> Floats {
        unsafe {
            let on_top = vector::shift_left(self.0, vector::splat_word(24 - 8 * byte as i32));
            vector::mul(vector::to_floats(vector::shift_right_signed::<24>(on_top)), factor)
        }
    }

    /// The same for a byte of six bits, in which 32 stands for zero.
    #[inline(always)]
    fn six_bits_times(self, byte: usize, factor: Floats) -> Floats {
        unsafe { vector::neg_mul_add(vector::splat(32.0), factor, self.byte_times(byte, factor)) }
    }
}

/// An F16 scale, then sixteen bytes whose low nibbles come first.
pub struct Q4_0;

impl Format for Q4_0 {
    const BLOCK_BYTES: usize = 18;
    const GROUPS_PER_BLOCK: usize = 1;
    const BITS: u32 = 4;
    const CODING: Coding = Coding::Centred { zero: 8 };

    #[inline(always)]
    unsafe fn unpack(blocks: Rows, mut each: impl FnMut(&Group)) {
        // SAFETY: both reads are within the block.
        let (head, packed) = unsafe { (blocks.words(0), blocks.words(2)) };
        let scale = Lanes(head[0]).half();
        let weights =
            unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => Lanes(packed[i % 4]).bits(i / 4 * 4, 0xF).0);
        each(&Group { weights, scale, second: scale });
    }
}

/// An F16 scale, then thirty-two signed bytes.
pub struct Q8_0;

impl Format for Q8_0 {
    const BLOCK_BYTES: usize = 34;
    const GROUPS_PER_BLOCK: usize = 1;
    const BITS: u32 = 8;
    const CODING: Coding = Coding::Centred { zero: BYTE_ZERO as i32 };

    #[inline(always)]
    unsafe fn unpack(blocks: Rows, mut each: impl FnMut(&Group)) {
        // SAFETY: both reads are within the block.
        let (scale, weights) = unsafe {
            let words = blocks.eight_words(2);
            let sign = vector::splat_byte(BYTE_ZERO as i8);
            let moved = unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => vector::xor(words[i], sign));
            (Lanes(blocks.words(0)[0]).half(), moved)
        };
        each(&Group { weights, scale, second: scale });
    }
}

/// Q4_K, or Q5_K with `FIFTH_BIT`: two F16 factors, eight 6-bit scales and offsets, Q5_K's
/// thirty-two bytes of fifth bits, then four runs of thirty-two bytes that hold two groups each.
pub struct NibbleK<const FIFTH_BIT: bool>;

impl<const FIFTH_BIT: bool> Format for NibbleK<FIFTH_BIT> {
    const BLOCK_BYTES: usize = if FIFTH_BIT { 176 } else { 144 };
    const GROUPS_PER_BLOCK: usize = 8;
    const BITS: u32 = if FIFTH_BIT { 5 } else { 4 };
    const CODING: Coding = Coding::Offset;

    #[inline(always)]
    unsafe fn unpack(blocks: Rows, mut each: impl FnMut(&Group)) {
        // SAFETY: every read is within the block.
        unsafe {
            let head = blocks.words(0);
            let [factors, a, b, c] = unrolled!(i in [0, 1, 2, 3] => Lanes(head[i]));
            let (scale_factor, offset_factor) = (factors.half(), factors.right(16).half());
            let scales = [a.bits(0, 0x3F), c.bits(0, 0xF).below(4, a.bits(6, 3))];
            let offsets = [b.bits(0, 0x3F), c.bits(4, 0xF).below(4, b.bits(6, 3))];
            let fifth = blocks.eight_words(16);
            for run in 0..4 {
                let packed = blocks.eight_words(Self::BLOCK_BYTES - 128 + 32 * run);
                for group in 2 * run..2 * run + 2 {
                    let weights = unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
                        let low = Lanes(packed[i]).bits(group % 2 * 4, 0xF);
                        if FIFTH_BIT { low.below(4, Lanes(fifth[i]).bits(group, 1)).0 } else { low.0 }
                    });
                    let scale = scales[group / 4].byte_times(group % 4, scale_factor);
                    let second = offsets[group / 4].byte_times(group % 4, offset_factor);
                    each(&Group { weights, scale, second });
                }
            }
        }
    }
}

/// 128 bytes of low nibbles, 64 of high bit pairs, sixteen signed scales and an F16 factor.
pub struct Q6K;

impl Format for Q6K {
    const BLOCK_BYTES: usize = 210;
    const GROUPS_PER_BLOCK: usize = 8;
    const BITS: u32 = 6;
    const CODING: Coding = Coding::CentredHalves { zero: 32 };

    #[inline(always)]
    unsafe fn unpack(blocks: Rows, mut each: impl FnMut(&Group)) {
        // SAFETY: every read is within the block; the factor is read with the 14 bytes before it.
        unsafe {
            let factor = Lanes(blocks.words(194)[3]).right(16).half();
            let scales = blocks.words(192);
            for half in 0..2 {
                let high = blocks.eight_words(128 + 32 * half);
                let low = [blocks.eight_words(64 * half), blocks.eight_words(64 * half + 32)];
                for part in 0..4 {
                    let weights = unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
                        let low = Lanes(low[part % 2][i]).bits(part / 2 * 4, 0xF);
                        low.below(4, Lanes(high[i]).bits(2 * part, 3)).0
                    });
                    let word = Lanes(scales[2 * half + part / 2]);
                    let byte = part % 2 * 2;
                    let (scale, second) =
                        (word.byte_times(byte, factor), word.byte_times(byte + 1, factor));
                    each(&Group { weights, scale, second });
                }
            }
        }
    }
}

/// Thirty-two bytes of third bits, 64 of low bit pairs, sixteen 6-bit scales and an F16 factor.
pub struct Q3K;

impl Format for Q3K {
    const BLOCK_BYTES: usize = 110;
    const GROUPS_PER_BLOCK: usize = 8;
    const BITS: u32 = 3;
    const CODING: Coding = Coding::CentredHalves { zero: 4 };

    #[inline(always)]
    unsafe fn unpack(blocks: Rows, mut each: impl FnMut(&Group)) {
        // SAFETY: every read is within the block, and so takes bytes before the scales too.
        unsafe {
            let factor = Lanes(blocks.words(94)[3]).right(16).half();
            let [_, first, last, high] = blocks.words(92);
            let third = blocks.eight_words(0);
            for half in 0..2 {
                let low = blocks.eight_words(32 + 32 * half);
                for part in 0..4 {
                    let weights = unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
                        let third = Lanes(third[i]).bits(4 * half + part, 1);
                        Lanes(low[i]).bits(2 * part, 3).below(2, third).0
                    });
                    let nibbles = Lanes(if part < 2 { first } else { last }).bits(4 * half, 0xF);
                    let scales = nibbles.below(4, Lanes(high).bits(4 * half + part / 2 * 2, 3));
                    let [scale, second] =
                        unrolled!(i in [0, 1] => scales.six_bits_times(part % 2 * 2 + i, factor));
                    each(&Group { weights, scale, second });
                }
            }
        }
    }
}

/// An F16 factor, eight 6-bit scales, then sixteen bytes for each group, whose nibbles name values.
pub struct IQ4XS;

impl IQ4XS {
    const VALUES: [i8; 16] =
        [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
}

impl Format for IQ4XS {
    const BLOCK_BYTES: usize = 136;
    const GROUPS_PER_BLOCK: usize = 8;
    const BITS: u32 = 8;
    const CODING: Coding = Q8_0::CODING;

    #[inline(always)]
    unsafe fn unpack(blocks: Rows, mut each: impl FnMut(&Group)) {
        // SAFETY: every read is within the block or the table.
        unsafe {
            let signed = vector::join(|_| Self::VALUES.as_ptr().cast());
            let values = vector::xor(signed, vector::splat_byte(BYTE_ZERO as i8));
            let [high, low, ..] = blocks.words(0);
            let factor = Lanes(high).half();
            for group in 0..8 {
                let packed = blocks.words(8 + 16 * group);
                let weights = unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
                    vector::look_up(values, Lanes(packed[i % 4]).bits(i / 4 * 4, 0xF).0)
                });
                let high = Lanes(high).bits(16 + 2 * group, 3);
                let scale =
                    Lanes(low).bits(4 * group, 0xF).below(4, high).six_bits_times(0, factor);
                each(&Group { weights, scale, second: scale });
            }
        }
    }
}
