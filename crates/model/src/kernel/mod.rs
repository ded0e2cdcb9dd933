//! Our own CPU operations, which replace ggml's where they are faster.
//!
//! Drafts pay only if a batch costs little more than one token. ggml's quantized products on x86
//! are bound by arithmetic from about two tokens on; these read the mapped file as it lies, and with
//! AVX-512 VNNI stay near the speed of memory up to about eight. They need AVX2 at least.
//! Any other processor, type or shape keeps ggml's operation.

#[cfg(all(target_feature = "avx2", target_feature = "fma", target_feature = "f16c"))]
#[path = "x86/mod.rs"]
mod operations;

#[cfg(not(all(target_feature = "avx2", target_feature = "fma", target_feature = "f16c")))]
mod operations {
    pub fn replacement(_: &super::sys::ggml_tensor) -> Option<super::Operation> {
        None
    }
}

#[cfg(all(test, target_feature = "avx2", not(feature = "cuda")))]
mod tests;

use std::{
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use llama_cpp_sys_2 as sys;

pub const AVAILABLE: bool =
    cfg!(all(target_feature = "avx2", target_feature = "fma", target_feature = "f16c"));

/// Every thread calls it with the node, its own index, the thread count and the `Jobs`.
type Operation = unsafe extern "C" fn(*mut sys::ggml_tensor, c_int, c_int, *mut c_void);

/// `ggml_custom_op_params` of the pinned ggml.
#[repr(C)]
struct CustomParams {
    operation: Operation,
    tasks: c_int,
    data: *const Jobs,
}

/// Takes over nodes of graphs that run one at a time.
pub struct Kernel(Box<Jobs>);

impl Kernel {
    pub fn new() -> Self {
        Self(Box::default())
    }

    /// Turns the node into a custom operation with the same result, if we have one for it.
    ///
    /// # Safety
    /// The node is live, runs on the CPU but is not running now, and never runs after `self` goes.
    pub unsafe fn adopt(&self, node: *mut sys::ggml_tensor) {
        // SAFETY: the caller's promise; the parameters fit the node's 64 bytes for them.
        unsafe {
            if let Some(operation) = operations::replacement(&*node) {
                let params = CustomParams { operation, tasks: -1, data: ptr::from_ref(&*self.0) };
                (*node).op = sys::GGML_OP_CUSTOM;
                (*node).op_params.as_mut_ptr().cast::<CustomParams>().write_unaligned(params);
            }
        }
    }

    /// llama.cpp's evaluation callback, which is shown each node before the graph runs.
    ///
    /// # Safety
    /// `kernel` points to a `Kernel`; otherwise as for `adopt`.
    pub unsafe extern "C" fn adopt_before_running(
        node: *mut sys::ggml_tensor,
        before: bool,
        kernel: *mut c_void,
    ) -> bool {
        if before {
            // SAFETY: the caller's promise.
            unsafe { (*kernel.cast::<Self>()).adopt(node) };
        }
        // Before: "do not stop for this node". After: "go on".
        !before
    }
}

/// Hands out the parts of one operation, so that a thread that loses its core holds up no more
/// than the part in its hands.
#[derive(Default)]
struct Jobs {
    taken: AtomicUsize,
}

impl Jobs {
    /// This thread's jobs. Each of the `threads` threads must call this once and use it up.
    #[cfg_attr(not(target_feature = "avx2"), allow(dead_code))]
    fn draw(&self, jobs: usize, threads: c_int) -> impl Iterator<Item = usize> {
        let draw = move || {
            let ticket = self.taken.fetch_add(1, Relaxed);
            // Each thread draws one blank. ggml's barrier puts this reset before the next operation.
            if ticket + 1 == jobs + threads as usize {
                self.taken.store(0, Relaxed);
            }
            (ticket < jobs).then_some(ticket)
        };
        std::iter::from_fn(draw).fuse()
    }
}
