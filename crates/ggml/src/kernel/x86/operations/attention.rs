//! Attention with a query in each lane. Below 64 queries, ggml goes through the cache once
//! for each of them.

use std::{
    arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _MM_HINT_T1, _mm_prefetch},
    cell::RefCell,
    f32::consts::{LN_2, LOG2_E},
    ffi::{c_int, c_void},
    slice,
};

use llama_cpp_sys_2 as sys;

use super::{
    floats::{SUMS, combine, gather, scatter, widen},
    vector::{self, Floats, LANES},
};
use crate::kernel::operation::{Jobs, Operation, source};

/// The cache's rows are a page or more apart, which the hardware's prefetcher does not follow.
const ROWS_AHEAD: usize = 12;

pub fn replacement(node: &sys::ggml_tensor) -> Option<Operation> {
    let [queries, keys, values] = [source(node, 0)?, source(node, 1)?, source(node, 2)?];
    let [scale, slope, cap] = [0, 1, 2].map(|at| f32::from_bits(node.op_params[at] as u32));
    let size = queries.ne[0];
    let is_float = |tensor: &sys::ggml_tensor| {
        matches!((tensor.type_, tensor.nb[0]), (sys::GGML_TYPE_F32, 4) | (sys::GGML_TYPE_F16, 2))
            && tensor.ne[3] == 1
    };
    // With no slope, a mask holds only zero and minus infinity.
    let plain = (scale * (size as f32).sqrt() - 1.0).abs() < 1e-6
        && (slope, cap) == (0.0, 0.0)
        && source(node, 4).is_none()
        && source(node, 3).is_none_or(|mask| mask.type_ == sys::GGML_TYPE_F16 && mask.ne[2] == 1);
    let fits = queries.type_ == sys::GGML_TYPE_F32
        && [queries, keys, values].into_iter().all(is_float)
        && values.ne == keys.ne
        && (size as usize).is_multiple_of(SUMS);
    (plain && fits).then_some(run as Operation)
}

#[derive(Default)]
struct Scratch {
    /// For each vector of queries, which of them see each key, up to the last key that any sees.
    seen: Vec<Vec<u16>>,
    keys: Vec<f32>,
    values: Vec<f32>,
    /// A vector for each of a head's columns: first the queries, then the results.
    columns: Vec<Floats>,
    weights: Vec<Floats>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

unsafe extern "C" fn run(node: *mut sys::ggml_tensor, _: c_int, threads: c_int, jobs: *mut c_void) {
    // SAFETY: `replacement` checked the types and ggml the shapes; each job writes only its head.
    SCRATCH.with_borrow_mut(|scratch| unsafe {
        let output = &*node;
        let (queries, keys, values) = (&*output.src[0], &*output.src[1], &*output.src[2]);
        let [size, count, heads, _] = queries.ne.map(|length| length as usize);
        scratch.read_mask(output.src[3].as_ref(), count, keys.ne[1] as usize);
        scratch.columns.resize(size, vector::zero());
        let used = scratch.seen.iter().map(Vec::len).max().unwrap_or(0);

        for head in (*jobs.cast::<Jobs>()).draw(heads, threads) {
            let shared_head = head * keys.ne[2] as usize / heads;
            read_head(keys, shared_head, used, &mut scratch.keys);
            read_head(values, shared_head, used, &mut scratch.values);
            for first in (0..count).step_by(LANES) {
                let rows = LANES.min(count - first);
                let from = queries.data.byte_add(first * queries.nb[1] + head * queries.nb[2]);
                gather(from.cast(), queries.nb[1], rows, &mut scratch.columns);
                scratch.attend(first / LANES);
                let to = output.data.byte_add(first * output.nb[2] + head * output.nb[1]);
                scatter(&scratch.columns, to.cast(), output.nb[2], rows);
            }
        }
    });
}

/// Copies the first `rows` keys or values of a head, with room up to a multiple of [`SUMS`].
///
/// # Safety
/// The tensor holds floats, and has that head and that many rows.
unsafe fn read_head(tensor: &sys::ggml_tensor, head: usize, rows: usize, floats: &mut Vec<f32>) {
    let size = tensor.ne[0] as usize;
    let stride = tensor.nb[1];
    floats.resize(rows.next_multiple_of(SUMS) * size, 0.0);
    for (index, floats) in floats.chunks_exact_mut(size).take(rows).enumerate() {
        // SAFETY: the caller's promise, and a prefetch may name any address.
        unsafe {
            let row = tensor.data.cast::<u8>().add(head * tensor.nb[2] + index * stride);
            for offset in (0..size * tensor.nb[0]).step_by(64) {
                _mm_prefetch::<_MM_HINT_T1>(row.wrapping_add(ROWS_AHEAD * stride + offset).cast());
            }
            widen(row, tensor.type_, floats);
        }
    }
}

impl Scratch {
    /// # Safety
    /// The mask has an F16 row of `keys` values for each query.
    unsafe fn read_mask(&mut self, mask: Option<&sys::ggml_tensor>, queries: usize, keys: usize) {
        self.seen.resize(queries.div_ceil(LANES), Vec::new());
        for (tile, seen) in self.seen.iter_mut().enumerate() {
            seen.clear();
            seen.resize(keys, if mask.is_some() { 0 } else { u16::MAX });
            let Some(mask) = mask else { continue };
            for query in tile * LANES..queries.min((tile + 1) * LANES) {
                // SAFETY: the caller's promise.
                let row: &[u16] = unsafe {
                    slice::from_raw_parts(mask.data.byte_add(query * mask.nb[1]).cast(), keys)
                };
                for (lanes, &bits) in seen.iter_mut().zip(row) {
                    *lanes |=
                        u16::from(bits != half::f16::NEG_INFINITY.to_bits()) << (query % LANES);
                }
            }
            seen.truncate(seen.iter().rposition(|&lanes| lanes != 0).map_or(0, |last| last + 1));
        }
    }

    /// Replaces the queries in `columns` with their results.
    fn attend(&mut self, tile: usize) {
        let seen = &self.seen[tile];
        let size = self.columns.len();
        self.weights.clear();
        for first in (0..seen.len()).step_by(SUMS) {
            self.weights.extend(combine(&self.columns, &self.keys[first * size..], 1, size));
        }
        self.weights.truncate(seen.len());
        // SAFETY: this module runs only with these vectors.
        unsafe {
            let mut largest = vector::splat(f32::MIN);
            for (&score, &lanes) in self.weights.iter().zip(seen) {
                largest = vector::select(lanes, vector::max(largest, score), largest);
            }
            let mut total = vector::zero();
            let scale = vector::splat(LOG2_E / (size as f32).sqrt());
            for (weight, &lanes) in self.weights.iter_mut().zip(seen) {
                let exponent = vector::mul(vector::sub(*weight, largest), scale);
                *weight = vector::select(lanes, exp2(exponent), vector::zero());
                total = vector::add(total, *weight);
            }
            for (index, columns) in self.columns.as_chunks_mut::<SUMS>().0.iter_mut().enumerate() {
                let sums = combine(&self.weights, &self.values[index * SUMS..], size, 1);
                for (column, sum) in columns.iter_mut().zip(sums) {
                    *column = vector::div(sum, total);
                }
            }
        }
    }
}

/// Two to a power that is at most zero, to about one part in ten million.
#[inline(always)]
fn exp2(power: Floats) -> Floats {
    // SAFETY: this module runs only with these vectors.
    unsafe {
        // Smaller weights count for nothing, and would make slow denormals.
        let power = vector::max(vector::splat(-80.0), power);
        let whole = vector::round::<_MM_FROUND_TO_NEAREST_INT>(power);
        let x = vector::mul(vector::sub(power, whole), vector::splat(LN_2));
        let mut series = vector::splat(1.0 / 720.0);
        for factorial in [120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
            series = vector::mul_add(series, x, vector::splat(1.0 / factorial));
        }
        vector::times_exp2(series, whole)
    }
}
