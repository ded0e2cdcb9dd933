//! A language model with its image encoder, and its chat template.

use std::{
    ffi::{CStr, CString},
    path::Path,
};

use llama_cpp_sys_2 as sys;

use crate::{
    Llama,
    ffi::{Owned, c_path},
    log,
};

/// The loaded pair. The encoder borrows the language model, so it is dropped first.
pub struct Multimodal {
    pub(super) encoder: Owned<sys::mtmd_context>,
    pub(super) llama: Llama,
}

impl Multimodal {
    /// Loads `llama`'s encoder, or gives llama.cpp's reason.
    pub fn load(llama: Llama, mmproj: &Path, fewest_tiles: bool) -> Result<Self, String> {
        let path = c_path(mmproj)?;
        log::capture_from_encoder();
        // SAFETY: the path is a C string, the result is checked, and `Self` keeps what it borrows.
        let encoder = unsafe {
            let mut params = sys::mtmd_context_params_default();
            params.use_gpu = llama.device.is_gpu();
            params.print_timings = false;
            params.warmup = false;
            params.n_threads = llama.device.threads as i32;
            if fewest_tiles {
                params.image_max_tokens = 1;
            }
            (params.cb_eval, params.cb_eval_user_data) = llama.device.kernel_callback();
            let encoder = sys::mtmd_init_from_file(path.as_ptr(), llama.model.raw(), params);
            Owned::new(encoder, sys::mtmd_free).filter(|own| sys::mtmd_support_vision(own.raw()))
        };
        Ok(Self { encoder: encoder.ok_or_else(log::take_errors)?, llama })
    }
}

/// What a chat template writes before and after one message from the user.
pub fn template_parts(template: &str) -> Option<(String, String)> {
    const MESSAGE: &CStr = c"\x01";
    let template = CString::new(template).ok()?;
    let message = sys::llama_chat_message { role: c"user".as_ptr(), content: MESSAGE.as_ptr() };
    let mut text = vec![0u8; 4096];
    // SAFETY: the strings outlive the call, which writes no more than the buffer's length.
    let length = unsafe {
        let buffer = text.as_mut_ptr().cast();
        let room = text.len() as i32;
        sys::llama_chat_apply_template(template.as_ptr(), &message, 1, true, buffer, room)
    };
    let text = str::from_utf8(text.get(..usize::try_from(length).ok()?)?).ok()?;
    let (before, after) = text.split_once(MESSAGE.to_str().ok()?)?;
    Some((before.into(), after.into()))
}
