//! Vectors of sixteen lanes, for AVX-512 VNNI. `avx2.rs` has the same items.
//!
//! This module runs only on such processors, which makes the arithmetic safe.

use std::arch::x86_64::*;
pub use std::arch::x86_64::{
    __m512 as Floats, __m512i as Words, _mm512_abs_ps as abs, _mm512_add_ps as add,
    _mm512_and_si512 as and, _mm512_cvtepi32_ps as to_floats, _mm512_div_ps as div,
    _mm512_fmadd_ps as mul_add, _mm512_fnmadd_ps as neg_mul_add, _mm512_loadu_ps as load,
    _mm512_max_ps as max, _mm512_min_ps as min, _mm512_mul_ps as mul, _mm512_or_si512 as or,
    _mm512_roundscale_ps as round, _mm512_scalef_ps as times_exp2, _mm512_set1_epi8 as splat_byte,
    _mm512_set1_epi32 as splat_word, _mm512_set1_ps as splat, _mm512_setzero_ps as zero,
    _mm512_shuffle_epi8 as look_up, _mm512_sllv_epi32 as shift_left,
    _mm512_srai_epi32 as shift_right_signed, _mm512_srlv_epi32 as shift_right,
    _mm512_storeu_ps as store, _mm512_sub_ps as sub, _mm512_unpackhi_epi32 as zip_high,
    _mm512_unpackhi_epi64 as zip_high_pairs, _mm512_unpacklo_epi32 as zip_low,
    _mm512_unpacklo_epi64 as zip_low_pairs, _mm512_xor_si512 as xor,
};

/// Floats, or rows of a weight matrix, in one vector.
pub const LANES: usize = 16;
/// Vectors that the processor holds at once.
pub const REGISTERS: usize = 32;
/// The most tokens to multiply while weights are unpacked.
pub const NARROW_TILE: usize = 16;
/// The most to multiply at once with weights that were unpacked before, in a strip of panels.
pub const TILE: usize = 6;
/// The panels in such a strip. They share each load of a token's values.
pub const STRIP: usize = 2;
/// What [`dots`] wants added to the start of each sum.
pub const SUM_ZERO: i32 = 0;
/// What [`dots`] wants added to weights of eight bits.
pub const BYTE_ZERO: u8 = 128;

/// Sixteen bytes from each of the places `start(0)`, `start(1)` and on, to fill a vector.
///
/// # Safety
/// Those bytes can be read.
#[inline(always)]
pub unsafe fn join(start: impl Fn(usize) -> *const u8) -> Words {
    // SAFETY: the caller's promise.
    unsafe {
        let [a, b, c, d] = unrolled!(part in [0, 1, 2, 3] => _mm_loadu_si128(start(part).cast()));
        let low = _mm512_inserti32x4::<1>(_mm512_castsi128_si512(a), b);
        _mm512_inserti32x4::<3>(_mm512_inserti32x4::<2>(low, c), d)
    }
}

/// The F16 in the low half of each lane.
#[inline(always)]
pub fn halves(words: Words) -> Floats {
    // SAFETY: see the module.
    unsafe { _mm512_cvtph_ps(_mm512_cvtepi32_epi16(words)) }
}

/// `chosen` in the lanes whose bit is set.
#[inline(always)]
pub fn select(lanes: u16, chosen: Floats, other: Floats) -> Floats {
    // SAFETY: see the module.
    unsafe { _mm512_mask_mov_ps(other, lanes, chosen) }
}

/// `chosen` where `x` is zero or more.
#[inline(always)]
pub fn where_positive(x: Floats, chosen: Floats, other: Floats) -> Floats {
    // SAFETY: see the module.
    select(unsafe { _mm512_cmp_ps_mask::<_CMP_GE_OQ>(x, zero()) }, chosen, other)
}

/// The largest magnitude. They are compared as integers, so that a NaN wins.
#[inline(always)]
pub fn largest(values: &[f32; 32]) -> f32 {
    // SAFETY: the loads are within `values`.
    unsafe {
        let [a, b] = [0, LANES].map(|at| _mm512_castps_si512(abs(load(values.as_ptr().add(at)))));
        f32::from_bits(_mm512_reduce_max_epu32(_mm512_max_epu32(a, b)))
    }
}

/// The values times `factor` as signed bytes, four to a word, and each half's sum.
#[inline(always)]
pub fn to_bytes(values: &[f32; 32], factor: f32) -> ([i32; 8], [i32; 2]) {
    // SAFETY: the loads are within `values`, and any bits make a word.
    unsafe {
        let whole = |at| _mm512_cvtps_epi32(mul(load(values.as_ptr().add(at)), splat(factor)));
        let (a, b) = (whole(0), whole(LANES));
        let bytes = [_mm512_cvtsepi32_epi8(a), _mm512_cvtsepi32_epi8(b)];
        let sums = [_mm512_reduce_add_epi32(a), _mm512_reduce_add_epi32(b)];
        (std::mem::transmute::<[__m128i; 2], [i32; 8]>(bytes), sums)
    }
}

/// Multiplies each panel's `weights` with each token's `values`, and gives `each` the token, the
/// panel and the result. Their words are in `PARTS`, for each of which a panel has a scale, and a
/// token has a number to start the sum from.
///
/// The tokens and panels take turns at each word, so that one load serves several products.
#[inline(always)]
pub fn dots<'a, const PANELS: usize, const TOKENS: usize, const PARTS: usize>(
    _bits: u32,
    weights: impl Fn(usize) -> (&'a [Words; 8], [&'a Floats; 2]),
    values: impl Fn(usize) -> (&'a [i32; 8], &'a [i32; 2]),
    mut each: impl FnMut(usize, usize, Floats),
) {
    let per_part = 8 / PARTS;
    // SAFETY: see the module.
    unsafe {
        let mut totals = [[splat_word(0); PANELS]; TOKENS];
        let mut results = [[zero(); PANELS]; TOKENS];
        unrolled!(word in [0, 1, 2, 3, 4, 5, 6, 7] => {
            let part = word / per_part;
            each!(token in TOKENS, panel in PANELS => {
                let (total, (values, starts)) = (&mut totals[token][panel], values(token));
                if word.is_multiple_of(per_part) {
                    *total = splat_word(starts[part]);
                }
                let (weights, values) = (weights(panel).0[word], splat_word(values[word]));
                *total = in_order(_mm512_dpbusd_epi32(*total, weights, values));
            });
            each!(token in TOKENS, panel in PANELS => if (word + 1).is_multiple_of(per_part) {
                let (total, scale) = (to_floats(totals[token][panel]), *weights(panel).1[part]);
                let result = &mut results[token][panel];
                *result =
                    if part == 0 { mul(total, scale) } else { mul_add(total, scale, *result) };
                if part + 1 == PARTS {
                    each(token, panel, *result);
                }
            });
        });
    }
}

/// Keeps the compiler from putting each sum's steps back together.
#[inline(always)]
fn in_order(#[allow(unused_mut)] mut words: Words) -> Words {
    #[cfg(target_feature = "avx512f")]
    // SAFETY: it is empty.
    unsafe {
        std::arch::asm!("/* {} */", inout(zmm_reg) words, options(nomem, nostack, preserves_flags));
    }
    words
}
