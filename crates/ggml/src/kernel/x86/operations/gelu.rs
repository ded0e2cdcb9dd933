//! The exact GELU in vectors. ggml calls the C library's `erff` for each value.

use std::{
    f32::consts::FRAC_1_SQRT_2,
    ffi::{c_int, c_void},
    slice,
};

use llama_cpp_sys_2 as sys;

use super::vector::{self, Floats, LANES};
use crate::kernel::operation::{Jobs, Operation, is_dense_matrix};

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
                let result = gelu(vector::load(values.as_ptr()));
                vector::store(output.data.cast::<f32>().add(index * LANES), result);
            }
        }
    }
}

/// Abramowitz and Stegun's 7.1.28, whose error in erf is about that of rounding to `f32`.
#[inline(always)]
fn gelu(x: Floats) -> Floats {
    const TERMS: [f32; 6] =
        [4.306_38e-5, 2.765_672e-4, 1.520_143e-4, 9.270_527e-3, 4.228_201e-2, 7.052_308e-2];
    // SAFETY: this module runs only with these vectors.
    unsafe {
        let one = vector::splat(1.0);
        // Past 6 the tail is under 1e-16, and the power would overflow.
        let z = vector::mul(vector::abs(x), vector::splat(FRAC_1_SQRT_2));
        let z = vector::min(z, vector::splat(6.0));
        let mut power = vector::zero();
        for term in TERMS {
            power = vector::mul_add(power, z, vector::splat(term));
        }
        power = vector::mul_add(power, z, one);
        for _ in 0..4 {
            power = vector::mul(power, power);
        }
        let tail = vector::div(vector::splat(0.5), power);
        vector::mul(x, vector::where_positive(x, vector::sub(one, tail), tail))
    }
}
