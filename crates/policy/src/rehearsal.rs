//! What drafts would make of known answers, with no model: for choosing a device's shapes.

use tendon_model::{EOS, Token};

use crate::decode::{MAX_ANSWER_TOKENS, Model, decode};
use crate::draft::{Drafter, Guess};
use crate::shapes::Shapes;
use crate::{Parser, PolicyError, recorded};

/// Enough for the reasoning to change once.
const STEPS: usize = 2 * recorded::STEPS_PER_SEGMENT;

struct Scripted<'a>(&'a [Token]);

impl Model for Scripted<'_> {
    fn pass(&mut self, _: &[Token], _: &[Guess]) -> Result<(), PolicyError> {
        Ok(())
    }

    fn choice(&mut self, _: usize, position: usize) -> Result<Token, PolicyError> {
        Ok(self.0.get(position).copied().unwrap_or(EOS))
    }

    fn keep(&mut self, _: usize) {}
}

/// Either all widths at the `changing` costs, or one at its `steady` cost: whichever is faster on a
/// made-up episode in the words of `parser`'s model.
pub fn fastest(parser: &Parser, changing: Shapes, steady: &Shapes) -> Shapes {
    let episode = recorded::synthetic();
    let steps = recorded::steps(&episode, parser, recorded::STEPS_PER_SEGMENT);
    let timed = |shapes: Shapes| {
        let mut drafter = Drafter::new(parser, shapes.clone(), false);
        drafter.begin_task(parser.vocabulary, &episode.instruction);
        let mut widths = Vec::new();
        for step in steps.iter().take(STEPS) {
            drafter.begin_answer(step.gripper);
            let model = &mut Scripted(&step.tokens);
            let decoded = decode(model, &[], &[], MAX_ANSWER_TOKENS, Some(&mut drafter));
            widths.extend(decoded.into_iter().flat_map(|decoded| decoded.widths));
        }
        (widths.into_iter().map(|width| shapes.cost(width)).sum::<f64>(), shapes)
    };
    let rivals = steady.each_fixed().map(timed);
    rivals.fold(timed(changing), |best, rival| if rival.0 < best.0 { rival } else { best }).1
}
