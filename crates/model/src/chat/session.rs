//! One question and its answer. The cache is made to fit them and freed afterwards, so that an
//! idle planner leaves that memory to the policy.

use std::{ffi::CStr, slice};

use llama_cpp_sys_2 as sys;

use super::{ChatError, ChatModel, Owned, kernel_callback, prompt::Prompt};

pub struct Session<'a> {
    context: Owned<sys::llama_context>,
    sampler: Owned<sys::llama_sampler>,
    model: &'a ChatModel,
}

impl<'a> Session<'a> {
    pub fn new(
        model: &'a ChatModel,
        needed: usize,
        grammar: Option<&CStr>,
    ) -> Result<Self, ChatError> {
        // SAFETY: the borrow keeps the model and its kernel live, and the result is checked.
        let context = unsafe {
            let limit = sys::llama_model_n_ctx_train(model.model.raw()) as usize;
            if needed > limit {
                return Err(ChatError::TooLong { needed, limit });
            }
            let mut params = sys::llama_context_default_params();
            params.n_ctx = needed as u32;
            params.n_threads = model.device.threads as i32;
            params.n_threads_batch = params.n_threads;
            (params.cb_eval, params.cb_eval_user_data) = kernel_callback(&model.kernel);
            Owned::new(sys::llama_init_from_model(model.model.raw(), params), sys::llama_free)
        };
        let context = context.ok_or_else(|| ChatError::backend("allocating the model's cache"))?;
        Ok(Self { context, sampler: greedy_sampler(model, grammar)?, model })
    }

    pub fn read(&mut self, prompt: &Prompt) -> Result<(), ChatError> {
        let (encoder, context, mut position) = (self.model.encoder.raw(), self.context.raw(), 0);
        for (number, &chunk) in (1..).zip(&prompt.chunks) {
            let is_last = number == prompt.chunks.len();
            // SAFETY: all three are live, and the helper keeps to the context's batch size.
            let status = unsafe {
                let (batch, next) = (sys::llama_n_batch(context) as i32, &raw mut position);
                sys::mtmd_helper_eval_chunk_single(
                    encoder, context, chunk, position, 0, batch, is_last, next,
                )
            };
            if status != 0 {
                return Err(ChatError::backend("reading the question"));
            }
        }
        Ok(())
    }

    /// The bytes of the likeliest token that may come next, or `None` at the answer's end.
    pub fn write(&mut self) -> Result<Option<Vec<u8>>, ChatError> {
        let failed = || ChatError::backend("writing the answer");
        let mut piece = vec![0u8; 1024];
        // SAFETY: a row of logits has one for each token, so the id is in the vocabulary; the piece
        // is written within its length; and the batch does not outlive the token.
        unsafe {
            let vocabulary = sys::llama_model_get_vocab(self.model.model.raw());
            let row = sys::llama_get_logits_ith(self.context.raw(), -1);
            if row.is_null() {
                return Err(failed());
            }
            let logits = slice::from_raw_parts(row, sys::llama_vocab_n_tokens(vocabulary) as usize);
            // Some models rule tokens out with minus infinity.
            if logits.iter().any(|logit| logit.is_nan()) {
                let reason = "it computed a NaN, so its files are damaged".into();
                return Err(ChatError::Backend { step: "writing the answer", reason });
            }
            let mut token = sys::llama_sampler_sample(self.sampler.raw(), self.context.raw(), -1);
            if sys::llama_vocab_is_eog(vocabulary, token) {
                return Ok(None);
            }
            let (buffer, room) = (piece.as_mut_ptr().cast(), piece.len() as i32);
            let length = sys::llama_token_to_piece(vocabulary, token, buffer, room, 0, false);
            piece.truncate(usize::try_from(length).map_err(|_| failed())?);
            match sys::llama_decode(self.context.raw(), sys::llama_batch_get_one(&mut token, 1)) {
                0 => Ok(Some(piece)),
                _ => Err(failed()),
            }
        }
    }
}

fn greedy_sampler(
    model: &ChatModel,
    grammar: Option<&CStr>,
) -> Result<Owned<sys::llama_sampler>, ChatError> {
    // SAFETY: the chain owns what is added to it, a grammar's text is copied, and the session that
    // keeps the chain borrows the model whose vocabulary it reads.
    unsafe {
        let chain = sys::llama_sampler_chain_init(sys::llama_sampler_chain_default_params());
        let chain = Owned::new(chain, sys::llama_sampler_free).expect("out of memory");
        if let Some(grammar) = grammar {
            let vocabulary = sys::llama_model_get_vocab(model.model.raw());
            let rules =
                sys::llama_sampler_init_grammar(vocabulary, grammar.as_ptr(), c"root".as_ptr());
            if rules.is_null() {
                return Err(ChatError::backend("reading the answer's grammar"));
            }
            sys::llama_sampler_chain_add(chain.raw(), rules);
        }
        sys::llama_sampler_chain_add(chain.raw(), sys::llama_sampler_init_greedy());
        Ok(chain)
    }
}
