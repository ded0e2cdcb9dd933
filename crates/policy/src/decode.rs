//! Greedy decoding with verified drafts.
//!
//! Every token is the model's own choice in the pass that checked it. Nothing constrains the
//! grammar: that would hide the broken answers that should stop the arm.

use std::time::Instant;

use tendon_model::{EOS, Token};

use crate::{PolicyError, draft::Drafter, widths::PassCosts};

/// The reference implementation's limit.
pub const MAX_ANSWER_TOKENS: usize = 512;

/// Guesses looked at when choosing a width: a little more than the widest pass.
const HORIZON: usize = 56;

/// What decoding needs of a language model.
pub trait Model {
    /// Appends tokens in one pass, and predicts what follows each of the last `outputs`.
    fn pass(&mut self, tokens: &[Token], outputs: usize) -> Result<(), PolicyError>;

    /// The choice at one of those outputs, which is token number `position` of the answer.
    fn choice(&mut self, output: usize, position: usize) -> Result<Token, PolicyError>;

    /// Forgets the last `count` tokens.
    fn retract(&mut self, count: usize);
}

/// Where guesses come from, and what checking them costs.
pub struct Drafts<'a> {
    /// The episode's drafter.
    pub drafter: &'a mut Drafter,
    /// The device's costs.
    pub costs: &'a mut PassCosts,
    /// Whether the costs are seconds, to be kept up to date.
    pub timed: bool,
}

/// An answer's tokens and what they took.
#[derive(Debug, Default)]
pub struct Decoded {
    /// With EOS, if the model wrote it within the limit.
    pub tokens: Vec<Token>,
    /// Forward passes, the prompt's included.
    pub passes: usize,
    /// Seconds for the pass that held the prompt.
    pub first_pass_s: f64,
    /// Seconds for all the rest.
    pub later_passes_s: f64,
}

/// Decodes an answer of at most `limit` tokens that starts with `given`.
pub fn decode(
    model: &mut impl Model,
    prompt: &[Token],
    given: &[Token],
    limit: usize,
    mut drafts: Option<Drafts>,
) -> Result<Decoded, PolicyError> {
    let given = &given[..given.len().min(limit)];
    let mut answer = Decoded { tokens: given.to_vec(), ..Decoded::default() };
    if let Some(Drafts { drafter, .. }) = &mut drafts {
        drafter.begin_answer();
        given.iter().for_each(|&token| drafter.remember(token));
    }
    let mut batch = [prompt, given].concat();
    while answer.tokens.len() < limit && answer.tokens.last() != Some(&EOS) {
        let started = Instant::now();
        let settled = batch.len();
        if let Some(Drafts { drafter, costs, .. }) = &drafts {
            let guesses = drafter.guesses(HORIZON.min(limit - answer.tokens.len() - 1));
            batch.extend(guesses[..costs.best_draft(&guesses)].iter().map(|guess| guess.token));
        }
        let draft = &batch[settled..];
        model.pass(&batch, draft.len() + 1)?;

        let mut confirmed = 0;
        let last = loop {
            let token = model.choice(confirmed, answer.tokens.len())?;
            answer.tokens.push(token);
            if let Some(Drafts { drafter, .. }) = &mut drafts {
                drafter.accept(token);
            }
            if draft.get(confirmed) != Some(&token) {
                break token;
            }
            confirmed += 1;
        };
        model.retract(draft.len() - confirmed);

        let seconds = started.elapsed().as_secs_f64();
        if answer.passes == 0 {
            answer.first_pass_s = seconds;
        } else {
            answer.later_passes_s += seconds;
            if let Some(Drafts { costs, timed: true, .. }) = &mut drafts {
                costs.observe(batch.len(), seconds);
            }
        }
        answer.passes += 1;
        batch = vec![last];
    }
    Ok(answer)
}
