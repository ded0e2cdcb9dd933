//! Unpacks ggml's block formats, sixteen rows at a time, into the layout that VNNI multiplies.
//!
//! Each vector's lane belongs to one row, so sums never cross lanes.

use std::arch::x86_64::*;

/// Weights that share a scale, and activations that do.
pub const GROUP: usize = 32;

/// Thirty-two columns of sixteen rows.
#[derive(Clone, Copy)]
pub struct Group {
    /// Unsigned bytes: vector `i` holds columns `4i..4i + 4` of each row.
    pub weights: [__m512i; 8],
    pub scale: __m512,
    /// What `Coding` says.
    pub second: __m512,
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
    const CODING: Coding;

    /// Passes on the groups of one block of each of sixteen rows, in order.
    ///
    /// # Safety
    /// `blocks` points to such blocks.
    unsafe fn unpack(blocks: Rows, each: impl FnMut(&Group));
}

/// The same place in sixteen rows.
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
    unsafe fn words(self, offset: usize) -> [__m512i; 4] {
        // SAFETY: the caller's promise.
        unsafe {
            let [a, b, c, d] = unrolled!(row in [0, 1, 2, 3] => {
                let [a, b, c, d] = unrolled!(quarter in [0, 1, 2, 3] => {
                    let start = self.first.add(offset).add(self.stride.wrapping_mul(4 * quarter + row));
                    _mm_loadu_si128(start.cast())
                });
                let low = _mm512_inserti32x4::<1>(_mm512_castsi128_si512(a), b);
                _mm512_inserti32x4::<3>(_mm512_inserti32x4::<2>(low, c), d)
            });
            let (ab_low, ab_high) = (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
            let (cd_low, cd_high) = (_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d));
            [
                _mm512_unpacklo_epi64(ab_low, cd_low),
                _mm512_unpackhi_epi64(ab_low, cd_low),
                _mm512_unpacklo_epi64(ab_high, cd_high),
                _mm512_unpackhi_epi64(ab_high, cd_high),
            ]
        }
    }

    /// As `words`, for thirty-two bytes.
    #[inline(always)]
    unsafe fn eight_words(self, offset: usize) -> [__m512i; 8] {
        // SAFETY: the caller's promise.
        let ([a, b, c, d], [e, f, g, h]) = unsafe { (self.words(offset), self.words(offset + 16)) };
        [a, b, c, d, e, f, g, h]
    }
}

/// Arithmetic on the 32-bit lanes of a vector.
#[derive(Clone, Copy)]
struct Lanes(__m512i);

// SAFETY (all of these): this module is built only for processors with AVX-512.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Lanes {
    /// In each byte, the `mask` bits that start at bit `from` of it.
    #[inline(always)]
    fn bits(self, from: usize, mask: u8) -> Self {
        let mask = unsafe { _mm512_set1_epi8(mask as i8) };
        Self(unsafe { _mm512_and_si512(self.right(from).0, mask) })
    }

    /// `self` in the low four bits of each byte, and `high` above them.
    #[inline(always)]
    fn below(self, high: Self) -> Self {
        Self(unsafe { _mm512_or_si512(self.0, _mm512_slli_epi32::<4>(high.0)) })
    }

    #[inline(always)]
    fn right(self, bits: usize) -> Self {
        Self(unsafe { _mm512_srlv_epi32(self.0, _mm512_set1_epi32(bits as i32)) })
    }

    /// The F16 in the low half of each lane.
    #[inline(always)]
    fn half(self) -> __m512 {
        unsafe { _mm512_cvtph_ps(_mm512_cvtepi32_epi16(self.0)) }
    }

    /// One signed byte of each lane, times `factor`.
    #[inline(always)]
    fn byte_times(self, byte: usize, factor: __m512) -> __m512 {
        unsafe {
            let on_top = _mm512_sllv_epi32(self.0, _mm512_set1_epi32(24 - 8 * byte as i32));
            _mm512_mul_ps(_mm512_cvtepi32_ps(_mm512_srai_epi32::<24>(on_top)), factor)
        }
    }
}

/// An F16 scale, then sixteen bytes whose low nibbles come first.
pub struct Q4_0;

impl Format for Q4_0 {
    const BLOCK_BYTES: usize = 18;
    const GROUPS_PER_BLOCK: usize = 1;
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
    const CODING: Coding = Coding::Centred { zero: 128 };

    #[inline(always)]
    unsafe fn unpack(blocks: Rows, mut each: impl FnMut(&Group)) {
        // SAFETY: both reads are within the block.
        let (scale, weights) = unsafe {
            let (words, sign) = (blocks.eight_words(2), _mm512_set1_epi8(i8::MIN));
            let unsigned =
                unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => _mm512_xor_si512(words[i], sign));
            (Lanes(blocks.words(0)[0]).half(), unsigned)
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
    const CODING: Coding = Coding::Offset;

    #[inline(always)]
    unsafe fn unpack(blocks: Rows, mut each: impl FnMut(&Group)) {
        // SAFETY: every read is within the block.
        unsafe {
            let head = blocks.words(0);
            let [factors, a, b, c] = unrolled!(i in [0, 1, 2, 3] => Lanes(head[i]));
            let (scale_factor, offset_factor) = (factors.half(), factors.right(16).half());
            let scales = [a.bits(0, 0x3F), c.bits(0, 0xF).below(a.bits(6, 3))];
            let offsets = [b.bits(0, 0x3F), c.bits(4, 0xF).below(b.bits(6, 3))];
            let fifth = blocks.eight_words(16);
            for run in 0..4 {
                let packed = blocks.eight_words(Self::BLOCK_BYTES - 128 + 32 * run);
                for group in 2 * run..2 * run + 2 {
                    let weights = unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
                        let low = Lanes(packed[i]).bits(group % 2 * 4, 0xF);
                        if FIFTH_BIT { low.below(Lanes(fifth[i]).bits(group, 1)).0 } else { low.0 }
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
                        low.below(Lanes(high[i]).bits(2 * part, 3)).0
                    });
                    let (word, byte) = (Lanes(scales[2 * half + part / 2]), part % 2 * 2);
                    let (scale, second) =
                        (word.byte_times(byte, factor), word.byte_times(byte + 1, factor));
                    each(&Group { weights, scale, second });
                }
            }
        }
    }
}
