//! A general vision-language model from llama.cpp's usual pair of files: the model and its mmproj.

mod prompt;
mod session;

use std::{
    ffi::{CStr, CString},
    fs::File,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    ptr::{self, NonNull},
};

use image::RgbImage;
use llama_cpp_sys_2 as sys;
use serde::{Deserialize, Serialize};

use crate::{
    Device,
    ggml::{gguf::Header, log},
    identity::Identity,
    kernel::Kernel,
};
use prompt::Prompt;
use session::Session;

/// One piece of a question. Text is never read as one of the model's special tokens.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Part {
    Text(String),
    Image(RgbImage),
}

/// What a model said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// Without white space at either end.
    pub text: String,
    /// Whether it reached the limit on tokens before it had finished.
    pub is_cut_off: bool,
}

/// The language model's file, and its image encoder's.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct ChatFiles {
    pub model: PathBuf,
    pub mmproj: PathBuf,
}

/// A failure to load or question the model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ChatError {
    #[error("cannot load {path}: {problem}")]
    File { path: PathBuf, problem: String },
    #[error(
        "the question and its answer need {needed} tokens, and the model takes {limit}; \
         ask with fewer pictures or words"
    )]
    TooLong { needed: usize, limit: usize },
    #[error("the planner's file was changed on disk while it was in use; start the command again")]
    Changed,
    #[error("{step} failed ({reason}); if memory is short, try a smaller model")]
    Backend { step: &'static str, reason: String },
}

impl ChatError {
    fn file(path: &Path, problem: impl ToString) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }

    fn backend(step: &'static str) -> Self {
        Self::Backend { step, reason: log::take_errors() }
    }
}

/// Something of llama.cpp's, with the function that frees it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `raw` is null, or is ours alone and `free` frees it.
    unsafe fn new(raw: *mut T, free: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self(raw, free))
    }

    fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { self.1(self.raw()) }
    }
}

/// The loaded pair. Fields drop in order, and each may use those after it.
pub struct ChatModel {
    encoder: Owned<sys::mtmd_context>,
    model: Owned<sys::llama_model>,
    kernel: Box<Kernel>,
    device: Device,
    /// What its chat template puts before and after the user's words.
    template: (String, String),
    /// The side of a tile, for SmolVLM's family, which would cut each picture into up to 17.
    tile: Option<u32>,
    /// The language model's file, which is mapped, and what it held.
    file: File,
    identity: Identity,
}

impl ChatModel {
    /// Loads both files, on the GPU if there is one.
    pub fn load(files: &ChatFiles, device: &Device) -> Result<Self, ChatError> {
        let (model_path, mmproj_path) = (c_path(&files.model)?, c_path(&files.mmproj)?);
        let header = |path, c_path| {
            Header::read(c_path).map_err(|problem| {
                ChatError::file(path, format!("{problem}; check the path, or fetch it again"))
            })
        };
        let language = header(&files.model, &model_path)?;
        let template = match language.string("general.architecture").as_deref() {
            Some("tendon") => Err("it is a policy, which goes with --model"),
            Some("clip") => Err("it is an image encoder; give the model that goes with it"),
            _ => (language.string("tokenizer.chat_template").and_then(|text| surroundings(&text)))
                .ok_or("it has no chat template that llama.cpp knows without Jinja; serve it with `llama-server` and give its URL"),
        };
        let template = template.map_err(|problem| ChatError::file(&files.model, problem))?;
        let vision = header(&files.mmproj, &mmproj_path)?;
        let tiles = vision.string("clip.projector_type").is_some_and(|kind| kind == "idefics3");
        let tile = vision.u32("clip.vision.image_size").filter(|side| tiles && *side <= 4096);

        let unreadable = |cause| ChatError::file(&files.model, cause);
        let file = File::open(&files.model).map_err(unreadable)?;
        let identity = Identity::of(&file).map_err(unreadable)?;

        let unusable = |path, remedy| ChatError::file(path, log::take_errors() + remedy);
        let kernel = Box::new(Kernel::new());
        // SAFETY: both paths are C strings, each result is checked, and `Self` keeps the model and
        // the kernel for as long as the encoder that borrows them.
        unsafe {
            log::capture_from_encoder();
            let mut params = sys::llama_model_default_params();
            params.use_extra_bufts = !Device::has_kernel();
            let model = sys::llama_model_load_from_file(model_path.as_ptr(), params);
            let model = Owned::new(model, sys::llama_model_free)
                .ok_or_else(|| unusable(&files.model, "; fetch it again"))?;

            let mut params = sys::mtmd_context_params_default();
            (params.use_gpu, params.print_timings, params.warmup) = (Device::IS_GPU, false, false);
            params.n_threads = device.threads as i32;
            if tile.is_some() {
                params.image_max_tokens = 1;
            }
            (params.cb_eval, params.cb_eval_user_data) = kernel_callback(&kernel);
            let encoder = sys::mtmd_init_from_file(mmproj_path.as_ptr(), model.raw(), params);
            let encoder = Owned::new(encoder, sys::mtmd_free)
                .filter(|encoder| sys::mtmd_support_vision(encoder.raw()))
                .ok_or_else(|| unusable(&files.mmproj, "; check that it is this model's mmproj"))?;
            Ok(Self {
                encoder,
                model,
                kernel,
                device: device.clone(),
                template,
                tile,
                file,
                identity,
            })
        }
    }

    /// Decodes greedily, within `grammar` (llama.cpp's GBNF, from its rule `root`) if there is one.
    /// Nothing is kept from one question to the next.
    pub fn answer(
        &mut self,
        parts: &[Part],
        max_tokens: usize,
        grammar: Option<&CStr>,
    ) -> Result<Answer, ChatError> {
        let prompt = Prompt::new(self, parts)?;
        let mut session = Session::new(self, prompt.tokens().saturating_add(max_tokens), grammar)?;
        session.read(&prompt)?;
        let (mut bytes, mut is_cut_off) = (Vec::new(), true);
        for _ in 0..max_tokens {
            let Some(piece) = session.write()? else {
                is_cut_off = false;
                break;
            };
            bytes.extend(piece);
        }
        if !self.identity.holds_for(&self.file) {
            return Err(ChatError::Changed);
        }
        Ok(Answer { text: String::from_utf8_lossy(&bytes).trim().into(), is_cut_off })
    }
}

fn kernel_callback(
    kernel: &Kernel,
) -> (sys::ggml_backend_sched_eval_callback, *mut std::ffi::c_void) {
    match Device::has_kernel() {
        true => (Some(Kernel::adopt_before_running), ptr::from_ref(kernel).cast_mut().cast()),
        false => (None, ptr::null_mut()),
    }
}

fn c_path(path: &Path) -> Result<CString, ChatError> {
    CString::new(path.as_os_str().as_bytes()).map_err(|problem| ChatError::file(path, problem))
}

/// What a chat template writes before and after one message from the user.
fn surroundings(template: &str) -> Option<(String, String)> {
    const MESSAGE: &CStr = c"\x01";
    let template = CString::new(template).ok()?;
    let message = sys::llama_chat_message { role: c"user".as_ptr(), content: MESSAGE.as_ptr() };
    let mut text = vec![0u8; 4096];
    // SAFETY: the strings outlive the call, which writes no more than the buffer's length.
    let length = unsafe {
        let (buffer, room) = (text.as_mut_ptr().cast(), text.len() as i32);
        sys::llama_chat_apply_template(template.as_ptr(), &message, 1, true, buffer, room)
    };
    let text = str::from_utf8(text.get(..usize::try_from(length).ok()?)?).ok()?;
    let (before, after) = text.split_once(MESSAGE.to_str().ok()?)?;
    Some((before.into(), after.into()))
}
