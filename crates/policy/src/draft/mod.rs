//! Guesses how an answer goes on, from the template and the model's earlier answers.
//!
//! A guess only saves time; it never decides a token.

mod foresight;
mod place;
mod values;
mod words;
mod worth;

use tendon_model::{AnswerLayout, BOS, EOS, Token, Vocabulary};

use crate::{Parser, movement, prompt, shapes::Shapes};
use foresight::{Foresight, Spot};
use place::{Item, Lexicon, Place};
use values::Forecaster;
use words::{Next, Words};
pub use worth::best_draft;

/// A guess that is less likely than this is never worth a place in a pass.
const LEAST_CHANCE: f32 = 0.002;

/// A token that may come. Guesses make a tree, in which each stands after its parent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    /// Its id.
    pub token: Token,
    /// What it follows: 0 is the answer so far, and 1 the first guess.
    pub parent: usize,
    /// That it and all the guesses before it on its branch are right.
    pub chance: f32,
    /// That the token after it would not be guessed at the first try.
    pub doubt: f32,
}

/// What is known of one model's answers, and what checking a guess costs.
pub struct Drafter {
    /// The device's shapes.
    pub shapes: Shapes,
    /// Whether their costs are this device's seconds, to be kept up to date.
    pub timed: bool,
    lexicon: Lexicon,
    layout: AnswerLayout,
    words: Words,
    values: Forecaster,
    foresight: Foresight,
    last_answer: Vec<Token>,
    answer: Vec<Token>,
    place: Place,
    /// The places in the answer that the outputs of the present pass are about.
    spots: Vec<Spot>,
}

/// A guess in the tree, with the guesses that could follow it, the likeliest last.
struct Node {
    place: Place,
    chance: f32,
    untried: Vec<(Token, f32)>,
    is_leaf: bool,
}

impl Drafter {
    /// Knows nothing yet.
    pub fn new(parser: &Parser, shapes: Shapes, timed: bool) -> Self {
        let layout = parser.dialect.layout;
        let lexicon = Lexicon::new(parser.vocabulary, layout);
        Self {
            shapes,
            timed,
            place: lexicon.start(),
            lexicon,
            layout,
            words: Words::default(),
            values: Forecaster::new(parser.scale.clone()),
            foresight: Foresight::default(),
            last_answer: Vec::new(),
            answer: Vec::new(),
            spots: Vec::new(),
        }
    }

    /// Learns the layout's template, with the instruction standing in for the prose.
    pub fn begin_task(&mut self, vocabulary: &Vocabulary, instruction: &str) {
        let words = instruction.split_whitespace().collect::<Vec<_>>().join(" ").replace('[', "");
        let subtask = words.trim_end_matches('.');
        let reasoning = format!("{subtask}.");
        // Both ways round, to know every direction's tokens.
        for (value, open) in [(-10.0, false), (10.0, true)] {
            let movement = movement::wording([value; 6], open);
            let plan = prompt::plan_in(self.layout, &reasoning, subtask, [100, 100], &movement);
            let action = [vocabulary.action_tokens().start; 7];
            let mut place = self.lexicon.start();
            for token in vocabulary.encode(&plan).into_iter().chain(action).chain([EOS]) {
                if let Some((field, phrase)) = place.push(token, &self.lexicon, &[]) {
                    self.words.remember(field, phrase);
                }
            }
        }
    }

    /// Moves to the start of the answer to a prompt with this pixel.
    pub fn begin_answer(&mut self, gripper: [i32; 2]) {
        let last = std::mem::replace(&mut self.place, self.lexicon.start());
        self.values.begin_answer(last.values, gripper);
        self.foresight.chosen.clear();
        self.last_answer = std::mem::take(&mut self.answer);
    }

    /// Takes the model's next token, and learns how it could have been guessed.
    pub fn accept(&mut self, token: Token) {
        let (place, item) = (&self.place, self.lexicon.item(token, self.place.field));
        let foreseen = self.foresight.at(place);
        if let Some(chosen) = foreseen {
            self.foresight.learn(place, chosen, &self.next_tokens(place), token);
        }
        let is_in_number = place.digits.count > 0;
        if item != Item::Number || !is_in_number {
            self.words.learn(place, &self.lexicon, item);
        }
        if item != Item::Number && is_in_number {
            self.values.learn(&self.values.number(place), place.number());
        }
        if item == Item::Action {
            self.values.learn(&self.values.action(place, foreseen), token as f32);
        }
        self.remember(token);
    }

    /// Takes a token that the model did not choose.
    pub fn remember(&mut self, token: Token) {
        self.answer.push(token);
        if let Some((field, phrase)) = self.place.push(token, &self.lexicon, &self.last_answer) {
            self.words.remember(field, phrase);
        }
    }

    /// The guesses for the next pass, of which there may be `room`, the likeliest first. It keeps
    /// where each stands, for [`Self::foresee`].
    pub fn guesses(&mut self, room: usize) -> Vec<Guess> {
        let (limit, branches) = (self.shapes.most_guesses().min(room), self.shapes.branches);
        let mut nodes = vec![self.node(self.place.clone(), 1.0)];
        let (mut guesses, mut leaves) = (Vec::new(), 1);
        while guesses.len() < limit {
            let open =
                nodes.iter().enumerate().filter(|(_, node)| node.is_leaf || leaves < branches);
            let offers = open
                .filter_map(|(index, node)| Some((index, node.chance * node.untried.last()?.1)));
            let Some((parent, chance)) = offers.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let Some((token, _)) = nodes[parent].untried.pop().filter(|_| chance >= LEAST_CHANCE)
            else {
                break;
            };
            leaves += usize::from(!std::mem::take(&mut nodes[parent].is_leaf));
            let mut place = nodes[parent].place.clone();
            place.push(token, &self.lexicon, &self.last_answer);
            let node = self.node(place, chance);
            let doubt = 1.0 - node.untried.last().map_or(0.0, |(_, chance)| *chance);
            guesses.push(Guess { token, parent, chance, doubt });
            nodes.push(node);
        }
        guesses.truncate(best_draft(&self.shapes, &guesses));
        self.spots = nodes[..=guesses.len()].iter().map(|node| Spot::of(&node.place)).collect();
        // Any token will do for padding. The last guess is a leaf, so this adds no branch.
        while self.shapes.fixed_width().is_some() && guesses.len() < limit {
            guesses.push(Guess { token: BOS, parent: guesses.len(), chance: 0.0, doubt: 1.0 });
        }
        guesses
    }

    /// Notes the model's `choice` at each output of that pass, where it gives one.
    pub fn foresee(&mut self, choice: impl Fn(usize) -> Option<Token>) {
        // The likeliest guesses come first, and have the last word.
        for (output, &spot) in self.spots.iter().enumerate().rev() {
            self.foresight.chosen.extend(choice(output).map(|token| (spot, token)));
        }
    }

    fn node(&self, place: Place, chance: f32) -> Node {
        let mut untried = self.next_tokens(&place);
        self.foresight.favour(&place, &mut untried);
        // The end of the answer is left to the model.
        untried.retain(|&(token, share)| token != EOS && chance * share >= LEAST_CHANCE);
        untried.sort_by(|a, b| a.1.total_cmp(&b.1));
        Node { place, chance, untried, is_leaf: true }
    }

    /// The tokens that may come at `place`, with their chances.
    fn next_tokens(&self, place: &Place) -> Vec<(Token, f32)> {
        let mut tokens = Vec::new();
        // Offers digits, and returns the chance that none comes.
        let offer_digits = |tokens: &mut Vec<_>, chance: f32| {
            let (digits, end) = self.values.number(place).after(place.digits, place.direction);
            let known = self.lexicon.digits.iter().zip(digits);
            tokens.extend(known.filter_map(|(token, share)| Some(((*token)?, chance * share))));
            end
        };
        let is_in_number = place.digits.count > 0;
        let for_words = if is_in_number { offer_digits(&mut tokens, 1.0) } else { 1.0 };
        for (next, share) in self.words.next(place, &self.lexicon) {
            let chance = for_words * share;
            match next {
                Next::Item(Item::Word(token)) => tokens.push((token, chance)),
                Next::Item(Item::Number) if is_in_number => {}
                Next::Item(Item::Number) => drop(offer_digits(&mut tokens, chance)),
                Next::Item(Item::Action) => {
                    let forecast = self.values.action(place, self.foresight.at(place));
                    tokens.extend(
                        self.values.bins(&forecast).map(|(token, share)| (token, chance * share)),
                    );
                }
                Next::Direction(directions) => {
                    // One token may end a clause and begin the next.
                    let axis = place.values.clauses.len() + usize::from(is_in_number);
                    let negative = self.values.clause(place, axis).below(0.0);
                    let both = directions.into_iter().zip([negative, 1.0 - negative]);
                    tokens.extend(both.filter_map(|(token, share)| Some((token?, chance * share))));
                }
            }
        }
        tokens
    }
}
