//! What drafts would make of known answers, with no model: for choosing a device's shapes.

use tendon_model::{Dialect, EOS, Token, Vocabulary};
use tendon_types::BridgeEpisode;

use crate::actions::ActionScale;
use crate::decode::{Drafts, MAX_ANSWER_TOKENS, Model, decode};
use crate::draft::{Drafter, Guess};
use crate::shapes::Shapes;
use crate::{PolicyError, recorded};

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

/// A made-up episode in one model's words.
pub struct Script<'a> {
    vocabulary: &'a Vocabulary,
    dialect: Dialect,
    scale: &'a ActionScale,
    episode: BridgeEpisode,
    steps: Vec<recorded::Step>,
}

impl<'a> Script<'a> {
    /// For a model with this vocabulary, layout and scale of actions.
    pub fn new(vocabulary: &'a Vocabulary, dialect: Dialect, scale: &'a ActionScale) -> Self {
        let episode = recorded::synthetic();
        let steps =
            recorded::steps(&episode, vocabulary, dialect, scale, recorded::STEPS_PER_SEGMENT);
        Self { vocabulary, dialect, scale, episode, steps }
    }

    /// Either all widths at the `changing` costs, or one at its `steady` cost: whichever is faster.
    pub fn fastest(&self, changing: Shapes, steady: &Shapes) -> Shapes {
        let mut best = (self.time(changing.clone()), changing);
        for shapes in steady.each_fixed() {
            let time = self.time(shapes.clone());
            if time < best.0 {
                best = (time, shapes);
            }
        }
        best.1
    }

    fn time(&self, mut shapes: Shapes) -> f64 {
        let mut drafter = Drafter::new(self.vocabulary, self.dialect.layout, self.scale.clone());
        drafter.begin_task(self.vocabulary, &self.episode.instruction);
        let mut widths = Vec::new();
        for step in self.steps.iter().take(STEPS) {
            drafter.begin_answer(step.gripper);
            let drafts = Drafts { drafter: &mut drafter, shapes: &mut shapes, timed: false };
            let decoded =
                decode(&mut Scripted(&step.tokens), &[], &[], MAX_ANSWER_TOKENS, Some(drafts));
            widths.extend(decoded.into_iter().flat_map(|decoded| decoded.widths));
        }
        widths.into_iter().map(|width| shapes.cost(width)).sum()
    }
}
