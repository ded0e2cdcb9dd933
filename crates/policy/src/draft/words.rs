//! Guesses the next item by copying: from the earlier version of this field that matches furthest
//! back, the newest winning ties.

use std::cmp::Reverse;
use std::collections::HashMap;

use tendon_model::Token;

use super::place::{Field, Item, Lexicon, Phrase, Place};

/// Versions of one field that are remembered.
const VERSIONS: usize = 64;
/// Different items that are offered at one place.
const OPTIONS: usize = 12;
/// Matches of this many items or more are about equally sure.
const LONG_MATCH: usize = 4;

/// What may come next.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Item(Item),
    /// A direction's word, negative and positive. Which of them depends on the value.
    Direction([Option<Token>; 2]),
}

/// Guesses that are right about equally often.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    structured: bool,
    matched: usize,
    is_new_plan: bool,
    /// The next option matches as far.
    has_rival: bool,
    /// A likelier option has been ruled out.
    is_fallback: bool,
}

/// What earlier answers said.
#[derive(Default)]
pub struct Words {
    /// For each field its finished versions, newest first.
    versions: HashMap<Field, Vec<Phrase>>,
    /// The prose's commonest words, for where nothing matches.
    common: Vec<Token>,
    /// Right guesses and all guesses of each kind.
    record: HashMap<Kind, (f32, f32)>,
}

impl Words {
    /// Keeps a finished field.
    pub fn remember(&mut self, field: Field, phrase: Phrase) {
        let versions = self.versions.entry(field).or_default();
        let known = versions.iter().position(|version| *version == phrase);
        versions.retain(|version| *version != phrase);
        versions.insert(0, phrase);
        versions.truncate(VERSIONS);
        if known.is_none() && !field.structured {
            self.count_words();
        }
    }

    /// What may come at `place`, and each one's chance.
    pub fn next(&self, place: &Place, lexicon: &Lexicon) -> Vec<(Next, f32)> {
        let mut left = 1.0;
        let weigh = |(next, kind): (Next, Kind)| {
            let (right, all) = self.record.get(&kind).copied().unwrap_or_default();
            let chance = left * (right + 2.0 * kind.prior()) / (all + 2.0);
            left -= chance;
            (next, chance)
        };
        self.options(place, lexicon).into_iter().map(weigh).collect()
    }

    /// Learns which option `item` was.
    pub fn learn(&mut self, place: &Place, lexicon: &Lexicon, item: Item) {
        for (next, kind) in self.options(place, lexicon) {
            let is_right = match (next, item) {
                (Next::Direction(tokens), Item::Word(token)) => tokens.contains(&Some(token)),
                _ => next == Next::Item(item),
            };
            let (right, all) = self.record.entry(kind).or_default();
            *right += f32::from(is_right);
            *all += 1.0;
            if is_right {
                break;
            }
        }
    }

    /// The likeliest first.
    fn options(&self, place: &Place, lexicon: &Lexicon) -> Vec<(Next, Kind)> {
        let structured = place.field.structured;
        let mut options: Vec<(Next, usize)> = Vec::new();
        for (item, score) in self.matches(place) {
            let direction = match item {
                Item::Word(token) if structured && place.may_take_direction() => {
                    lexicon.direction(token).map(|is_positive| (token, is_positive))
                }
                _ => None,
            };
            let Some((token, is_positive)) = direction else {
                let next = Next::Item(item);
                if options.len() < OPTIONS && options.iter().all(|(known, _)| *known != next) {
                    options.push((next, score));
                }
                continue;
            };
            if !options.iter().any(|(next, _)| matches!(next, Next::Direction(_))) {
                options.push((Next::Direction([None; 2]), score));
            }
            for (next, _) in &mut options {
                if let Next::Direction(tokens) = next {
                    tokens[usize::from(is_positive)].get_or_insert(token);
                }
            }
        }
        let kind = |rank: usize, score: usize| Kind {
            structured,
            // A match back to the start is as sure as a long one.
            matched: if score / 2 == place.phrase.items.len() {
                LONG_MATCH
            } else {
                (score / 2).min(LONG_MATCH)
            },
            is_new_plan: place.is_new_plan,
            has_rival: options.get(rank + 1).is_some_and(|rival| rival.1 / 2 == score / 2),
            is_fallback: rank > 0,
        };
        (0..).zip(&options).map(|(rank, &(next, score))| (next, kind(rank, score))).collect()
    }

    /// Items that have followed such a place, with their scores, the best first.
    fn matches(&self, place: &Place) -> Vec<(Item, usize)> {
        let own = &place.phrase;
        let versions = self.versions.get(&place.field).into_iter().flatten();
        let earlier = versions
            .flat_map(|version| (version.start..version.items.len()).map(move |at| (version, at)));
        // Prose repeats its own words, as a subtask does its reasoning's.
        let own_prose =
            (0..own.items.len()).filter(|_| !place.field.structured).map(|at| (own, at));
        let scored = earlier
            .chain(own_prose)
            .map(|(version, at)| (version.items[at], score(own, version, at)));
        let least = usize::from(!place.field.structured && own.items.len() > own.start);
        let mut matches: Vec<_> = scored.filter(|(_, score)| *score > least).collect();
        matches.sort_by_key(|(_, score)| Reverse(*score));
        if !place.field.structured {
            matches.extend(self.common.iter().map(|&token| (Item::Word(token), 0)));
        }
        matches
    }

    fn count_words(&mut self) {
        let prose = self.versions.iter().filter(|(field, _)| !field.structured);
        let mut counts = HashMap::<Token, usize>::new();
        for version in prose.flat_map(|(_, versions)| versions) {
            for item in &version.items[version.start..] {
                if let Item::Word(token) = item {
                    *counts.entry(*token).or_default() += 1;
                }
            }
        }
        self.common = counts.keys().copied().collect();
        self.common.sort_by_key(|token| (Reverse(counts[token]), *token));
        self.common.truncate(OPTIONS);
    }
}

/// Twice the items that match going back from `at` in `version`, plus one if that place is as far
/// into its field as `own` is.
fn score(own: &Phrase, version: &Phrase, at: usize) -> usize {
    let backwards = own.items.iter().rev().zip(version.items[..at].iter().rev());
    let matched = backwards.take_while(|(own, theirs)| own == theirs).count();
    2 * matched + usize::from(at + own.start == own.items.len() + version.start)
}

impl Kind {
    /// Where the record starts from; it counts as two guesses.
    fn prior(self) -> f32 {
        let alone = if self.structured { 0.98 } else { [0.05, 0.3, 0.6, 0.8, 0.97][self.matched] };
        alone * if self.has_rival { 0.7 } else { 1.0 } * if self.is_fallback { 0.6 } else { 1.0 }
    }
}
