//! A language model's weights, as llama.cpp holds them.

use std::{
    ffi::{c_char, c_int, c_void},
    fs::File,
    os::fd::IntoRawFd,
    path::Path,
    ptr,
};

use llama_cpp_sys_2 as sys;

use crate::{
    Device, Heartbeat,
    ffi::{Owned, c_path},
    log,
};

unsafe extern "C" {
    fn fdopen(descriptor: c_int, mode: *const c_char) -> *mut c_void;
    fn fclose(stream: *mut c_void) -> c_int;
}

/// Loaded weights, all on the GPU if there is one. A failure to load gives llama.cpp's reason.
pub struct Llama {
    pub(crate) model: Owned<sys::llama_model>,
    pub(crate) device: Device,
}

impl Llama {
    /// Loads an ordinary GGUF file.
    pub fn load(path: &Path, device: &Device) -> Result<Self, String> {
        let path = c_path(path)?;
        // SAFETY: the path is a C string, and the model is ours.
        unsafe {
            let load = |params| sys::llama_model_load_from_file(path.as_ptr(), params);
            Self::load_with(device, !device.has_kernels(), load)
        }
    }

    /// Loads the GGUF that starts at `file`'s position. With `repack`, llama.cpp may copy weights
    /// into an interleaved layout.
    pub fn load_embedded(file: File, device: &Device, repack: bool) -> Result<Self, String> {
        // SAFETY: the stream is checked, and closed once llama.cpp has mapped or copied it.
        unsafe {
            let stream = fdopen(file.into_raw_fd(), c"rb".as_ptr());
            assert!(!stream.is_null(), "out of memory");
            let load = |params| sys::llama_model_load_from_file_ptr(stream, params);
            let llama = Self::load_with(device, repack, load);
            fclose(stream);
            llama
        }
    }

    /// # Safety
    /// `load` returns null, or a model that is ours alone.
    unsafe fn load_with(
        device: &Device,
        repack: bool,
        load: impl FnOnce(sys::llama_model_params) -> *mut sys::llama_model,
    ) -> Result<Self, String> {
        // The list ends with null. Given none, llama.cpp would take every GPU that it finds.
        let gpu = if device.is_gpu() { device.raw.as_ptr() } else { ptr::null_mut() };
        let mut gpus = [gpu, ptr::null_mut()];
        // SAFETY: no precondition.
        let mut params = unsafe { sys::llama_model_default_params() };
        params.progress_callback = Some(progress);
        params.progress_callback_user_data = device.heartbeat_data();
        params.devices = gpus.as_mut_ptr();
        params.use_extra_bufts = repack;
        // SAFETY: the caller's promise.
        let model = unsafe { Owned::new(load(params), sys::llama_model_free) };
        Ok(Self { model: model.ok_or_else(log::take_errors)?, device: device.clone() })
    }

    /// Numbers in a row of its input, and in a hidden state.
    pub fn width(&self) -> usize {
        // SAFETY: the model is live.
        unsafe { sys::llama_model_n_embd(self.model.raw()) as usize }
    }

    /// Logits at each position.
    pub fn vocabulary_size(&self) -> usize {
        // SAFETY: the vocabulary lives as long as the model.
        unsafe { sys::llama_vocab_n_tokens(self.vocabulary()) as usize }
    }

    /// The most positions that it was trained on.
    pub fn context_limit(&self) -> usize {
        // SAFETY: the model is live.
        unsafe { sys::llama_model_n_ctx_train(self.model.raw()) as usize }
    }

    pub(crate) fn vocabulary(&self) -> *const sys::llama_vocab {
        // SAFETY: the model is live.
        unsafe { sys::llama_model_get_vocab(self.model.raw()) }
    }

    /// For a cache of `length` positions, with our kernel. It must not outlive `self`.
    pub(crate) fn context_params(&self, length: usize) -> sys::llama_context_params {
        // SAFETY: no precondition.
        let mut params = unsafe { sys::llama_context_default_params() };
        params.n_ctx = length as u32;
        params.n_threads = self.device.threads as i32;
        params.n_threads_batch = params.n_threads;
        params.abort_callback = Some(Heartbeat::beat);
        params.abort_callback_data = self.device.heartbeat_data();
        (params.cb_eval, params.cb_eval_user_data) = self.device.kernel_callback();
        params
    }
}

unsafe extern "C" fn progress(_: f32, heartbeat: *mut c_void) -> bool {
    // SAFETY: the device lends its heartbeat for the whole load.
    !unsafe { Heartbeat::beat(heartbeat) }
}
