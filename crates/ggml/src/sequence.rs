//! One sequence in a language model's cache, which can be extended and rolled back.

use std::{ops::Range, slice};

use llama_cpp_sys_2 as sys;

use crate::{Device, Error, Llama, ffi::Owned};

/// The settings that llama.cpp runs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Its own defaults and kernels.
    Stock,
    /// Our kernels, and flash attention.
    Fast,
    /// Our kernels, and an F32 cache: flash attention rounds keys and values to F16.
    Exact,
}

/// A model and its cache. Fields drop in order, and each may use those after it.
pub struct Sequence {
    batch: Owned<sys::llama_batch_ext>,
    context: Owned<sys::llama_context>,
    llama: Llama,
    /// Positions in the cache or waiting in the batch.
    length: usize,
    queued: usize,
    /// The batch indices that the last pass gave logits for.
    outputs: Range<usize>,
}

impl Sequence {
    /// Allocates a cache of `capacity` positions.
    pub fn new(llama: Llama, capacity: usize, profile: Profile) -> Result<Self, Error> {
        let mut params = llama.context_params(capacity);
        match profile {
            Profile::Stock => params.cb_eval = None,
            // llama.cpp's own probe decides, or heads that the GPU lacks would go to the CPU.
            Profile::Fast if Device::IS_GPU => {}
            Profile::Fast => params.flash_attn_type = sys::LLAMA_FLASH_ATTN_TYPE_ENABLED,
            Profile::Exact => {
                params.flash_attn_type = sys::LLAMA_FLASH_ATTN_TYPE_DISABLED;
                params.type_k = sys::GGML_TYPE_F32;
                params.type_v = sys::GGML_TYPE_F32;
            }
        }
        // SAFETY: each result is checked, and `Self` keeps what the context and the batch borrow.
        unsafe {
            let context = sys::llama_init_from_model(llama.model.raw(), params);
            let context = Owned::new(context, sys::llama_free)
                .ok_or_else(|| Error::logged("allocating the language model's cache"))?;
            let batch = sys::llama_batch_ext_init(context.raw());
            let batch = Owned::new(batch, sys::llama_batch_ext_free).expect("out of memory");
            Ok(Self { batch, context, llama, length: 0, queued: 0, outputs: 0..0 })
        }
    }

    /// Positions so far.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Starts again with a token and rows of embeddings. They run with the next pass.
    pub fn start(&mut self, token: u32, rows: &[f32]) -> Result<(), Error> {
        self.clear_batch();
        self.truncate(0);
        self.queue_token(token, false)?;
        for row in rows.chunks_exact(self.llama.width()) {
            let row = sys::llama_embd { data: row.as_ptr(), n_rows: 1, n_embd: row.len() };
            // SAFETY: the batch is live and copies the row.
            let index = unsafe { sys::llama_batch_ext_add_embd(self.batch.raw(), 0, row) };
            self.place(index, false)?;
        }
        Ok(())
    }

    /// Runs one pass over what is waiting and `tokens`, with logits for the last `outputs` of them.
    pub fn pass(&mut self, tokens: &[u32], outputs: usize, keep_hidden: bool) -> Result<(), Error> {
        for (index, &token) in tokens.iter().enumerate() {
            // Hidden states come for all tokens or for none.
            self.queue_token(token, keep_hidden || index + outputs >= tokens.len())?;
        }
        self.outputs = self.queued - outputs..self.queued;
        let context = self.context.raw();
        // SAFETY: the context and batch are live, and the batch fits, or `place` would have failed.
        let status = unsafe {
            sys::llama_set_embeddings(context, keep_hidden);
            let status =
                sys::llama_process(context, sys::LLAMA_PROCESS_TYPE_DECODE, self.batch.raw());
            sys::llama_synchronize(context);
            status
        };
        self.clear_batch();
        if status != 0 {
            self.outputs = 0..0;
            return Err(Error::logged("running the language model"));
        }
        Ok(())
    }

    /// Forgets every position from `length` on.
    pub fn truncate(&mut self, length: usize) {
        // SAFETY: the context is live.
        unsafe {
            let cache = sys::llama_get_memory(self.context.raw());
            sys::llama_memory_seq_rm(cache, 0, length as i32, -1);
        }
        self.length = self.length.min(length);
    }

    /// The logits of one of the last pass's outputs.
    pub fn logits(&self, output: usize) -> &[f32] {
        // SAFETY: the row is checked, has a logit for each token, and lasts until the next pass.
        unsafe {
            let row = sys::llama_get_logits_ith(self.context.raw(), self.batch_index(output));
            assert!(!row.is_null(), "the last pass gave logits");
            slice::from_raw_parts(row, self.llama.vocabulary_size())
        }
    }

    /// The last layer's state at one of the outputs of a pass with `keep_hidden`.
    pub fn hidden_state(&self, output: usize) -> &[f32] {
        // SAFETY: as in `logits`, for a row of the model's width.
        unsafe {
            let row = sys::llama_get_embeddings_ith(self.context.raw(), self.batch_index(output));
            assert!(!row.is_null(), "the last pass kept hidden states");
            slice::from_raw_parts(row, self.llama.width())
        }
    }

    fn batch_index(&self, output: usize) -> i32 {
        self.outputs.clone().nth(output).expect("the last pass had this output") as i32
    }

    fn queue_token(&mut self, token: u32, output: bool) -> Result<(), Error> {
        // SAFETY: the batch is live, and refuses an id outside the vocabulary.
        let index = unsafe { sys::llama_batch_ext_add_token(self.batch.raw(), 0, token as i32) };
        self.place(index, output)
    }

    fn place(&mut self, index: i32, output: bool) -> Result<(), Error> {
        if index < 0 {
            let reason = format!("position {} was refused with code {index}", self.length);
            return Err(Error::Failed { step: "building a batch", reason });
        }
        // SAFETY: the batch has just given this index.
        unsafe {
            sys::llama_batch_ext_set_pos(self.batch.raw(), index, &(self.length as i32));
            sys::llama_batch_ext_set_output_logits(self.batch.raw(), index, output);
        }
        self.length += 1;
        self.queued += 1;
        Ok(())
    }

    fn clear_batch(&mut self) {
        // SAFETY: the batch is live.
        unsafe { sys::llama_batch_ext_clear(self.batch.raw()) };
        self.queued = 0;
    }
}
