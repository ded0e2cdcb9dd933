//! Float products in which each lane is a token, so that no token's result depends on another.

use std::arch::x86_64::*;

use llama_cpp_sys_2 as sys;

use super::vector::{self, Floats, LANES};

/// Sums kept at once: enough to hide the latency of two multiply-add units.
pub const SUMS: usize = 8;

/// For each `j` below [`SUMS`], the sum over `i` of `vectors[i] * scalars[i * along + j * across]`.
#[inline(always)]
pub fn combine(vectors: &[Floats], scalars: &[f32], along: usize, across: usize) -> [Floats; SUMS] {
    assert!(vectors.len() * along + (SUMS - 1) * across < scalars.len() + along);
    // SAFETY: the last index was just checked, and this module runs only with these vectors.
    unsafe {
        let mut sums = [vector::zero(); SUMS];
        let mut next = scalars.as_ptr();
        for &lanes in vectors {
            sums = unrolled!(j in [0, 1, 2, 3, 4, 5, 6, 7] => {
                vector::mul_add(lanes, vector::splat(*next.add(j * across)), sums[j])
            });
            next = next.wrapping_add(along);
        }
        sums
    }
}

/// Up to [`LANES`] rows of floats, `stride` bytes apart, as one vector for each column.
///
/// # Safety
/// There are `rows` rows, each with a float for every one of `columns`.
pub unsafe fn gather(first: *const u8, stride: usize, rows: usize, columns: &mut [Floats]) {
    // SAFETY: the caller's promise, and a vector is `LANES` floats.
    unsafe {
        columns.fill(vector::zero());
        let lanes = columns.as_mut_ptr().cast::<f32>();
        for row in 0..rows {
            let values = first.add(row * stride).cast::<f32>();
            (0..columns.len()).for_each(|at| *lanes.add(at * LANES + row) = *values.add(at));
        }
    }
}

/// The reverse of [`gather`].
///
/// # Safety
/// As for `gather`, and nothing else touches those floats meanwhile.
pub unsafe fn scatter(columns: &[Floats], first: *mut u8, stride: usize, rows: usize) {
    let lanes = columns.as_ptr().cast::<f32>();
    for row in 0..rows {
        // SAFETY: the caller's promise, and a vector is `LANES` floats.
        unsafe {
            let values = first.add(row * stride).cast::<f32>();
            (0..columns.len()).for_each(|at| *values.add(at) = *lanes.add(at * LANES + row));
        }
    }
}

/// Copies a row of F16 or F32 values, a multiple of eight long, into floats.
///
/// # Safety
/// `row` has as many values of type `kind` as `floats` has.
#[inline(always)]
pub unsafe fn widen(row: *const u8, kind: sys::ggml_type, floats: &mut [f32]) {
    for (index, eight) in floats.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            let values = match kind {
                sys::GGML_TYPE_F16 => _mm256_cvtph_ps(_mm_loadu_si128(row.add(16 * index).cast())),
                _ => _mm256_loadu_ps(row.add(32 * index).cast()),
            };
            _mm256_storeu_ps(eight.as_mut_ptr(), values);
        }
    }
}
