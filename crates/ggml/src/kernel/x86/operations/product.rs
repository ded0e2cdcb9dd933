//! Quantized weights times float activations.
//!
//! Activations are rounded to bytes in groups of 32, as ggml does for Q8_0. A token's result does
//! not depend on how many tokens are beside it, nor on the number of threads.

use std::{
    arch::x86_64::{_MM_HINT_T1, _mm_prefetch},
    cell::RefCell,
    ffi::{c_int, c_void},
    ops::Range,
    slice,
};

use llama_cpp_sys_2 as sys;

use super::{
    formats::{Coding, Format, GROUP, Group, NibbleK, Q4_0, Q6K, Q8_0, Rows},
    half_product,
    vector::{self, Floats, LANES},
};
use crate::kernel::operation::{Jobs, Operation, is_dense_matrix};

/// The most tokens whose sums stay in AVX-512's registers beside a group of weights.
const TILE: usize = 16;
/// Long enough that the threads seldom meet at the counter.
const PANELS_PER_JOB: usize = 4;

pub fn replacement(weights: &sys::ggml_tensor, input: &sys::ggml_tensor) -> Option<Operation> {
    let fits = is_dense_matrix(weights)
        && is_dense_matrix(input)
        && input.type_ == sys::GGML_TYPE_F32
        && (weights.ne[1] as usize).is_multiple_of(LANES)
        // Set when ggml has repacked the weights.
        && weights.extra.is_null();
    match weights.type_ {
        _ if !fits => None,
        sys::GGML_TYPE_F16 => half_product::replacement(weights, input),
        sys::GGML_TYPE_Q4_0 => Some(run::<Q4_0>),
        sys::GGML_TYPE_Q8_0 => Some(run::<Q8_0>),
        sys::GGML_TYPE_Q4_K => Some(run::<NibbleK<false>>),
        sys::GGML_TYPE_Q5_K => Some(run::<NibbleK<true>>),
        sys::GGML_TYPE_Q6_K => Some(run::<Q6K>),
        _ => None,
    }
}

/// One token's values over one group's columns.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Rounded {
    /// Signed bytes, four to a word.
    words: [i32; 8],
    scale: f32,
    /// What the weights' zero adds to the sum of products, or to each half's; for
    /// `Coding::Offset`, the bits of the values' sum as a float.
    corrections: [i32; 2],
}

thread_local! {
    /// Each thread rounds all the activations for itself, which costs less than a barrier would.
    static SCRATCH: RefCell<(Vec<Rounded>, Vec<Group>)> = RefCell::default();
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
        let tile = tokens.div_ceil(tokens.div_ceil(TILE).max(1)).max(1);
        let values = slice::from_raw_parts(input.data.cast(), tokens * groups);
        round_tiles::<F>(values, groups, tile, rounded);

        let count = rows / LANES;
        let panel_bytes = LANES * stride;
        let start = |panel: usize| weights.data.cast::<u8>().add(panel * panel_bytes).cast_const();
        let mut panels = ((*jobs.cast::<Jobs>()).draw(count.div_ceil(PANELS_PER_JOB), threads))
            .flat_map(|job| job * PANELS_PER_JOB..count.min((job + 1) * PANELS_PER_JOB))
            .peekable();
        while let Some(panel) = panels.next() {
            let own = Rows { first: start(panel), stride };
            let next = start(panels.peek().copied().unwrap_or(panel));
            let output = output.data.cast::<f32>().add(panel * LANES);
            if tokens <= TILE {
                multiply_tile::<F>(&Packed { rows: own, next }, rounded, tokens, output, rows);
                continue;
            }
            unpacked.clear();
            // The next panel is fetched during the tiles, when memory has nothing else to do.
            let packed = Packed { rows: own, next: own.first };
            Panel::<F>::for_each(&packed, |group| unpacked.push(*group));
            let share = panel_bytes.div_ceil(tokens.div_ceil(tile));
            for (index, part) in rounded.chunks(tile * groups).enumerate() {
                let next = next.wrapping_add(index * share);
                let panel =
                    Unpacked { groups: unpacked, next, bytes_per_group: share.div_ceil(groups) };
                let output = output.add(index * tile * rows);
                multiply_tile::<F>(&panel, part, part.len() / groups, output, rows);
            }
        }
    });
}

/// Lays the activations out in the order they are read: by tile, then group, then token.
fn round_tiles<F: Format>(
    values: &[[f32; GROUP]],
    groups: usize,
    tile: usize,
    rounded: &mut Vec<Rounded>,
) {
    rounded.resize(values.len(), Rounded::default());
    for (values, rounded) in values.chunks(tile * groups).zip(rounded.chunks_mut(tile * groups)) {
        let tokens = values.len() / groups;
        for (token, row) in values.chunks(groups).enumerate() {
            for (values, slot) in row.iter().zip(rounded[token..].iter_mut().step_by(tokens)) {
                *slot = round::<F>(values);
            }
        }
    }
}

#[inline(always)]
fn round<F: Format>(values: &[f32; GROUP]) -> Rounded {
    // A NaN reaches the output through the scale.
    let largest = vector::largest(values);
    let (words, halves) = vector::to_bytes(values, 127.0 / largest.max(1e-30));
    let scale = largest / 127.0;
    let sum = halves[0].wrapping_add(halves[1]);
    let corrections = match F::CODING {
        Coding::Centred { zero } => [sum.wrapping_mul(-zero), 0],
        Coding::CentredHalves { zero } => halves.map(|half| half.wrapping_mul(-zero)),
        Coding::Offset => [(sum as f32 * scale).to_bits() as i32, 0],
    };
    Rounded { words, scale, corrections }
}

/// A whole row of weights for each lane.
///
/// So many short streams defeat the hardware's prefetcher. But the next panel is one run of bytes,
/// so it is fetched at the pace at which this one is used.
trait Panel<F> {
    /// # Safety
    /// The rows are live and hold format `F`.
    unsafe fn for_each(&self, each: impl FnMut(&Group));
}

/// Rows as they lie in the file.
struct Packed {
    rows: Rows,
    next: *const u8,
}

impl<F: Format> Panel<F> for Packed {
    #[inline(always)]
    unsafe fn for_each(&self, mut each: impl FnMut(&Group)) {
        let Self { rows: Rows { first, stride }, mut next } = *self;
        for block in 0..stride / F::BLOCK_BYTES {
            // SAFETY: the block is within the rows.
            unsafe {
                F::unpack(
                    Rows { first: first.add(block * F::BLOCK_BYTES), stride },
                    #[inline(always)]
                    |group| {
                        prefetch(&mut next, LANES * F::BLOCK_BYTES / F::GROUPS_PER_BLOCK);
                        each(group);
                    },
                );
            }
        }
    }
}

/// Rows unpacked once for many tiles, each of which fetches a share of the next panel.
struct Unpacked<'a> {
    groups: &'a [Group],
    next: *const u8,
    bytes_per_group: usize,
}

impl<F> Panel<F> for Unpacked<'_> {
    #[inline(always)]
    unsafe fn for_each(&self, mut each: impl FnMut(&Group)) {
        let mut next = self.next;
        for group in self.groups {
            prefetch(&mut next, self.bytes_per_group);
            each(group);
        }
    }
}

/// Asks for some bytes, and moves past them.
#[inline(always)]
fn prefetch(next: &mut *const u8, bytes: usize) {
    for line in 0..bytes.div_ceil(64) {
        // SAFETY: a prefetch may name any address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(next.wrapping_add(64 * line).cast()) };
    }
    *next = next.wrapping_add(bytes);
}

/// Picks the loop that was compiled for this many tokens.
///
/// # Safety
/// As for `multiply`.
unsafe fn multiply_tile<F: Format>(
    panel: &impl Panel<F>,
    rounded: &[Rounded],
    tokens: usize,
    output: *mut f32,
    stride: usize,
) {
    macro_rules! dispatch {
        ($($count:literal)*) => {
            match tokens {
                // SAFETY: the caller's promise.
                $($count => unsafe { multiply::<F, $count>(panel, rounded, output, stride) },)*
                _ => assert_eq!(tokens, 0, "a tile is at most {TILE} tokens"),
            }
        };
    }
    dispatch!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
}

/// # Safety
/// `rounded` has `TOKENS` entries for each of the panel's groups, and `output` has a vector's floats
/// for each token, `output_stride` apart.
#[inline(never)]
unsafe fn multiply<F: Format, const TOKENS: usize>(
    panel: &impl Panel<F>,
    rounded: &[Rounded],
    output: *mut f32,
    output_stride: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut sums = [vector::zero(); TOKENS];
        let mut next = rounded.as_ptr();
        panel.for_each(
            #[inline(always)]
            |group| {
                unrolled!(token in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => {
                    if let Some(sum) = sums.get_mut(token) {
                        *sum = accumulate::<F>(*sum, group, &*next.add(token));
                    }
                });
                next = next.add(TOKENS);
            },
        );
        for (token, sum) in sums.into_iter().enumerate() {
            vector::store(output.add(token * output_stride), sum);
        }
    }
}

#[inline(always)]
fn accumulate<F: Format>(sum: Floats, group: &Group, values: &Rounded) -> Floats {
    // SAFETY: this module runs only with these vectors.
    unsafe {
        let [first, second] = values.corrections;
        let (products, sum) = match F::CODING {
            Coding::Centred { .. } => {
                (vector::mul(dot::<F>(group, values, first, 0..8), group.scale), sum)
            }
            Coding::CentredHalves { .. } => {
                let low = vector::mul(dot::<F>(group, values, first, 0..4), group.scale);
                (vector::mul_add(dot::<F>(group, values, second, 4..8), group.second, low), sum)
            }
            Coding::Offset => {
                let total = vector::splat(f32::from_bits(first as u32));
                (
                    vector::mul(dot::<F>(group, values, 0, 0..8), group.scale),
                    vector::neg_mul_add(group.second, total, sum),
                )
            }
        };
        vector::mul_add(products, vector::splat(values.scale), sum)
    }
}

#[inline(always)]
fn dot<F: Format>(group: &Group, values: &Rounded, start: i32, words: Range<usize>) -> Floats {
    vector::dot(F::BITS, &group.weights, &values.words, start, words)
}
