//! Small safe wrappers over ggml's C interface.

pub mod device;
pub mod gguf;
pub mod graph;
pub mod log;
pub mod storage;

use std::ffi::{CStr, CString, c_char};

fn c_string(text: &str) -> CString {
    CString::new(text).expect("names and metadata hold no NUL")
}

/// # Safety
/// `pointer` is a C string.
unsafe fn owned_string(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
