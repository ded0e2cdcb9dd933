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
    _mm256_setzero_ps as zero, _mm256_shuffle_epi8 as look_up, _mm256_sllv_epi32 as shift_left,
    _mm256_srai_epi32 as shift_right_signed, _mm256_srlv_epi32 as shift_right,
    _mm256_storeu_ps as store, _mm256_sub_ps as sub, _mm256_unpackhi_epi32 as zip_high,
    _mm256_unpackhi_epi64 as zip_high_pairs, _mm256_unpacklo_epi32 as zip_low,
    _mm256_unpacklo_epi64 as zip_low_pairs, _mm256_xor_si256 as xor,
};

pub const LANES: usize = 8;
pub const REGISTERS: usize = 16;
pub const NARROW_TILE: usize = 6;
pub const TILE: usize = 5;
pub const STRIP: usize = 2;
/// The bits of a float that counts in ones, so that a sum is a float with no conversion.
pub const SUM_ZERO: i32 = 12_582_912_f32.to_bits() as i32;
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
///
/// The tokens and panels take turns at each step. One sum is a long chain, and the processor cannot
/// look far enough ahead to overlap several by itself.
#[inline(always)]
pub fn dots<'a, const PANELS: usize, const TOKENS: usize, const PARTS: usize>(
    bits: u32,
    weights: impl Fn(usize) -> (&'a [Words; 8], [&'a Floats; 2]),
    values: impl Fn(usize) -> (&'a [i32; 8], &'a [i32; 2]),
    mut each: impl FnMut(usize, usize, Floats),
) {
    let per_part = 8 / PARTS;
    let run = (128 >> bits).clamp(1, per_part);
    // SAFETY: see the module.
    unsafe {
        let mut shorts = [[_mm256_setzero_si256(); PANELS]; TOKENS];
        let mut totals = shorts;
        let mut results = [[zero(); PANELS]; TOKENS];
        unrolled!(word in [0, 1, 2, 3, 4, 5, 6, 7] => {
            let part = word / per_part;
            let mut widen = |token: usize, panel: usize, short| {
                let total = &mut totals[token][panel];
                if word % per_part < run {
                    *total = splat_word(values(token).1[part]);
                }
                let widened = _mm256_madd_epi16(short, _mm256_set1_epi16(1));
                *total = in_order(_mm256_add_epi32(*total, widened));
            };
            each!(token in TOKENS, panel in PANELS => {
                let pairs = pairs(bits, weights(panel).0[word], splat_word(values(token).0[word]));
                let short = &mut shorts[token][panel];
                match word % run {
                    _ if run == 1 => widen(token, panel, pairs),
                    0 => *short = in_order(pairs),
                    _ => *short = in_order(_mm256_add_epi16(*short, pairs)),
                }
            });
            if run > 1 && (word + 1).is_multiple_of(run) {
                each!(token in TOKENS, panel in PANELS => widen(token, panel, shorts[token][panel]));
            }
            if (word + 1).is_multiple_of(per_part) {
                each!(token in TOKENS, panel in PANELS => {
                    let scaled = scaled(totals[token][panel], *weights(panel).1[part]);
                    let result = &mut results[token][panel];
                    *result = if part == 0 { scaled } else { add(*result, scaled) };
                });
            }
        });
        each!(token in TOKENS, panel in PANELS => {
            each(token, panel, results[token][panel]);
            // A sum that lies in memory is stored now, so that it takes no register.
            std::arch::asm!("", options(nostack, preserves_flags));
        });
    }
}

/// The sums of two neighbouring products.
#[inline(always)]
fn pairs(bits: u32, weights: Words, values: Words) -> Words {
    // SAFETY: see the module.
    unsafe {
        match bits {
            8 => _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(values, weights)),
            _ => _mm256_maddubs_epi16(weights, values),
        }
    }
}

/// `total` less [`SUM_ZERO`], times `scale`. A scale has under 22 bits, so only the result rounds.
#[inline(always)]
fn scaled(total: Words, scale: Floats) -> Floats {
    // SAFETY: see the module.
    unsafe {
        let excess = mul(scale, splat(-f32::from_bits(SUM_ZERO as u32)));
        let scaled = mul_add(_mm256_castsi256_ps(total), scale, excess);
        _mm256_castsi256_ps(in_order(_mm256_castps_si256(scaled)))
    }
}

/// Keeps the compiler from putting each sum's steps back together.
#[inline(always)]
fn in_order(#[allow(unused_mut)] mut words: Words) -> Words {
    #[cfg(target_feature = "avx2")]
    // SAFETY: it is empty.
    unsafe {
        std::arch::asm!("/* {} */", inout(ymm_reg) words, options(nomem, nostack, preserves_flags));
    }
    words
}
