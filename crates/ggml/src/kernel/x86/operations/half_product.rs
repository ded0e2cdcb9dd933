//! F16 weights times a wide batch, as the towers and the prefill have at that level.

use std::{
    cell::RefCell,
    ffi::{c_int, c_void},
};

use llama_cpp_sys_2 as sys;

use super::{
    floats::{gather, scatter, widen},
    vector::{self, Floats, LANES},
};
use crate::kernel::operation::{Jobs, Operation};

/// Rows of weights, and vectors of tokens, whose 24 sums stay in registers.
const ROWS: usize = 8;
const VECTORS: usize = 3;
/// Rows of weights that one job widens. They stay in the second-level cache.
const ROWS_PER_JOB: usize = 16;

/// Takes dense operands only. A narrow batch is bound by memory, where ggml does as well.
pub fn replacement(weights: &sys::ggml_tensor, input: &sys::ggml_tensor) -> Option<Operation> {
    let fits = ROWS * VECTORS < vector::REGISTERS
        && input.ne[1] as usize >= 2 * VECTORS * LANES
        && (weights.ne[0] as usize).is_multiple_of(8)
        && (weights.ne[1] as usize).is_multiple_of(ROWS_PER_JOB);
    fits.then_some(run as Operation)
}

thread_local! {
    static SCRATCH: RefCell<(Vec<Floats>, Vec<f32>)> = RefCell::default();
}

unsafe extern "C" fn run(node: *mut sys::ggml_tensor, _: c_int, threads: c_int, jobs: *mut c_void) {
    // SAFETY: `replacement` checked the types and ggml the shapes; each job writes only the
    // output columns of its own rows of weights.
    SCRATCH.with_borrow_mut(|(vectors, floats)| unsafe {
        let (output, weights, input) = (&*node, &*(*node).src[0], &*(*node).src[1]);
        let (columns, tokens) = (input.ne[0] as usize, input.ne[1] as usize);
        let lanes = |vector: usize| tokens.saturating_sub(vector * LANES).min(LANES);
        vectors.resize(tokens.div_ceil(VECTORS * LANES) * VECTORS * columns, vector::zero());
        for (index, vectors) in vectors.chunks_mut(columns).enumerate() {
            let first = input.data.wrapping_byte_add(index * LANES * input.nb[1]);
            gather(first.cast(), input.nb[1], lanes(index), vectors);
        }
        floats.resize(ROWS_PER_JOB * columns, 0.0);

        let count = weights.ne[1] as usize / ROWS_PER_JOB;
        for job in (*jobs.cast::<Jobs>()).draw(count, threads) {
            widen(
                weights.data.byte_add(job * ROWS_PER_JOB * weights.nb[1]).cast(),
                weights.type_,
                floats,
            );
            for (tile, vectors) in vectors.chunks(VECTORS * columns).enumerate() {
                for (part, floats) in floats.chunks(ROWS * columns).enumerate() {
                    let row = job * ROWS_PER_JOB + part * ROWS;
                    for (index, sums) in (tile * VECTORS..).zip(multiply(vectors, floats)) {
                        let offset = index * LANES * output.nb[1] + row * size_of::<f32>();
                        let first = output.data.wrapping_byte_add(offset);
                        scatter(&sums, first.cast(), output.nb[1], lanes(index));
                    }
                }
            }
        }
    });
}

#[inline(never)]
fn multiply(vectors: &[Floats], weights: &[f32]) -> [[Floats; ROWS]; VECTORS] {
    let columns = vectors.len() / VECTORS;
    assert_eq!(weights.len(), ROWS * columns);
    // SAFETY: every index is below those lengths, and this module runs only with these vectors.
    unsafe {
        let mut sums = [[vector::zero(); ROWS]; VECTORS];
        for column in 0..columns {
            let tokens = unrolled!(v in [0, 1, 2] => *vectors.get_unchecked(v * columns + column));
            unrolled!(row in [0, 1, 2, 3, 4, 5, 6, 7] => {
                let weight = vector::splat(*weights.get_unchecked(row * columns + column));
                unrolled!(v in [0, 1, 2] => {
                    sums[v][row] = vector::mul_add(tokens[v], weight, sums[v][row]);
                });
            });
        }
        sums
    }
}
