//! The language model, on llama.cpp: one sequence that can be extended and rolled back.

use std::ops::Range;

use derive_more::{Deref, DerefMut};
use tendon_ggml::{Error, Llama, Profile, Sequence};

use crate::{BOS, Device, Level, ModelError, ModelFile, Token, file::ACTION_ROWS, memory};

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

/// A loaded language model and its cache: a [`Sequence`] that knows images and action tokens.
#[derive(Deref, DerefMut)]
pub struct LanguageModel {
    #[deref]
    #[deref_mut]
    sequence: Sequence,
    action_tokens: Range<usize>,
    /// Empty unless the output layer is quantized and the tuning is ours.
    action_rows: Vec<f32>,
    capacity: usize,
    tuning: Tuning,
    /// Whether each pass gives [`Sequence::state`].
    pub keeps_states: bool,
}

impl LanguageModel {
    /// Loads the weights, all on the GPU if there is one. The cache holds `capacity` positions, and
    /// trees of guesses may have `branches`.
    pub fn load(
        file: &ModelFile,
        device: &Device,
        tuning: Tuning,
        capacity: usize,
        branches: usize,
    ) -> Result<Self, ModelError> {
        file.leave_page_cache(device);
        let repack = tuning == Tuning::Stock || (!device.has_kernels() && repacking_pays(file));
        let llama = Llama::load_embedded(file.open_llama()?, device, repack).map_err(|reason| {
            let reason = format!("{}: {reason}", file.name());
            Error::Failed { step: "loading the language model", reason }
        })?;
        let shape = &file.card.language;
        let actions = file.vocabulary.action_tokens();
        let action_tokens = actions.start as usize..actions.end as usize;
        if (llama.width(), llama.vocabulary_size()) != (shape.width, shape.vocabulary)
            || action_tokens.end > shape.vocabulary
        {
            return Err(file.damaged("its card and its language model disagree"));
        }
        let profile = match (tuning, file.card.quant) {
            (Tuning::Stock, _) => Profile::Stock,
            // F32 is the reference level.
            (Tuning::Tendon, Level::F32) => Profile::Exact,
            (Tuning::Tendon, _) => Profile::Fast,
        };
        let sequence = Sequence::new(llama, capacity, branches, profile)?;
        let action_rows = if tuning == Tuning::Tendon { file.floats(ACTION_ROWS)? } else { vec![] };
        Ok(Self { sequence, action_tokens, action_rows, capacity, tuning, keeps_states: false })
    }

    /// The most positions that it can have.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Runs `tokens` and then `rows` of embeddings, and returns the last hidden states of those.
    pub fn states_of(&mut self, tokens: &[Token], rows: &[f32]) -> Result<Vec<f32>, ModelError> {
        self.sequence.pass_rows(tokens, rows)?;
        let outputs = 0..rows.len() / self.state(0).len();
        Ok(outputs.flat_map(|output| self.state(output)).copied().collect())
    }

    /// Starts a new sequence with BOS and an image's rows.
    pub fn start(&mut self, image_rows: &[f32]) -> Result<(), ModelError> {
        self.sequence.start(BOS, image_rows)?;
        // In a pass that keeps hidden states, each row would get logits. The baseline keeps none,
        // and takes the image with the prompt, as llama.cpp would.
        if self.tuning == Tuning::Tendon && !image_rows.is_empty() {
            self.sequence.pass(&[], &[], false)?;
        }
        Ok(())
    }

    /// As [`Sequence::pass`].
    pub fn pass(&mut self, tokens: &[Token], guesses: &[(Token, usize)]) -> Result<(), ModelError> {
        // The precise action rows need the last hidden state.
        let keep_hidden = self.keeps_states || !self.action_rows.is_empty();
        Ok(self.sequence.pass(tokens, guesses, keep_hidden)?)
    }

    /// The likeliest token at one of the last pass's outputs.
    pub fn best_token(&self, output: usize) -> Result<Token, ModelError> {
        let best = self.rough_best_token(output)?;
        match self.action_tokens.contains(&(best as usize)) {
            true => self.best_action_token(output),
            false => Ok(best),
        }
    }

    /// The same, but an action's bin may be a neighbour of the right one.
    pub fn rough_best_token(&self, output: usize) -> Result<Token, ModelError> {
        Ok(argmax(self.logits(output))? as Token)
    }

    /// The likeliest action token. Neighbouring bins have close logits, so the choice among them
    /// is made with unquantized rows.
    pub fn best_action_token(&self, output: usize) -> Result<Token, ModelError> {
        let bin = if self.action_rows.is_empty() {
            argmax(&self.logits(output)[self.action_tokens.clone()])?
        } else {
            let hidden = self.state(output);
            let rows = self.action_rows.chunks_exact(hidden.len());
            argmax(&rows.map(|row| dot(row, hidden)).collect::<Vec<_>>())?
        };
        Ok((self.action_tokens.start + bin) as Token)
    }
}

/// llama.cpp can copy weights into an interleaved layout. Our kernel has no need of it, and on
/// x86 ggml's tiled product beats it for the K levels.
fn repacking_pays(file: &ModelFile) -> bool {
    let faster = file.card.quant == Level::Q4_0 || cfg!(target_arch = "aarch64");
    let fits = memory::available().is_some_and(|free| free >= 2 * file.size() + HEADROOM);
    faster && fits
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
    let (left, left_rest) = left.as_chunks::<16>();
    let (right, right_rest) = right.as_chunks::<16>();
    for (left, right) in left.iter().zip(right) {
        for (sum, (a, b)) in sums.iter_mut().zip(left.iter().zip(right)) {
            *sum += a * b;
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}
