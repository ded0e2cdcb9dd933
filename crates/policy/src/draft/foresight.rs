//! Guesses from what a pass has already computed. After a wrong guess, the model still says what
//! would follow it, and one wrong digit seldom changes much of that.

use std::collections::HashMap;

use tendon_model::Token;

use super::place::{Digits, Field, Item, Place};

/// What places have in common if they differ only in earlier values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot {
    field: Field,
    last: Option<Item>,
    digits: Digits,
    actions: usize,
}

/// Choices that are right about equally often: by the item before them, and by whether they are
/// the likeliest guess anyway.
type Kind = (Option<std::mem::Discriminant<Item>>, bool, bool);

/// The model's choices after wrong guesses in this answer.
#[derive(Default)]
pub struct Foresight {
    pub chosen: HashMap<Spot, Token>,
    /// How many of each kind came true, and how many there were.
    record: HashMap<Kind, (f32, f32)>,
}

impl Spot {
    pub fn of(place: &Place) -> Self {
        let Place { field, digits, .. } = *place;
        let (last, actions) = (place.phrase.items.last().copied(), place.values.actions.len());
        Self { field, last, digits, actions }
    }
}

impl Foresight {
    /// What the model chose at a place like this one.
    pub fn at(&self, place: &Place) -> Option<Token> {
        self.chosen.get(&Spot::of(place)).copied()
    }

    /// Gives that choice as much of the `chances` as such choices have earned.
    pub fn favour(&self, place: &Place, chances: &mut Vec<(Token, f32)>) {
        let Some(chosen) = self.at(place) else { return };
        let (right, all) =
            self.record.get(&kind(place, chosen, chances)).copied().unwrap_or_default();
        let own = chances.iter().position(|(token, _)| *token == chosen);
        let before = own.map_or(0.0, |own| chances.swap_remove(own).1);
        let after = ((right + 1.0) / (all + 2.0)).max(before);
        let left = (1.0 - after) / (1.0 - before).max(f32::EPSILON);
        chances.iter_mut().for_each(|(_, chance)| *chance *= left);
        chances.push((chosen, after));
    }

    /// Learns whether that choice was `token`.
    pub fn learn(&mut self, place: &Place, chosen: Token, chances: &[(Token, f32)], token: Token) {
        let (right, all) = self.record.entry(kind(place, chosen, chances)).or_default();
        *right += f32::from(chosen == token);
        *all += 1.0;
    }
}

fn kind(place: &Place, chosen: Token, chances: &[(Token, f32)]) -> Kind {
    let likeliest = chances.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let agrees = likeliest.is_some_and(|(token, _)| *token == chosen);
    (place.phrase.items.last().map(std::mem::discriminant), place.field.structured, agrees)
}
