//! Our own CPU operations, which replace ggml's where they are faster.
//!
//! Drafts pay only if a batch costs little more than one token. ggml's quantized products on x86
//! are bound by arithmetic from about two tokens on; these read the mapped file as it lies, and with
//! AVX-512 VNNI stay near the speed of memory up to about eight. They need AVX2 at least.
//! Any other processor, type or shape keeps ggml's operation.

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
mod operation;
#[cfg(all(test, target_feature = "avx2", not(feature = "cuda")))]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ffi::{c_int, c_void};

use llama_cpp_sys_2 as sys;

pub use operation::Jobs;
use operation::Operation;
#[cfg(target_arch = "x86_64")]
use x86::replacement;

pub const AVAILABLE: bool =
    cfg!(all(target_feature = "avx2", target_feature = "fma", target_feature = "f16c"));

#[cfg(not(target_arch = "x86_64"))]
fn replacement(_: &sys::ggml_tensor) -> Option<Operation> {
    None
}

/// `ggml_custom_op_params` of the pinned ggml.
#[repr(C)]
struct CustomParams {
    operation: Operation,
    tasks: c_int,
    data: *const Jobs,
}

/// Turns the node into a custom operation with the same result, if we have one for it.
///
/// # Safety
/// The kernels are [`AVAILABLE`]. The node is live and runs on the CPU, but not now, not while
/// another graph uses `jobs`, and never after `jobs` goes.
pub unsafe fn adopt(node: *mut sys::ggml_tensor, jobs: &Jobs) {
    // SAFETY: the caller's promise; the parameters fit the node's 64 bytes for them.
    unsafe {
        if let Some(operation) = replacement(&*node) {
            let params = CustomParams { operation, tasks: -1, data: jobs };
            (*node).op = sys::GGML_OP_CUSTOM;
            (*node).op_params.as_mut_ptr().cast::<CustomParams>().write_unaligned(params);
        }
    }
}

/// llama.cpp's evaluation callback, which is shown each node before the graph runs.
///
/// # Safety
/// `jobs` points to a `Jobs`; otherwise as for [`adopt`].
pub unsafe extern "C" fn adopt_before_running(
    node: *mut sys::ggml_tensor,
    before: bool,
    jobs: *mut c_void,
) -> bool {
    if before {
        // SAFETY: the caller's promise.
        unsafe { adopt(node, &*jobs.cast()) };
    }
    // Before: "do not stop for this node". After: "go on".
    !before
}
