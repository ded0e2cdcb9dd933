//! Guesses pixels, movements and actions from the last answer's and from each other.
//!
//! A value has a few likely centres: the distance still to go is the last one less the last move,
//! and an action is some share of that distance. Around each are curves of several widths. How
//! much each curve counts is learnt from the model's answers.

use std::array;

use tendon_model::{ACTION_BINS, Token};
use tendon_types::Action;

use super::place::{Digits, MAX_DIGITS, Place, Values};
use crate::actions::ActionScale;

const CENTRES: usize = 4;
/// In pixels, millimetres, degrees or bins. The first is for a value that is repeated exactly.
const WIDTHS: [f32; 5] = [0.06, 0.7, 2.5, 9.0, 35.0];
const CURVES: usize = CENTRES * WIDTHS.len();
/// What each value that is learnt leaves of the weight of those before it.
const MEMORY: f32 = 0.98;
/// A weight that every curve keeps, so that one which has long been useless can come back.
const LEAST_WEIGHT: f32 = 0.04;

/// Values that behave alike.
#[derive(Clone, Copy)]
enum Family {
    Pixel,
    Distance,
    Angle,
    Shift,
    ForeseenShift,
    Turn,
    Grip,
}

/// What one value may be.
pub struct Forecast {
    family: Family,
    is_new_plan: bool,
    centres: [f32; CURVES],
    weights: [f32; CURVES],
}

/// What earlier answers' values were.
pub struct Forecaster {
    scale: ActionScale,
    last: Values,
    /// The pixels in the last prompt and in this one.
    grippers: [[f32; 2]; 2],
    /// For each family, in an old plan and in a new one.
    weights: [[[f32; CURVES]; 2]; 7],
}

impl Forecaster {
    pub fn new(scale: ActionScale) -> Self {
        Self {
            scale,
            last: Values::default(),
            grippers: [[0.0; 2]; 2],
            weights: [[[0.0; CURVES]; 2]; 7],
        }
    }

    /// Follows the answer `last` with one to a prompt that has this pixel.
    pub fn begin_answer(&mut self, last: Values, gripper: [i32; 2]) {
        self.last = last;
        self.grippers = [self.grippers[1], gripper.map(|pixel| pixel as f32)];
    }

    /// For the number that is being written at `place`, or else the next.
    pub fn number(&self, place: &Place) -> Forecast {
        if place.direction.is_some() {
            return self.clause(place, place.values.clauses.len());
        }
        let axis = place.values.pixel.len() % 2;
        let [then, now] = self.grippers.map(|pixel| pixel[axis]);
        let last = self.last.pixel.get(axis).copied().unwrap_or(now);
        self.forecast(Family::Pixel, place, [last, now, last + now - then, last])
    }

    /// For the movement's clause with this index.
    pub fn clause(&self, place: &Place, axis: usize) -> Forecast {
        let last = self.last.clauses.get(axis).copied().unwrap_or_default();
        if axis >= 3 {
            return self.forecast(Family::Angle, place, [last, 0.0, last, last]);
        }
        let moves = self.last.actions.iter().skip(axis).step_by(7);
        let moved: f32 = moves.map(|&token| self.millimetres(axis, token)).sum();
        self.forecast(Family::Distance, place, [last - moved, last, 0.0, 3.0 * moved])
    }

    /// For the next action token's id, which the model may have `foreseen` after other guesses.
    pub fn action(&self, place: &Place, foreseen: Option<Token>) -> Forecast {
        let Values { actions, clauses, .. } = &place.values;
        let axis = actions.len() % 7;
        let token_for = |value: f32| self.scale.encode(&Action([f64::from(value); 7]))[axis] as f32;
        let still = token_for(0.0);
        let answers = [&self.last.actions, actions].into_iter();
        let before = answers.flat_map(|actions| actions.iter().skip(axis).step_by(7));
        let last = before.last().map_or(still, |&token| token as f32);
        let (family, centres) = match axis {
            0..3 => {
                let to_go = clauses.get(axis).map_or(0.0, |millimetres| millimetres / 1e3);
                let planned = token_for(to_go * self.share(&place.values));
                match foreseen.filter(|token| self.scale.tokens.contains(token)) {
                    Some(own) => (Family::ForeseenShift, [last, still, planned, own as f32]),
                    None => (Family::Shift, [last, still, planned, token_for(to_go)]),
                }
            }
            3..6 => (Family::Turn, [last, still, (last + still) / 2.0, last]),
            _ => (Family::Grip, [last, still, token_for(1.0), last]),
        };
        self.forecast(family, place, centres)
    }

    /// Shifts weight to the curves that explain `value`.
    pub fn learn(&mut self, forecast: &Forecast, value: f32) {
        let (below, above) = (forecast.each_below(value - 0.5), forecast.each_below(value + 0.5));
        let shares: [f32; CURVES] = array::from_fn(|curve| above[curve] - below[curve]);
        let total = shares.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        let weights =
            &mut self.weights[forecast.family as usize][usize::from(forecast.is_new_plan)];
        for (weight, share) in weights.iter_mut().zip(shares) {
            *weight = MEMORY * *weight + share / total;
        }
    }

    /// Each action token's chance. The outermost take all that lies beyond them.
    pub fn bins(&self, forecast: &Forecast) -> impl Iterator<Item = (Token, f32)> {
        let first = self.scale.tokens.start;
        let mut below = 0.0;
        (0..ACTION_BINS as Token).map(move |bin| {
            let is_last = bin + 1 == ACTION_BINS as Token;
            let up_to = if is_last { 1.0 } else { forecast.below((first + bin) as f32 + 0.5) };
            (first + bin, up_to - std::mem::replace(&mut below, up_to))
        })
    }

    /// The share of the distance to go that an action covers, going mostly by this answer's axes.
    fn share(&self, values: &Values) -> f32 {
        let (mut covered, mut planned) = (0.0, f32::EPSILON);
        for (values, weight) in [(&self.last, 0.2), (values, 1.0)] {
            for (axis, (&token, to_go)) in
                values.actions.iter().zip(&values.clauses).take(3).enumerate()
            {
                covered += weight * to_go * self.millimetres(axis, token);
                planned += weight * to_go * to_go;
            }
        }
        covered / planned
    }

    fn millimetres(&self, axis: usize, token: Token) -> f32 {
        1e3 * self.scale.decode(&[token; 7])[axis] as f32
    }

    fn forecast(&self, family: Family, place: &Place, centres: [f32; CENTRES]) -> Forecast {
        let is_new_plan = place.is_new_plan;
        let weights = self.weights[family as usize][usize::from(is_new_plan)]
            .map(|weight| weight + LEAST_WEIGHT);
        let total: f32 = weights.iter().sum();
        Forecast {
            family,
            is_new_plan,
            centres: array::from_fn(|curve| centres[curve / WIDTHS.len()]),
            weights: weights.map(|weight| weight / total),
        }
    }
}

impl Forecast {
    /// The chance of a value under `bound`.
    pub fn below(&self, bound: f32) -> f32 {
        self.each_below(bound).iter().sum()
    }

    /// After `digits`, the chance of each digit, and that of the number's end.
    pub fn after(&self, digits: Digits, direction: Option<bool>) -> ([f32; 10], f32) {
        let sign = if direction == Some(false) { -1.0 } else { 1.0 };
        let between = |low: u32, high: u32| {
            let edge = |size: u32| self.below(sign * (size as f32 - 0.5).max(0.0));
            (edge(high) - edge(low)).abs()
        };
        let so_far = u32::from(digits.value);
        let digit = |digit: usize| {
            let start = 10 * so_far + digit as u32;
            // No number goes on from a leading zero.
            let room = if start == 0 { 1 } else { MAX_DIGITS - digits.count };
            let is_barred = digits.count > 0 && so_far == 0;
            let places = (0..room).filter(|_| !is_barred).map(|more| 10u32.pow(more.into()));
            places.map(|place| between(start * place, (start + 1) * place)).sum::<f32>()
        };
        let next: [f32; 10] = array::from_fn(digit);
        let end = if digits.count == 0 { 0.0 } else { between(so_far, so_far + 1) };
        let total = (next.iter().sum::<f32>() + end).max(f32::MIN_POSITIVE);
        (next.map(|chance| chance / total), end / total)
    }

    /// Student's t with two degrees of freedom: its tails are long, and it needs only a root.
    fn each_below(&self, bound: f32) -> [f32; CURVES] {
        array::from_fn(|curve| {
            let apart = (bound - self.centres[curve]) / WIDTHS[curve % WIDTHS.len()];
            self.weights[curve] * (0.5 + 0.5 * apart / (1.0 + apart * apart).sqrt())
        })
    }
}
