//! One sequence in a language model's cache, which can be extended and rolled back.
//!
//! A tree of guesses is tried in one pass by giving each branch one of llama.cpp's sequence ids.
//! Everything before the tree carries all the ids, so that every branch sees it.

use std::{ops::Range, slice};

use llama_cpp_sys_2 as sys;

use crate::{Error, Llama, ffi::Owned};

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
    branches: usize,
    /// For each output of the last tree: a branch that it is on, and the length up to it.
    tree: Vec<(usize, usize)>,
}

impl Sequence {
    /// Allocates a cache of `capacity` positions, for trees of up to 64 `branches`.
    pub fn new(
        llama: Llama,
        capacity: usize,
        branches: usize,
        profile: Profile,
    ) -> Result<Self, Error> {
        assert!((1..=64).contains(&branches));
        let mut params = llama.context_params(capacity);
        params.n_seq_max = branches as u32;
        params.kv_unified = branches > 1;
        match profile {
            Profile::Stock => params.cb_eval = None,
            // llama.cpp's own probe decides, or heads that the GPU lacks would go to the CPU.
            Profile::Fast if llama.device.is_gpu() => {}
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
            Ok(Self {
                batch,
                context,
                llama,
                length: 0,
                queued: 0,
                outputs: 0..0,
                branches,
                tree: Vec::new(),
            })
        }
    }

    /// Whether its device has memory of its own.
    pub fn is_on_gpu(&self) -> bool {
        self.llama.device.is_gpu()
    }

    /// Positions so far.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Starts again with a token and rows of embeddings. They run with the next pass.
    pub fn start(&mut self, token: u32, rows: &[f32]) -> Result<(), Error> {
        self.clear_batch();
        self.truncate(0);
        self.append(token, false)?;
        self.append_rows(rows, false)
    }

    /// Runs one pass over what is waiting, `tokens` and `rows` of embeddings, and keeps the hidden
    /// states. Each row is an output.
    pub fn pass_rows(&mut self, tokens: &[u32], rows: &[f32]) -> Result<(), Error> {
        tokens.iter().try_for_each(|&token| self.append(token, true))?;
        self.append_rows(rows, true)?;
        self.run(rows.len() / self.llama.width(), true)
    }

    fn append_rows(&mut self, rows: &[f32], output: bool) -> Result<(), Error> {
        for row in rows.chunks_exact(self.llama.width()) {
            let row = sys::llama_embd { data: row.as_ptr(), n_rows: 1, n_embd: row.len() };
            // SAFETY: the batch is live and copies the row.
            let index = unsafe { sys::llama_batch_ext_add_embd(self.batch.raw(), 0, row) };
            self.place(index, self.length, self.all_branches(), output)?;
            self.length += 1;
        }
        Ok(())
    }

    /// Runs one pass over what is waiting, `tokens` and a tree of `guesses`. Output 0 follows the
    /// last token, and output 1 the first guess. Each guess is a token and the earlier output that it
    /// follows. None stays unless [`Self::keep`] says so, which must be called if there are any.
    pub fn pass(
        &mut self,
        tokens: &[u32],
        guesses: &[(u32, usize)],
        keep_hidden: bool,
    ) -> Result<(), Error> {
        for (index, &token) in tokens.iter().enumerate() {
            // Hidden states come for all tokens or for none.
            self.append(token, keep_hidden || index + 1 == tokens.len())?;
        }
        let members = self.grow_tree(guesses);
        for (index, &(token, _)) in guesses.iter().enumerate() {
            self.queue(token, self.tree[index + 1].1 - 1, members[index + 1], true)?;
        }
        self.run(guesses.len() + tokens.len().min(1), keep_hidden)
    }

    /// Runs the batch, whose last entries are the `outputs`.
    fn run(&mut self, outputs: usize, keep_hidden: bool) -> Result<(), Error> {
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

    /// Keeps the last pass's guesses that lead to `output`, and forgets the others.
    pub fn keep(&mut self, output: usize) {
        let (kept, length) = self.tree[output];
        // SAFETY: the context is live, and each id is under its limit.
        unsafe {
            let cache = sys::llama_get_memory(self.context.raw());
            for other in (0..self.branches).filter(|&branch| branch != kept) {
                sys::llama_memory_seq_rm(cache, other as i32, self.length as i32, -1);
                sys::llama_memory_seq_cp(cache, kept as i32, other as i32, self.length as i32, -1);
            }
        }
        self.length = length;
        self.truncate(length);
    }

    /// How many passes so far have used the graph of the one before.
    pub fn graphs_reused(&self) -> usize {
        // SAFETY: the context is live.
        unsafe { sys::llama_perf_context(self.context.raw()).n_reused as usize }
    }

    /// Forgets every position from `length` on.
    pub fn truncate(&mut self, length: usize) {
        // SAFETY: the context is live.
        unsafe {
            let cache = sys::llama_get_memory(self.context.raw());
            sys::llama_memory_seq_rm(cache, -1, length as i32, -1);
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
    pub fn state(&self, output: usize) -> &[f32] {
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

    /// Lays out `tree`. Returns the branches that each output is on, as bits.
    fn grow_tree(&mut self, guesses: &[(u32, usize)]) -> Vec<u64> {
        self.tree = vec![(0, self.length)];
        let mut used = 0;
        for (index, &(_, parent)) in guesses.iter().enumerate() {
            let (branch, length) = self.tree[parent];
            let is_first_child = guesses[..index].iter().all(|earlier| earlier.1 != parent);
            used += usize::from(!is_first_child);
            self.tree.push((if is_first_child { branch } else { used }, length + 1));
        }
        assert!(used < self.branches, "the tree has too many branches");
        let mut members: Vec<u64> = self.tree.iter().map(|(branch, _)| 1 << branch).collect();
        for (index, &(_, parent)) in guesses.iter().enumerate().rev() {
            members[parent] |= members[index + 1];
        }
        members
    }

    fn all_branches(&self) -> u64 {
        u64::MAX >> (64 - self.branches)
    }

    fn append(&mut self, token: u32, output: bool) -> Result<(), Error> {
        self.queue(token, self.length, self.all_branches(), output)?;
        self.length += 1;
        Ok(())
    }

    fn queue(
        &mut self,
        token: u32,
        position: usize,
        branches: u64,
        output: bool,
    ) -> Result<(), Error> {
        let first = branches.trailing_zeros() as i32;
        // SAFETY: the batch is live, and refuses an id outside the vocabulary.
        let index =
            unsafe { sys::llama_batch_ext_add_token(self.batch.raw(), first, token as i32) };
        self.place(index, position, branches, output)
    }

    /// Completes an entry that has been added to the first of its `branches`.
    fn place(
        &mut self,
        index: i32,
        position: usize,
        branches: u64,
        output: bool,
    ) -> Result<(), Error> {
        if index < 0 {
            let reason = format!("position {position} was refused with code {index}");
            return Err(Error::Failed { step: "building a batch", reason });
        }
        // SAFETY: the batch has just given this index, and each id is under the context's limit.
        unsafe {
            for branch in (0..64).filter(|branch| branches >> branch & 1 == 1).skip(1) {
                sys::llama_batch_ext_add_seq(self.batch.raw(), index, branch);
            }
            sys::llama_batch_ext_set_pos(self.batch.raw(), index, &(position as i32));
            sys::llama_batch_ext_set_output_logits(self.batch.raw(), index, output);
        }
        self.queued += 1;
        Ok(())
    }

    fn clear_batch(&mut self) {
        // SAFETY: the batch is live.
        unsafe { sys::llama_batch_ext_clear(self.batch.raw()) };
        self.queued = 0;
    }
}
