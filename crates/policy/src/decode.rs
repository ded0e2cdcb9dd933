//! Greedy decoding with verified drafts.
//!
//! Every token is the model's own choice in the pass that checked it. Nothing constrains the
//! grammar: that would hide the broken answers that should stop the arm.

use std::time::Instant;

use tendon_model::{BOS, EOS, Token};

use crate::PolicyError;
use crate::draft::{Drafter, Guess};
use crate::shapes::Shapes;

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

/// Where guesses come from, and what checking them costs.
pub struct Drafts<'a> {
    /// At the start of its answer.
    pub drafter: &'a mut Drafter,
    /// The device's shapes.
    pub shapes: &'a mut Shapes,
    /// Whether their costs are this device's seconds, to be kept up to date.
    pub timed: bool,
}

impl Drafts<'_> {
    /// The guesses for the next pass, of which there may be `room`.
    fn next(&self, room: usize) -> Vec<Guess> {
        let Self { drafter, shapes, .. } = self;
        let most = shapes.most_guesses().min(room);
        let mut guesses = drafter.guesses(most, shapes.branches);
        guesses.truncate(shapes.best_draft(&guesses));
        // Any token will do for padding. The last guess is a leaf, so this adds no branch.
        while shapes.fixed_width().is_some() && guesses.len() < most {
            guesses.push(Guess { token: BOS, parent: guesses.len(), chance: 0.0, doubt: 1.0 });
        }
        guesses
    }
}

/// An answer's tokens and what they took.
#[derive(Debug, Default)]
pub struct Decoded {
    /// With EOS, if the model wrote it within the limit.
    pub tokens: Vec<Token>,
    /// Each forward pass's outputs. The first pass holds the prompt too.
    pub widths: Vec<usize>,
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
        given.iter().for_each(|&token| drafter.remember(token));
    }
    let mut batch = [prompt, given].concat();
    while answer.tokens.len() < limit && answer.tokens.last() != Some(&EOS) {
        let started = Instant::now();
        let room = limit - answer.tokens.len() - 1;
        let guesses = drafts.as_ref().map_or_else(Vec::new, |drafts| drafts.next(room));
        model.pass(&batch, &guesses)?;

        let spots = drafts.as_ref().map(|drafts| drafts.drafter.spots(&guesses));
        let mut reached = vec![0];
        let last = loop {
            let output = reached[reached.len() - 1];
            let token = model.choice(output, answer.tokens.len())?;
            answer.tokens.push(token);
            if let Some(Drafts { drafter, .. }) = &mut drafts {
                drafter.accept(token);
            }
            match guesses.iter().position(|guess| (guess.parent, guess.token) == (output, token)) {
                Some(right) => reached.push(right + 1),
                None => break token,
            }
        };
        if let Some((drafts, spots)) = drafts.as_mut().zip(spots) {
            let glimpse = |output| (!reached.contains(&output)).then(|| model.glimpse(output))?;
            drafts.drafter.foresee(spots, glimpse);
        }
        model.keep(reached[reached.len() - 1]);

        let (width, seconds) = (guesses.len() + 1, started.elapsed().as_secs_f64());
        if answer.widths.is_empty() {
            answer.first_pass_s = seconds;
        } else {
            answer.later_passes_s += seconds;
            if let Some(Drafts { shapes, timed: true, .. }) = &mut drafts {
                shapes.observe(width, seconds);
            }
        }
        answer.widths.push(width);
        batch = vec![last];
    }
    Ok(answer)
}
