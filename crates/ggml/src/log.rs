//! Keeps ggml's and llama.cpp's chatter off the terminal, and their errors for our messages.

use std::{
    ffi::{c_char, c_void},
    ptr,
    sync::{Mutex, Once, PoisonError},
};

use llama_cpp_sys_2 as sys;

use crate::ffi::owned_string;

static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Redirects the log. Call it before anything else in either library.
pub fn capture() {
    static ONCE: Once = Once::new();
    // SAFETY: both callbacks live for ever, and ignore their user data. This sets ggml's logger too.
    ONCE.call_once(|| unsafe {
        sys::llama_log_set(Some(record), ptr::null_mut());
        sys::ggml_set_abort_callback(Some(say_last_words));
    });
}

/// Redirects the log of llama.cpp's image encoder too, which keeps its own.
pub fn capture_from_encoder() {
    // SAFETY: as in `capture`.
    unsafe { sys::mtmd_helper_log_set(Some(record), ptr::null_mut()) }
}

/// The first error logged since the last call; later ones only repeat it.
pub fn take_errors() -> String {
    let errors = std::mem::take(&mut *ERRORS.lock().unwrap_or_else(PoisonError::into_inner));
    errors.into_iter().next().unwrap_or_else(|| "no reason given".into())
}

unsafe extern "C" fn record(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    if level == sys::GGML_LOG_LEVEL_ERROR {
        // SAFETY: ggml passes a C string.
        let line = unsafe { owned_string(text) };
        let without_function = line.split_once(": ").map_or(line.as_str(), |(_, rest)| rest);
        ERRORS.lock().unwrap_or_else(PoisonError::into_inner).push(without_function.trim().into());
    }
}

/// A CUDA failure logs its reason, and then aborts with none. The parent reads one line.
unsafe extern "C" fn say_last_words(message: *const c_char) {
    // SAFETY: ggml passes a C string.
    let message = unsafe { owned_string(message) };
    let errors = ERRORS.lock().unwrap_or_else(PoisonError::into_inner);
    let parts: Vec<_> =
        [&message].into_iter().chain(errors.iter()).map(|part| part.trim()).collect();
    eprintln!("{}", parts.join("; "));
}
