//! Guesses how an answer goes on, from the template and the episode's earlier answers.
//!
//! An answer is cut into fields: the lines of prose, then each pixel, clause and action. The next
//! token is copied from the same field of the earlier answer that matches it furthest back, the
//! newest winning ties. For matching, any number equals any other and so does any action token,
//! which keeps the place when a value changes. A guess only saves time; it never decides a token.

use std::{collections::HashMap, ops::Range};

use tendon_model::{AnswerLayout, EOS, Section, Token, Vocabulary};

use crate::{movement, prompt};

/// Versions of one field that are remembered.
const VERSIONS: usize = 24;

/// A token that may come next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    /// Its id.
    pub token: Token,
    /// How often such a guess is right, given that those before it were.
    pub chance: f64,
}

/// What a token is, as far as keeping one's place goes.
#[derive(Clone, Copy, Default)]
struct Traits {
    digit: bool,
    action: bool,
    newlines: u16,
    separator: bool,
    /// It opens the pixel, in a layout that has one.
    bracket: bool,
    /// It may make the blank line that ends the prose, in a layout that has no pixel.
    paragraph: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Field {
    line: u16,
    part: u16,
    /// False in the prose, which ends at the first `[`, or else at a blank line.
    structured: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Number,
    Action,
    Word(Token),
}

/// An answer so far, as much of it as matching looks at.
#[derive(Clone, Default)]
struct Place {
    field: Field,
    /// The current field's tokens. The prose is kept whole, since a subtask follows its reasoning.
    tokens: Vec<Token>,
    /// The same with each number as one item, and where in `tokens` each item starts.
    items: Vec<(Shape, usize)>,
    /// The first item of the current field.
    first_item: usize,
}

/// Guesses that are right about equally often.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    /// By how many items matched, up to four.
    Prose(usize),
    /// Inside a number or an action: where, and whether it has been the same so far.
    Value { field: Field, offset: usize, same: bool },
    /// The wording of a structured field.
    Wording { field: Field, item: usize },
}

/// The drafts of one episode.
pub struct Drafter {
    traits: Vec<Traits>,
    /// For each field its finished versions, newest first.
    versions: HashMap<Field, Vec<Place>>,
    /// Right guesses and all guesses of each kind.
    record: HashMap<Kind, (f64, f64)>,
    /// Where every answer begins.
    first_field: Field,
    place: Place,
}

impl Drafter {
    /// Knows nothing but a layout's template, with the instruction standing in for the prose.
    pub fn new(vocabulary: &Vocabulary, layout: AnswerLayout, instruction: &str) -> Self {
        let actions = vocabulary.action_tokens();
        let has_pixel = layout.sections().contains(&Section::NextGripper);
        let has_prose = has_pixel || layout.sections().contains(&Section::Reasoning);
        let traits =
            (0..actions.end).map(|token| Traits::of(vocabulary, &actions, token, has_pixel));
        let mut drafter = Self {
            traits: traits.collect(),
            first_field: Field { structured: !has_prose, ..Field::default() },
            versions: HashMap::new(),
            record: HashMap::new(),
            place: Place::default(),
        };
        let words = instruction.split_whitespace().collect::<Vec<_>>().join(" ").replace('[', "");
        let prose = (format!("{}.", words.trim_end_matches('.')), words.trim_end_matches('.'));
        // Both ways round, to know every direction's tokens.
        for (value, open) in [(-10.0, false), (10.0, true)] {
            let movement = movement::wording([value; 6], open);
            let plan = prompt::plan_in(layout, &prose.0, prose.1, [100, 100], &movement);
            let mut tokens = vocabulary.encode(&plan);
            tokens.extend([actions.start + 128; 6]);
            tokens.extend([actions.start + if open { 0 } else { 128 }, EOS]);
            drafter.begin_answer();
            tokens.into_iter().for_each(|token| drafter.remember(token));
        }
        drafter.begin_answer();
        drafter
    }

    /// Moves to the start of a new answer.
    pub fn begin_answer(&mut self) {
        self.place = Place { field: self.first_field, ..Place::default() };
    }

    /// Takes the model's next token, and learns whether it would have been guessed.
    pub fn accept(&mut self, token: Token) {
        if let Some((guess, kind)) = self.next(&self.place) {
            let (right, all) = self.record.entry(kind).or_default();
            *right += f64::from(guess == token);
            *all += 1.0;
        }
        self.remember(token);
    }

    /// Takes a token that the model did not choose.
    pub fn remember(&mut self, token: Token) {
        let traits = self.traits(token);
        self.place.push(token, traits);
        if let Some(next) = self.place.field_after(token, traits) {
            let versions = self.versions.entry(self.place.field).or_default();
            versions.retain(|version| version.tokens != self.place.tokens);
            versions.insert(0, self.place.clone());
            versions.truncate(VERSIONS);
            self.place.enter(next);
        }
    }

    /// Up to `limit` next tokens. The end of the answer is left to the model.
    pub fn guesses(&self, limit: usize) -> Vec<Guess> {
        let (mut place, mut guesses) = (self.place.clone(), Vec::new());
        while guesses.len() < limit
            && let Some((token, kind)) = self.next(&place).filter(|(token, _)| *token != EOS)
        {
            let (right, all) = self.record.get(&kind).copied().unwrap_or_default();
            guesses.push(Guess { token, chance: (right + 2.0 * kind.prior()) / (all + 2.0) });
            place.push(token, self.traits(token));
            if let Some(next) = place.field_after(token, self.traits(token)) {
                place.enter(next);
            }
        }
        guesses
    }

    fn traits(&self, token: Token) -> Traits {
        self.traits.get(token as usize).copied().unwrap_or_default()
    }

    fn next(&self, place: &Place) -> Option<(Token, Kind)> {
        let mut best: Option<(usize, &Place, usize)> = None;
        for version in self.versions.get(&place.field)? {
            for item in version.first_item..version.items.len() {
                let score = place.match_score(version, item);
                if best.is_none_or(|(best, ..)| score > best) {
                    best = Some((score, version, item));
                }
            }
        }
        let (score, version, item) = best?;
        let (field, (shape, start)) = (place.field, version.items[item]);

        if let Some(&(Shape::Number, own_start)) = place.items.last()
            && let Some(&(Shape::Number, their_start)) = version.items[..item].last()
        {
            // More digits if their number had more, else whatever followed it.
            let (own, theirs) = (&place.tokens[own_start..], &version.tokens[their_start..start]);
            let token = theirs.get(own.len()).copied().unwrap_or(version.tokens[start]);
            let (offset, same) = (own.len(), theirs.starts_with(own));
            return Some((token, Kind::Value { field, offset, same }));
        }
        let kind = match shape {
            Shape::Number => Kind::Value { field, offset: 0, same: true },
            Shape::Action => Kind::Value { field, offset: item, same: false },
            Shape::Word(_) if field.structured => Kind::Wording { field, item },
            Shape::Word(_) => Kind::Prose((score / 2).min(4)),
        };
        Some((version.tokens[start], kind))
    }
}

impl Traits {
    fn of(vocabulary: &Vocabulary, actions: &Range<Token>, token: Token, has_pixel: bool) -> Self {
        if actions.contains(&token) {
            return Self { action: true, ..Self::default() };
        }
        let text = vocabulary.bytes(token);
        Self {
            digit: text.last().is_some_and(u8::is_ascii_digit),
            action: false,
            newlines: text.iter().filter(|&&byte| byte == b'\n').count() as u16,
            separator: text.contains(&b';') || text.contains(&b','),
            bracket: has_pixel && text.contains(&b'['),
            paragraph: !has_pixel && text.contains(&b'\n'),
        }
    }
}

impl Place {
    fn push(&mut self, token: Token, traits: Traits) {
        let shape = match traits {
            Traits { digit: true, .. } if self.field.structured => Shape::Number,
            Traits { action: true, .. } => Shape::Action,
            _ => Shape::Word(token),
        };
        if shape != Shape::Number || self.items.last().is_none_or(|(last, _)| *last != shape) {
            self.items.push((shape, self.tokens.len()));
        }
        self.tokens.push(token);
    }

    /// The next field, if this token ends the current one.
    fn field_after(&self, token: Token, traits: Traits) -> Option<Field> {
        let Field { line, part, structured } = self.field;
        let is_blank = traits.newlines > 1 || self.items.len() == self.first_item + 1;
        match traits {
            // Lines count from the prose's end, so that a second line of it shifts nothing after it.
            _ if !structured && (traits.bracket || (traits.paragraph && is_blank)) => {
                Some(Field { line: 0, part: 0, structured: true })
            }
            Traits { newlines: 1.., .. } => {
                Some(Field { line: line + traits.newlines, part: 0, structured })
            }
            _ if token == EOS || (structured && traits.separator) => {
                Some(Field { line, part: part + 1, structured })
            }
            _ => None,
        }
    }

    fn enter(&mut self, field: Field) {
        if field.structured {
            self.tokens.clear();
            self.items.clear();
        }
        (self.field, self.first_item) = (field, self.items.len());
    }

    /// Twice the items that match going back from `item` in `version`, plus one if that place is
    /// as far into its field as we are into ours.
    fn match_score(&self, version: &Self, item: usize) -> usize {
        let backwards = self.items.iter().rev().zip(version.items[..item].iter().rev());
        let matched = backwards.take_while(|(own, theirs)| own.0 == theirs.0).count();
        2 * matched + usize::from(item - version.first_item == self.items.len() - self.first_item)
    }
}

impl Kind {
    /// Where the record starts from; it counts as two guesses.
    fn prior(self) -> f64 {
        match self {
            Self::Prose(matched) => [0.3, 0.4, 0.7, 0.8, 0.95][matched],
            Self::Value { same: true, .. } => 0.5,
            Self::Value { same: false, .. } => 0.3,
            Self::Wording { .. } => 0.95,
        }
    }
}
