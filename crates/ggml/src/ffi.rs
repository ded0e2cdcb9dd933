//! C's strings and owned pointers.

use std::{
    ffi::{CStr, CString, c_char},
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr::{self, NonNull},
};

use llama_cpp_sys_2 as sys;

/// Something of ggml's or llama.cpp's, with the function that frees it.
pub struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `raw` is null, or is ours alone and `free` frees it.
    pub unsafe fn new(raw: *mut T, free: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self(raw, free))
    }

    pub fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { self.1(self.raw()) }
    }
}

/// Room for the descriptions of `capacity` tensors and a graph of them, but not for their data.
pub fn new_context(capacity: usize) -> Owned<sys::ggml_context> {
    // SAFETY: with no buffer given, ggml allocates its own.
    unsafe {
        let mem_size = capacity * sys::ggml_tensor_overhead()
            + sys::ggml_graph_overhead_custom(capacity, false);
        let params =
            sys::ggml_init_params { mem_size, mem_buffer: ptr::null_mut(), no_alloc: true };
        Owned::new(sys::ggml_init(params), sys::ggml_free).expect("out of memory")
    }
}

pub fn c_string(text: &str) -> CString {
    CString::new(text).expect("names and metadata hold no NUL")
}

pub fn c_path(path: &Path) -> Result<CString, String> {
    CString::new(path.as_os_str().as_bytes()).map_err(|problem| problem.to_string())
}

/// # Safety
/// `pointer` is a C string.
pub unsafe fn owned_string(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
