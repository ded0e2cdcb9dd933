//! The language model, on llama.cpp: one sequence that can be extended and rolled back.

use std::{
    ffi::{c_char, c_int, c_long, c_void},
    ops::Range,
    ptr, slice,
};

use llama_cpp_sys_2 as sys;

use crate::{
    BOS, Device, Heartbeat, Level, ModelError, ModelFile, Token, file::ACTION_ROWS, ggml::log,
    kernel::Kernel, memory,
};

/// Positions that the cache holds: an image, a prompt and an answer. Each takes 0.5 MB at 7B.
pub const CONTEXT_LENGTH: usize = 1024;

/// Room to leave for the cache, working memory and the rest of the system when copying weights.
const HEADROOM: u64 = 2 << 30;

/// Whose settings llama.cpp runs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    /// The fastest that we know for this machine.
    Tendon,
    /// llama.cpp's defaults and kernels, as the baseline of benchmarks.
    Stock,
}

/// A loaded language model and its cache.
pub struct LanguageModel {
    model: *mut sys::llama_model,
    context: *mut sys::llama_context,
    batch: *mut sys::llama_batch_ext,
    width: usize,
    vocabulary: usize,
    /// Positions in the cache or waiting in the batch.
    length: usize,
    queued: usize,
    /// The batch indices that the last pass gave logits for.
    outputs: Range<usize>,
    action_tokens: Range<usize>,
    /// Empty unless the output layer is quantized and the tuning is ours.
    action_rows: Vec<f32>,
    kernel: Box<Kernel>,
    _device: Device,
}

unsafe extern "C" {
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void;
    fn fseek(stream: *mut c_void, offset: c_long, whence: c_int) -> c_int;
    fn fclose(stream: *mut c_void) -> c_int;
}

impl LanguageModel {
    /// Loads the weights, all on the GPU if there is one.
    pub fn load(file: &ModelFile, device: &Device, tuning: Tuning) -> Result<Self, ModelError> {
        let actions = file.vocabulary.action_tokens();
        let precise = file.find(ACTION_ROWS).filter(|_| tuning == Tuning::Tendon);
        let mapped = file.map()?;
        let action_rows = precise.map_or(Vec::new(), |entry| {
            let bytes = &mapped[entry.offset as usize..][..entry.bytes as usize];
            bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
        });
        let mut loaded = Self {
            model: load_weights(file, device, tuning)?,
            context: ptr::null_mut(),
            batch: ptr::null_mut(),
            width: file.card.language.width,
            vocabulary: file.card.language.vocabulary,
            length: 0,
            queued: 0,
            outputs: 0..0,
            action_tokens: actions.start as usize..actions.end as usize,
            action_rows,
            kernel: Box::new(Kernel::new()),
            _device: device.clone(),
        };
        // SAFETY: the model is live, and `Self` keeps the heartbeat and kernel that are lent here.
        unsafe {
            let rows = sys::llama_vocab_n_tokens(sys::llama_model_get_vocab(loaded.model));
            let sizes = (sys::llama_model_n_embd(loaded.model) as usize, rows as usize);
            if sizes != (loaded.width, loaded.vocabulary) || loaded.action_tokens.end > sizes.1 {
                return Err(file.damaged("its card and its language model disagree".into()));
            }
            let params = loaded.context_params(file.card.quant, device, tuning);
            loaded.context = sys::llama_init_from_model(loaded.model, params);
            if loaded.context.is_null() {
                return Err(ModelError::backend("allocating the language model's cache"));
            }
            loaded.batch = sys::llama_batch_ext_init(loaded.context);
        }
        Ok(loaded)
    }

    fn context_params(
        &self,
        level: Level,
        device: &Device,
        tuning: Tuning,
    ) -> sys::llama_context_params {
        // SAFETY: no precondition.
        let mut params = unsafe { sys::llama_context_default_params() };
        params.n_ctx = CONTEXT_LENGTH as u32;
        (params.n_threads, params.n_threads_batch) = (device.threads as i32, device.threads as i32);
        params.abort_callback = Some(Heartbeat::beat);
        params.abort_callback_data = device.heartbeat_data();
        if tuning == Tuning::Stock {
            return params;
        }
        // On a GPU llama.cpp's own probe decides, or heads that it lacks would go to the CPU.
        if !Device::IS_GPU {
            params.flash_attn_type = sys::LLAMA_FLASH_ATTN_TYPE_ENABLED;
        }
        if level == Level::F32 {
            // F32 is the reference level, and flash attention rounds keys and values to F16.
            params.flash_attn_type = sys::LLAMA_FLASH_ATTN_TYPE_DISABLED;
            (params.type_k, params.type_v) = (sys::GGML_TYPE_F32, sys::GGML_TYPE_F32);
        }
        if Device::has_kernel() {
            params.cb_eval = Some(Kernel::adopt_before_running);
            params.cb_eval_user_data = ptr::from_ref(&*self.kernel).cast_mut().cast();
        }
        params
    }

    /// Positions in the sequence so far.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Starts a new sequence with BOS and an image's rows. They run with the next pass.
    pub fn start(&mut self, image_rows: &[f32]) -> Result<(), ModelError> {
        self.clear_batch();
        self.truncate(0);
        self.queue_token(BOS, false)?;
        for row in image_rows.chunks_exact(self.width) {
            let row = sys::llama_embd { data: row.as_ptr(), n_rows: 1, n_embd: row.len() };
            // SAFETY: the batch is live and copies the row.
            let index = unsafe { sys::llama_batch_ext_add_embd(self.batch, 0, row) };
            self.place(index, false)?;
        }
        Ok(())
    }

    /// Runs one pass over what is waiting and `tokens`, with logits for the last `outputs` of them.
    pub fn pass(&mut self, tokens: &[Token], outputs: usize) -> Result<(), ModelError> {
        // The precise action rows need the last hidden state, which comes for all or for none.
        let hidden_states = outputs > 0 && !self.action_rows.is_empty();
        for (index, &token) in tokens.iter().enumerate() {
            self.queue_token(token, hidden_states || index + outputs >= tokens.len())?;
        }
        self.outputs = self.queued - outputs..self.queued;
        // SAFETY: the context and batch are live, and the batch fits, or `place` would have failed.
        let status = unsafe {
            sys::llama_set_embeddings(self.context, hidden_states);
            let status =
                sys::llama_process(self.context, sys::LLAMA_PROCESS_TYPE_DECODE, self.batch);
            sys::llama_synchronize(self.context);
            status
        };
        self.clear_batch();
        if status != 0 {
            self.outputs = 0..0;
            return Err(ModelError::backend("running the language model"));
        }
        Ok(())
    }

    /// Forgets every position from `length` on.
    pub fn truncate(&mut self, length: usize) {
        // SAFETY: the context is live.
        unsafe {
            sys::llama_memory_seq_rm(sys::llama_get_memory(self.context), 0, length as i32, -1);
        }
        self.length = self.length.min(length);
    }

    /// The logits of one of the last pass's outputs.
    pub fn logits(&self, output: usize) -> &[f32] {
        // SAFETY: the index has logits, a row of the checked length that lasts until the next pass.
        unsafe {
            let row = sys::llama_get_logits_ith(self.context, self.batch_index(output));
            slice::from_raw_parts(row, self.vocabulary)
        }
    }

    /// The likeliest token at one of the last pass's outputs.
    pub fn best_token(&self, output: usize) -> Result<Token, ModelError> {
        let best = argmax(self.logits(output))?;
        match self.action_tokens.contains(&best) {
            true => self.best_action_token(output),
            false => Ok(best as Token),
        }
    }

    /// The likeliest action token. Neighbouring bins have close logits, so the choice among them
    /// is made with unquantized rows.
    pub fn best_action_token(&self, output: usize) -> Result<Token, ModelError> {
        let bin = if self.action_rows.is_empty() {
            argmax(&self.logits(output)[self.action_tokens.clone()])?
        } else {
            // SAFETY: as in `logits`; a pass with outputs kept hidden states too.
            let hidden = unsafe {
                let row = sys::llama_get_embeddings_ith(self.context, self.batch_index(output));
                slice::from_raw_parts(row, self.width)
            };
            let rows = self.action_rows.chunks_exact(self.width);
            argmax(&rows.map(|row| dot(row, hidden)).collect::<Vec<_>>())?
        };
        Ok((self.action_tokens.start + bin) as Token)
    }

    fn batch_index(&self, output: usize) -> i32 {
        self.outputs.clone().nth(output).expect("the last pass had this output") as i32
    }

    fn queue_token(&mut self, token: Token, output: bool) -> Result<(), ModelError> {
        // SAFETY: the batch is live, and refuses an id outside the vocabulary.
        let index = unsafe { sys::llama_batch_ext_add_token(self.batch, 0, token as i32) };
        self.place(index, output)
    }

    fn place(&mut self, index: i32, output: bool) -> Result<(), ModelError> {
        if index < 0 {
            let reason = format!("position {} was refused with code {index}", self.length);
            return Err(ModelError::Backend { step: "building a batch", reason });
        }
        // SAFETY: the batch has just given this index.
        unsafe {
            sys::llama_batch_ext_set_pos(self.batch, index, &(self.length as i32));
            sys::llama_batch_ext_set_output_logits(self.batch, index, output);
        }
        self.length += 1;
        self.queued += 1;
        Ok(())
    }

    fn clear_batch(&mut self) {
        // SAFETY: the batch is live.
        unsafe { sys::llama_batch_ext_clear(self.batch) };
        self.queued = 0;
    }
}

impl Drop for LanguageModel {
    fn drop(&mut self) {
        // SAFETY: we own all three, and each call accepts null.
        unsafe {
            sys::llama_batch_ext_free(self.batch);
            sys::llama_free(self.context);
            sys::llama_model_free(self.model);
        }
    }
}

fn load_weights(
    file: &ModelFile,
    device: &Device,
    tuning: Tuning,
) -> Result<*mut sys::llama_model, ModelError> {
    unsafe extern "C" fn progress(_: f32, heartbeat: *mut c_void) -> bool {
        // SAFETY: the device lends its heartbeat for the whole load.
        !unsafe { Heartbeat::beat(heartbeat) }
    }

    let offset = file.llama_offset()? as c_long;
    let path = file.c_path();
    let mut devices = [device.raw.as_ptr(), ptr::null_mut()];
    // SAFETY: the stream is checked, and closed after llama.cpp has mapped or copied all it needs.
    let model = unsafe {
        let mut params = sys::llama_model_default_params();
        params.progress_callback = Some(progress);
        params.progress_callback_user_data = device.heartbeat_data();
        params.use_extra_bufts = tuning == Tuning::Stock || repacking_pays(file);
        if Device::IS_GPU {
            params.devices = devices.as_mut_ptr();
        }
        let stream = fopen(path.as_ptr(), c"rbe".as_ptr());
        if stream.is_null() {
            return Err(file.unreadable(std::io::Error::last_os_error()));
        }
        fseek(stream, offset, 0);
        let model = sys::llama_model_load_from_file_ptr(stream, params);
        fclose(stream);
        model
    };
    match model.is_null() {
        false => Ok(model),
        true => Err(ModelError::Backend {
            step: "loading the language model",
            reason: format!("{}: {}", file.name(), log::take_errors()),
        }),
    }
}

/// llama.cpp can copy weights into an interleaved layout. Our kernel has no need of it, and on
/// x86 ggml's tiled product beats it for the K levels.
fn repacking_pays(file: &ModelFile) -> bool {
    let faster = file.card.quant == Level::Q4_0 || cfg!(target_arch = "aarch64");
    let fits = memory::available().is_some_and(|free| free >= 2 * file.size() + HEADROOM);
    faster && fits && !Device::has_kernel()
}

/// The first of the largest values, as PyTorch picks.
fn argmax(values: &[f32]) -> Result<usize, ModelError> {
    // Integers in the floats' order, because the compiler finds their maximum with vectors.
    let rank = |value: &f32| {
        let bits = value.to_bits() as i32;
        bits ^ ((bits >> 31) & i32::MAX)
    };
    let finite = values.iter().fold(true, |finite, value| finite & value.is_finite());
    let largest = values.iter().map(rank).max();
    let first = values.iter().position(|value| Some(rank(value)) == largest);
    first.filter(|_| finite).ok_or(ModelError::NotFinite)
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    // Independent sums let the compiler use vectors.
    let mut sums = [0.0; 16];
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<16>(), right.as_chunks::<16>());
    for (left, right) in left.iter().zip(right) {
        for (sum, (a, b)) in sums.iter_mut().zip(left.iter().zip(right)) {
            *sum += a * b;
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}
