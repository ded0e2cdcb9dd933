//! One question and its answer. The cache is made to fit them and freed afterwards, so that an
//! idle planner leaves that memory to the policy.

use std::{ffi::CStr, slice};

use llama_cpp_sys_2 as sys;

use super::Prompt;
use crate::{Error, Llama, ffi::Owned};

/// A model that has read a question, and is answering greedily.
pub struct Session<'a> {
    context: Owned<sys::llama_context>,
    sampler: Owned<sys::llama_sampler>,
    llama: &'a Llama,
}

impl<'a> Session<'a> {
    /// Reads `prompt` into a cache of `length` positions. The answer keeps to `grammar`, if given.
    pub fn new(prompt: &Prompt<'a>, length: usize, grammar: Option<&CStr>) -> Result<Self, Error> {
        let llama = &prompt.model.llama;
        let params = llama.context_params(length);
        // SAFETY: the borrow keeps the model and its device live, and the result is checked.
        let context = unsafe {
            Owned::new(sys::llama_init_from_model(llama.model.raw(), params), sys::llama_free)
        };
        let context = context.ok_or_else(|| Error::logged("allocating the model's cache"))?;
        let sampler = greedy_sampler(llama, grammar)?;
        let encoder = prompt.model.encoder.raw();
        let mut position = 0;
        for (number, &chunk) in (1..).zip(&prompt.chunks) {
            let is_last = number == prompt.chunks.len();
            // SAFETY: all three are live, and the helper keeps to the context's batch size.
            let status = unsafe {
                let context = context.raw();
                let batch = sys::llama_n_batch(context) as i32;
                let next = &raw mut position;
                sys::mtmd_helper_eval_chunk_single(
                    encoder, context, chunk, position, 0, batch, is_last, next,
                )
            };
            if status != 0 {
                return Err(Error::logged("reading the question"));
            }
        }
        Ok(Self { context, sampler, llama })
    }

    /// The bytes of the likeliest token that may come next, or `None` at the answer's end.
    pub fn next_piece(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let failed = || Error::logged("writing the answer");
        let mut piece = vec![0u8; 1024];
        // SAFETY: a row of logits has one for each token, so the id is in the vocabulary; the piece
        // is written within its length; and the batch does not outlive the token.
        unsafe {
            let vocabulary = self.llama.vocabulary();
            let row = sys::llama_get_logits_ith(self.context.raw(), -1);
            if row.is_null() {
                return Err(failed());
            }
            let logits = slice::from_raw_parts(row, self.llama.vocabulary_size());
            // Some models rule tokens out with minus infinity.
            if logits.iter().any(|logit| logit.is_nan()) {
                let reason = "it computed a NaN, so its files are damaged".into();
                return Err(Error::Failed { step: "writing the answer", reason });
            }
            let mut token = sys::llama_sampler_sample(self.sampler.raw(), self.context.raw(), -1);
            if sys::llama_vocab_is_eog(vocabulary, token) {
                return Ok(None);
            }
            let buffer = piece.as_mut_ptr().cast();
            let room = piece.len() as i32;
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
    llama: &Llama,
    grammar: Option<&CStr>,
) -> Result<Owned<sys::llama_sampler>, Error> {
    // SAFETY: the chain owns what is added to it, a grammar's text is copied, and the session that
    // keeps the chain borrows the model whose vocabulary it reads.
    unsafe {
        let chain = sys::llama_sampler_chain_init(sys::llama_sampler_chain_default_params());
        let chain = Owned::new(chain, sys::llama_sampler_free).expect("out of memory");
        if let Some(grammar) = grammar {
            let vocabulary = llama.vocabulary();
            let rules =
                sys::llama_sampler_init_grammar(vocabulary, grammar.as_ptr(), c"root".as_ptr());
            if rules.is_null() {
                return Err(Error::logged("reading the answer's grammar"));
            }
            sys::llama_sampler_chain_add(chain.raw(), rules);
        }
        sys::llama_sampler_chain_add(chain.raw(), sys::llama_sampler_init_greedy());
        Ok(chain)
    }
}
