//! Keeps one's place in an answer: which field this is, and what the answer has said so far.

use std::ops::Range;

use tendon_model::{AnswerLayout, EOS, Section, Token, Vocabulary};

use crate::movement;

/// No pixel or movement has more.
pub const MAX_DIGITS: u8 = 3;

/// What each token is, as far as keeping one's place goes.
pub struct Lexicon {
    traits: Vec<Traits>,
    /// The tokens of 0 to 9.
    pub digits: [Option<Token>; 10],
    /// Where every answer begins.
    first_field: Field,
}

#[derive(Clone, Copy, Default)]
struct Traits {
    digit: Option<u8>,
    action: bool,
    /// It begins a direction's word: whether that is the positive one.
    direction: Option<bool>,
    newlines: u16,
    separator: bool,
    /// It opens the pixel, in a layout that has one.
    bracket: bool,
    /// It may make the blank line that ends the prose, in a layout that has no pixel.
    paragraph: bool,
}

/// A line of the prose, or one pixel, clause or action.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Field {
    line: u16,
    part: u16,
    /// False in the prose, which ends at the first `[`, or else at a blank line.
    pub structured: bool,
}

/// For matching, any number equals any other, which keeps the place when a value changes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Item {
    Number,
    Action,
    Word(Token),
}

/// A field's items. The prose is kept whole, since a subtask follows from its reasoning.
#[derive(Clone, Default, PartialEq)]
pub struct Phrase {
    pub items: Vec<Item>,
    /// The field's own first item.
    pub start: usize,
}

/// The values of an answer, each kind in order.
#[derive(Clone, Default)]
pub struct Values {
    pub pixel: Vec<f32>,
    /// Signed millimetres and degrees.
    pub clauses: Vec<f32>,
    /// Token ids.
    pub actions: Vec<Token>,
}

/// The digits of a number so far.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Digits {
    pub value: u16,
    pub count: u8,
}

/// An answer so far.
#[derive(Clone, Default)]
pub struct Place {
    pub field: Field,
    pub phrase: Phrase,
    pub values: Values,
    /// Of the clause whose number is to come, or is being written.
    pub direction: Option<bool>,
    pub digits: Digits,
    /// Whether the prose or the pixel differs from the last answer's, so that all else may too.
    pub is_new_plan: bool,
    length: usize,
}

impl Lexicon {
    pub fn new(vocabulary: &Vocabulary, layout: AnswerLayout) -> Self {
        let actions = vocabulary.action_tokens();
        let has_pixel = layout.sections().contains(&Section::NextGripper);
        let has_prose = has_pixel || layout.sections().contains(&Section::Reasoning);
        let traits: Vec<_> = (0..actions.end)
            .map(|token| Traits::of(vocabulary, &actions, token, has_pixel))
            .collect();
        // The last, since a vocabulary's fallback bytes come before its own pieces.
        let digit = |digit| traits.iter().rposition(|traits| traits.digit == Some(digit as u8));
        Self {
            digits: std::array::from_fn(|value| digit(value).map(|token| token as Token)),
            first_field: Field { structured: !has_prose, ..Field::default() },
            traits,
        }
    }

    /// The start of an answer.
    pub fn start(&self) -> Place {
        Place { field: self.first_field, ..Place::default() }
    }

    /// The item that `token` makes in `field`.
    pub fn item(&self, token: Token, field: Field) -> Item {
        match self.traits(token) {
            Traits { digit: Some(_), .. } if field.structured => Item::Number,
            Traits { action: true, .. } => Item::Action,
            _ => Item::Word(token),
        }
    }

    /// Whether `token` begins a positive direction's word, or a negative one's.
    pub fn direction(&self, token: Token) -> Option<bool> {
        self.traits(token).direction
    }

    fn traits(&self, token: Token) -> Traits {
        self.traits.get(token as usize).copied().unwrap_or_default()
    }
}

impl Traits {
    fn of(vocabulary: &Vocabulary, actions: &Range<Token>, token: Token, has_pixel: bool) -> Self {
        if actions.contains(&token) {
            return Self { action: true, ..Self::default() };
        }
        let text = vocabulary.bytes(token);
        let mut spaced_words = text.split(|&byte| byte == b' ').skip(1);
        Self {
            digit: match text[..] {
                [digit @ b'0'..=b'9'] => Some(digit - b'0'),
                _ => None,
            },
            action: false,
            direction: spaced_words.find_map(movement::direction_begun_by),
            newlines: text.iter().filter(|&&byte| byte == b'\n').count() as u16,
            separator: text.contains(&b';') || text.contains(&b','),
            bracket: has_pixel && text.contains(&b'['),
            paragraph: !has_pixel && text.contains(&b'\n'),
        }
    }
}

impl Place {
    /// Takes a token. Returns the field that it ends, if it does.
    pub fn push(
        &mut self,
        token: Token,
        lexicon: &Lexicon,
        last_answer: &[Token],
    ) -> Option<(Field, Phrase)> {
        let (traits, item) = (lexicon.traits(token), lexicon.item(token, self.field));
        if item != Item::Number || self.digits.count == 0 {
            self.phrase.items.push(item);
        }
        self.note_value(token, item, traits);
        let is_in_plan = self.direction.is_none()
            && self.values.clauses.is_empty()
            && self.values.actions.is_empty();
        self.is_new_plan |= is_in_plan && last_answer.get(self.length) != Some(&token);
        self.length += 1;

        let next = self.field_after(token, traits)?;
        let items = if next.structured { Vec::new() } else { self.phrase.items.clone() };
        let phrase = Phrase { start: items.len(), items };
        Some((
            std::mem::replace(&mut self.field, next),
            std::mem::replace(&mut self.phrase, phrase),
        ))
    }

    /// Whether a direction's word could come next: none is still waiting for its number.
    pub fn may_take_direction(&self) -> bool {
        self.direction.is_none() || self.digits.count > 0
    }

    /// The number whose digits have come so far.
    pub fn number(&self) -> f32 {
        let size = f32::from(self.digits.value);
        match self.direction {
            None => size,
            // Zero has a direction too, as what was rounded to it had.
            Some(true) => size.max(0.25),
            Some(false) => -size.max(0.25),
        }
    }

    fn note_value(&mut self, token: Token, item: Item, traits: Traits) {
        if let (Item::Number, Some(digit)) = (item, traits.digit) {
            if self.digits.count < MAX_DIGITS {
                let Digits { value, count } = self.digits;
                self.digits = Digits { value: 10 * value + u16::from(digit), count: count + 1 };
            }
            return;
        }
        if self.digits.count > 0 {
            let number = self.number();
            match self.direction.take() {
                Some(_) => self.values.clauses.push(number),
                None => self.values.pixel.push(number),
            }
            self.digits = Digits::default();
        }
        if item == Item::Action {
            self.values.actions.push(token);
        } else if self.field.structured {
            self.direction = self.direction.or(traits.direction);
        }
    }

    fn field_after(&self, token: Token, traits: Traits) -> Option<Field> {
        let Field { line, part, structured } = self.field;
        let is_blank = traits.newlines > 1 || self.phrase.items.len() == self.phrase.start + 1;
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
}
