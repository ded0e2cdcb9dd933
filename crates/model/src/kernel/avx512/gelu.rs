//! The exact GELU in vectors. ggml calls the C library's `erff` for each value.

use std::{
    arch::x86_64::*,
    f32::consts::FRAC_1_SQRT_2,
    ffi::{c_int, c_void},
    slice,
};

use llama_cpp_sys_2 as sys;

use super::{Jobs, LANES, Operation, is_dense_matrix};

const ROWS_PER_JOB: usize = 8;

pub fn replacement(node: &sys::ggml_tensor, input: &sys::ggml_tensor) -> Option<Operation> {
    let fits = node.op_params[0] == sys::GGML_UNARY_OP_GELU_ERF as i32
        && input.type_ == sys::GGML_TYPE_F32
        && is_dense_matrix(input)
        && (input.ne[0] as usize).is_multiple_of(LANES);
    fits.then_some(run as Operation)
}

unsafe extern "C" fn run(node: *mut sys::ggml_tensor, _: c_int, threads: c_int, jobs: *mut c_void) {
    // SAFETY: `replacement` checked that input and output are dense floats of one shape, and each
    // job writes only its own rows.
    unsafe {
        let (output, input) = (&*node, &*(*node).src[0]);
        let (vectors, rows) = (input.ne[0] as usize / LANES, input.ne[1] as usize);
        let values = slice::from_raw_parts(input.data.cast::<[f32; LANES]>(), vectors * rows);
        for job in (*jobs.cast::<Jobs>()).draw(rows.div_ceil(ROWS_PER_JOB), threads) {
            let first = job * ROWS_PER_JOB * vectors;
            for (index, values) in
                values.iter().enumerate().skip(first).take(ROWS_PER_JOB * vectors)
            {
                let result = gelu(_mm512_loadu_ps(values.as_ptr()));
                _mm512_storeu_ps(output.data.cast::<f32>().add(index * LANES), result);
            }
        }
    }
}

/// Abramowitz and Stegun's 7.1.28, whose error in erf is about that of rounding to `f32`.
#[inline(always)]
fn gelu(x: __m512) -> __m512 {
    const TERMS: [f32; 6] =
        [4.306_38e-5, 2.765_672e-4, 1.520_143e-4, 9.270_527e-3, 4.228_201e-2, 7.052_308e-2];
    // SAFETY: this module is built only for AVX-512.
    unsafe {
        let (zero, one) = (_mm512_setzero_ps(), _mm512_set1_ps(1.0));
        // Past 6 the tail is under 1e-16, and the power would overflow.
        let z = _mm512_mul_ps(_mm512_abs_ps(x), _mm512_set1_ps(FRAC_1_SQRT_2));
        let z = _mm512_min_ps(z, _mm512_set1_ps(6.0));
        let mut power = zero;
        for term in TERMS {
            power = _mm512_fmadd_ps(power, z, _mm512_set1_ps(term));
        }
        power = _mm512_fmadd_ps(power, z, one);
        for _ in 0..4 {
            power = _mm512_mul_ps(power, power);
        }
        let tail = _mm512_div_ps(_mm512_set1_ps(0.5), power);
        let positive = _mm512_cmp_ps_mask::<_CMP_GE_OQ>(x, zero);
        _mm512_mul_ps(x, _mm512_mask_sub_ps(tail, positive, one, tail))
    }
}
