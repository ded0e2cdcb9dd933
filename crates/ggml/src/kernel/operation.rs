//! What a custom operation is given: its node, and its share of the work.

use std::{
    ffi::{c_int, c_void},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use llama_cpp_sys_2 as sys;

/// Every thread calls it with the node, its own index, the thread count and the [`Jobs`].
pub type Operation = unsafe extern "C" fn(*mut sys::ggml_tensor, c_int, c_int, *mut c_void);

/// Hands out the parts of one operation, so that a thread that loses its core holds up no more
/// than the part in its hands.
#[derive(Default)]
pub struct Jobs {
    taken: AtomicUsize,
    finished: AtomicUsize,
}

impl Jobs {
    /// How many operations have handed out all their parts.
    pub fn finished(&self) -> usize {
        self.finished.load(Relaxed)
    }

    /// This thread's jobs. Each of the `threads` threads must call this once and use it up.
    pub fn draw(&self, jobs: usize, threads: c_int) -> impl Iterator<Item = usize> {
        let draw = move || {
            let ticket = self.taken.fetch_add(1, Relaxed);
            // Each thread draws one blank. ggml's barrier puts this reset before the next operation.
            if ticket + 1 == jobs + threads as usize {
                self.taken.store(0, Relaxed);
                self.finished.fetch_add(1, Relaxed);
            }
            (ticket < jobs).then_some(ticket)
        };
        std::iter::from_fn(draw).fuse()
    }
}

/// One of a live node's operands.
pub fn source(node: &sys::ggml_tensor, index: usize) -> Option<&sys::ggml_tensor> {
    // SAFETY: a live node's sources are live or null.
    unsafe { node.src[index].as_ref() }
}

/// Whether a tensor is a plain matrix with no gaps.
pub fn is_dense_matrix(tensor: &sys::ggml_tensor) -> bool {
    // SAFETY: it only reads the tensor's shape.
    tensor.ne[2] == 1 && tensor.ne[3] == 1 && unsafe { sys::ggml_is_contiguous(tensor) }
}
