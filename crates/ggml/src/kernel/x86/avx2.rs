//! Vectors of eight lanes, for AVX2. `avx512.rs` has the same items, and says what each does.
//!
//! This module runs only on such processors, which makes the arithmetic safe.

use std::arch::x86_64::*;
pub use std::arch::x86_64::{
    __m256 as Floats, __m256i as Words, _mm256_add_ps as add, _mm256_and_si256 as and,
    _mm256_cvtepi32_ps as to_floats, _mm256_div_ps as div, _mm256_fmadd_ps as mul_add,
    _mm256_fnmadd_ps as neg_mul_add, _mm256_loadu_ps as load, _mm256_max_ps as max,
    _mm256_min_ps as min, _mm256_mul_ps as mul, _mm256_or_si256 as or, _mm256_round_ps as round,
    _mm256_set1_epi8 as splat_byte, _mm256_set1_epi32 as splat_word, _mm256_set1_ps as splat,
    _mm256_setzero_ps as zero, _mm256_sllv_epi32 as shift_left,
    _mm256_srai_epi32 as shift_right_signed, _mm256_srlv_epi32 as shift_right,
    _mm256_storeu_ps as store, _mm256_sub_ps as sub, _mm256_unpackhi_epi32 as zip_high,
    _mm256_unpackhi_epi64 as zip_high_pairs, _mm256_unpacklo_epi32 as zip_low,
    _mm256_unpacklo_epi64 as zip_low_pairs, _mm256_xor_si256 as xor,
};
use std::ops::Range;

pub const LANES: usize = 8;
pub const REGISTERS: usize = 16;
/// Unsigned ones would overflow the 16-bit sums, so weights of eight bits keep their sign.
pub const BYTE_ZERO: u8 = 0;

/// # Safety
/// Each `start` has sixteen bytes.
#[inline(always)]
pub unsafe fn join(start: impl Fn(usize) -> *const u8) -> Words {
    // SAFETY: the caller's promise.
    unsafe { _mm256_loadu2_m128i(start(1).cast(), start(0).cast()) }
}

#[inline(always)]
pub fn abs(x: Floats) -> Floats {
    // SAFETY: see the module.
    unsafe { _mm256_andnot_ps(splat(-0.0), x) }
}

/// `power` is whole, and within a float's exponents.
#[inline(always)]
pub fn times_exp2(x: Floats, power: Floats) -> Floats {
    // SAFETY: see the module.
    unsafe {
        let exponent = _mm256_add_epi32(_mm256_cvtps_epi32(power), splat_word(127));
        mul(x, _mm256_castsi256_ps(_mm256_slli_epi32::<23>(exponent)))
    }
}

#[inline(always)]
pub fn halves(words: Words) -> Floats {
    // SAFETY: see the module.
    unsafe {
        let low = and(words, splat_word(0xFFFF));
        let (first, second) = (_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low));
        _mm256_cvtph_ps(_mm_packus_epi32(first, second))
    }
}

#[inline(always)]
pub fn select(lanes: u16, chosen: Floats, other: Floats) -> Floats {
    // SAFETY: see the module.
    unsafe {
        let to_sign = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
        let signs = shift_left(splat_word(lanes.into()), to_sign);
        _mm256_blendv_ps(other, chosen, _mm256_castsi256_ps(signs))
    }
}

#[inline(always)]
pub fn where_positive(x: Floats, chosen: Floats, other: Floats) -> Floats {
    // SAFETY: see the module.
    unsafe { _mm256_blendv_ps(chosen, other, x) }
}

#[inline(always)]
pub fn largest(values: &[f32; 32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)))
}

#[inline(always)]
pub fn to_bytes(values: &[f32; 32], factor: f32) -> ([i32; 8], [i32; 2]) {
    // SAFETY: the loads are within `values`, and any bits make a word.
    unsafe {
        let [a, b, c, d] = unrolled!(at in [0, 8, 16, 24] => {
            _mm256_cvtps_epi32(mul(load(values.as_ptr().add(at)), splat(factor)))
        });
        let mixed = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
        let bytes = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        let eights = _mm256_sad_epu8(xor(bytes, splat_byte(i8::MIN)), _mm256_setzero_si256());
        let [a, b, c, d] = std::mem::transmute::<Words, [i64; 4]>(eights);
        let sums = [a + b, c + d].map(|sum| sum as i32 - 16 * 128);
        (std::mem::transmute::<Words, [i32; 8]>(bytes), sums)
    }
}

/// Products are summed in 16 bits for as long as weights of `bits` bits cannot overflow them.
#[inline(always)]
pub fn dot(
    bits: u32,
    weights: &[Words; 8],
    values: &[i32; 8],
    start: i32,
    words: Range<usize>,
) -> Floats {
    let run = (128 >> bits).max(1);
    // SAFETY: see the module.
    unsafe {
        let mut total = splat_word(start);
        let mut short = _mm256_setzero_si256();
        unrolled!(word in [0, 1, 2, 3, 4, 5, 6, 7] => if words.contains(&word) {
            let own = weights[word];
            let four = splat_word(values[word]);
            let pairs = match bits {
                8 => _mm256_maddubs_epi16(_mm256_abs_epi8(own), _mm256_sign_epi8(four, own)),
                _ => _mm256_maddubs_epi16(own, four),
            };
            short = _mm256_add_epi16(short, pairs);
            if (word + 1).is_multiple_of(run) || word + 1 == words.end {
                let short = std::mem::replace(&mut short, _mm256_setzero_si256());
                total = _mm256_add_epi32(total, _mm256_madd_epi16(short, _mm256_set1_epi16(1)));
            }
        });
        to_floats(total)
    }
}
