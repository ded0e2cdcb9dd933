//! Greedy decoding with verified drafts.
//!
//! Every token is the model's own choice in the pass that checked it. Nothing constrains the
//! grammar: that would hide the broken answers that should stop the arm.

use std::time::Instant;

use tendon_model::{EOS, Token};

use crate::draft::{Drafter, Guess};
use crate::{PolicyError, Timings};

/// The reference implementation's limit.
pub const MAX_ANSWER_TOKENS: usize = 512;

/// What decoding needs of a language model.
pub trait Model {
    /// Appends `tokens`, and tries a tree of guesses after them, in one pass. Output 0 follows the
    /// last token, and output 1 the first guess.
    fn pass(&mut self, tokens: &[Token], guesses: &[Guess]) -> Result<(), PolicyError>;

    /// The choice at one of those outputs, which is token number `position` of the answer.
    fn choice(&mut self, output: usize, position: usize) -> Result<Token, PolicyError>;

    /// Roughly the choice at an output that was not reached, if that tells anything of the answer.
    fn glimpse(&self, _output: usize) -> Option<Token> {
        None
    }

    /// Keeps the guesses that lead to `output`, and forgets the others.
    fn keep(&mut self, output: usize);
}

/// An answer's tokens and what they took.
#[derive(Debug, Default)]
pub struct Decoded {
    /// With EOS, if the model wrote it within the limit.
    pub tokens: Vec<Token>,
    /// Each forward pass's outputs. The first pass holds the prompt too.
    pub widths: Vec<usize>,
    /// The first pass counts as prefill, and the rest as decoding.
    pub timings: Timings,
}

/// Decodes an answer of at most `limit` tokens that starts with `given`. The drafter must be at
/// the start of its answer.
pub fn decode(
    model: &mut impl Model,
    prompt: &[Token],
    given: &[Token],
    limit: usize,
    mut drafter: Option<&mut Drafter>,
) -> Result<Decoded, PolicyError> {
    let given = &given[..given.len().min(limit)];
    let mut answer = Decoded { tokens: given.to_vec(), ..Decoded::default() };
    if let Some(drafter) = &mut drafter {
        given.iter().for_each(|&token| drafter.remember(token));
    }
    let mut batch = [prompt, given].concat();
    while answer.tokens.len() < limit && answer.tokens.last() != Some(&EOS) {
        let started = Instant::now();
        let room = limit - answer.tokens.len() - 1;
        let guesses = drafter.as_mut().map_or_else(Vec::new, |drafter| drafter.guesses(room));
        model.pass(&batch, &guesses)?;

        let mut reached = vec![0];
        let last = loop {
            let output = reached[reached.len() - 1];
            let token = model.choice(output, answer.tokens.len())?;
            answer.tokens.push(token);
            if let Some(drafter) = &mut drafter {
                drafter.accept(token);
            }
            match guesses.iter().position(|guess| (guess.parent, guess.token) == (output, token)) {
                Some(right) => reached.push(right + 1),
                None => break token,
            }
        };
        if let Some(drafter) = &mut drafter {
            let glimpse = |output| (!reached.contains(&output)).then(|| model.glimpse(output))?;
            drafter.foresee(glimpse);
        }
        model.keep(reached[reached.len() - 1]);

        let (width, seconds) = (guesses.len() + 1, started.elapsed().as_secs_f64());
        if answer.widths.is_empty() {
            answer.timings.prefill_s = seconds;
        } else {
            answer.timings.decode_s += seconds;
            if let Some(Drafter { shapes, timed: true, .. }) = &mut drafter {
                shapes.observe(width, seconds);
            }
        }
        answer.widths.push(width);
        batch = vec![last];
    }
    Ok(answer)
}
