//! Quantized weights times float activations.
//!
//! A token's result does not depend on how many tokens are beside it, nor on the number of threads.

use std::{
    cell::RefCell,
    ffi::{c_int, c_void},
    slice,
};

use llama_cpp_sys_2 as sys;

use super::{
    activations::{Rounded, round_tiles},
    formats::{Coding, Format, GROUP, Group, IQ4XS, NibbleK, Q3K, Q4_0, Q6K, Q8_0, Rows},
    half_product,
    panels::{Packed, Panels, Unpacked, unpack},
    vector::{self, Floats, LANES, NARROW_TILE, REGISTERS, STRIP, SUM_ZERO, TILE},
};
use crate::kernel::operation::{Jobs, Operation, is_dense_matrix};

/// Long enough that the threads seldom meet at the counter.
const STRIPS_PER_JOB: usize = 4;

pub fn replacement(weights: &sys::ggml_tensor, input: &sys::ggml_tensor) -> Option<Operation> {
    let fits = is_dense_matrix(weights)
        && is_dense_matrix(input)
        && input.type_ == sys::GGML_TYPE_F32
        && (weights.ne[1] as usize).is_multiple_of(STRIP * LANES)
        // Set when ggml has repacked the weights.
        && weights.extra.is_null();
    match weights.type_ {
        _ if !fits => None,
        sys::GGML_TYPE_F16 => half_product::replacement(weights, input),
        sys::GGML_TYPE_Q4_0 => Some(run::<Q4_0>),
        sys::GGML_TYPE_Q8_0 => Some(run::<Q8_0>),
        sys::GGML_TYPE_IQ4_XS => Some(run::<IQ4XS>),
        sys::GGML_TYPE_Q3_K => Some(run::<Q3K>),
        sys::GGML_TYPE_Q4_K => Some(run::<NibbleK<false>>),
        sys::GGML_TYPE_Q5_K => Some(run::<NibbleK<true>>),
        sys::GGML_TYPE_Q6_K => Some(run::<Q6K>),
        _ => None,
    }
}

thread_local! {
    /// Each thread rounds all the activations for itself, which costs less than a barrier would.
    static SCRATCH: RefCell<(Vec<Rounded>, Vec<[Group; STRIP]>)> = RefCell::default();
}

unsafe extern "C" fn run<F: Format>(
    node: *mut sys::ggml_tensor,
    _: c_int,
    threads: c_int,
    jobs: *mut c_void,
) {
    // SAFETY: `replacement` checked the types and that all is dense, ggml that the shapes agree;
    // each job writes only the output columns of its own rows of weights.
    SCRATCH.with_borrow_mut(|(rounded, unpacked)| unsafe {
        let (output, weights, input) = (&*node, &*(*node).src[0], &*(*node).src[1]);
        let (groups, tokens) = (input.ne[0] as usize / GROUP, input.ne[1] as usize);
        let rows = weights.ne[1] as usize;
        let stride = weights.nb[1];
        let is_narrow = tokens <= NARROW_TILE;
        let tile = if is_narrow { NARROW_TILE } else { tokens.div_ceil(tokens.div_ceil(TILE)) };
        let values = slice::from_raw_parts(input.data.cast(), tokens * groups);
        round_tiles::<F>(values, groups, tile, rounded);

        let strip_rows = if is_narrow { LANES } else { STRIP * LANES };
        let (count, strip_bytes) = (rows / strip_rows, strip_rows * stride);
        let start = |strip: usize| weights.data.cast::<u8>().add(strip * strip_bytes).cast_const();
        let mut strips = ((*jobs.cast::<Jobs>()).draw(count.div_ceil(STRIPS_PER_JOB), threads))
            .flat_map(|job| job * STRIPS_PER_JOB..count.min((job + 1) * STRIPS_PER_JOB))
            .peekable();
        while let Some(strip) = strips.next() {
            let own = Rows { first: start(strip), stride };
            let next = start(strips.peek().copied().unwrap_or(strip));
            let output = output.data.cast::<f32>().add(strip * strip_rows);
            if is_narrow {
                let panel = Packed { rows: own, next };
                multiply_tile::<F, 1, NARROW_TILE>(&panel, rounded, tokens, output, rows);
                continue;
            }
            unpack::<F>(own, unpacked);
            let share = strip_bytes.div_ceil(tokens.div_ceil(tile));
            for (index, part) in rounded.chunks(tile * groups).enumerate() {
                let next = next.wrapping_add(index * share);
                let strip =
                    Unpacked { groups: unpacked, next, bytes_per_group: share.div_ceil(groups) };
                let output = output.add(index * tile * rows);
                multiply_tile::<F, STRIP, TILE>(&strip, part, part.len() / groups, output, rows);
            }
        }
    });
}

/// Picks the loop that was compiled for this many tokens, of which there are at `MOST` sixteen.
///
/// # Safety
/// As for `multiply`.
unsafe fn multiply_tile<F: Format, const PANELS: usize, const MOST: usize>(
    panels: &impl Panels<F, PANELS>,
    rounded: &[Rounded],
    tokens: usize,
    output: *mut f32,
    stride: usize,
) {
    macro_rules! dispatch {
        ($($count:literal)*) => {
            match tokens {
                $($count if const { $count <= MOST } => {
                    // SAFETY: the caller's promise.
                    unsafe { multiply::<F, PANELS, $count>(panels, rounded, output, stride) }
                })*
                _ => assert_eq!(tokens, 0, "a tile is at most {MOST} tokens"),
            }
        };
    }
    dispatch!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
}

/// # Safety
/// `rounded` has `TOKENS` entries for each of the panels' groups, and `output` has a float for each
/// of their rows for each token, `output_stride` apart.
#[inline(never)]
unsafe fn multiply<F: Format, const PANELS: usize, const TOKENS: usize>(
    panels: &impl Panels<F, PANELS>,
    rounded: &[Rounded],
    output: *mut f32,
    output_stride: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut sums = [[vector::zero(); PANELS]; TOKENS];
        if 2 * PANELS * TOKENS + 4 > REGISTERS {
            // The registers are for one group's sums, so these stay in memory.
            std::hint::black_box(&mut sums);
        }
        let mut next = rounded.as_ptr();
        panels.for_each(
            #[inline(always)]
            |groups| {
                accumulate::<F, PANELS, TOKENS>(&mut sums, groups, &*next.cast());
                next = next.add(TOKENS);
            },
        );
        each!(token in TOKENS, panel in PANELS => {
            vector::store(output.add(token * output_stride + panel * LANES), sums[token][panel]);
        });
    }
}

#[inline(always)]
fn accumulate<F: Format, const PANELS: usize, const TOKENS: usize>(
    sums: &mut [[Floats; PANELS]; TOKENS],
    groups: &[Group; PANELS],
    tokens: &[Rounded; TOKENS],
) {
    let weights = |at: usize| (&groups[at].weights, [&groups[at].scale, &groups[at].second]);
    let values = |at: usize| match F::CODING {
        Coding::Offset => (&tokens[at].words, &[SUM_ZERO; 2]),
        _ => (&tokens[at].words, &tokens[at].corrections),
    };
    let add = |token: usize, panel: usize, products| {
        let (sum, values) = (&mut sums[token][panel], &tokens[token]);
        // SAFETY: this module runs only with these vectors.
        unsafe {
            if let Coding::Offset = F::CODING {
                let total = vector::splat(f32::from_bits(values.corrections[0] as u32));
                *sum = vector::neg_mul_add(groups[panel].second, total, *sum);
            }
            *sum = vector::mul_add(products, vector::splat(values.scale), *sum);
        }
    };
    match F::CODING {
        Coding::CentredHalves { .. } => {
            vector::dots::<PANELS, TOKENS, 2>(F::BITS, weights, values, add)
        }
        _ => vector::dots::<PANELS, TOKENS, 1>(F::BITS, weights, values, add),
    }
}
