//! The frame in which the gripper was last seen, and how like it a new frame is.

use crate::Features;
use crate::features::{dot, offsets};

/// In patches: the middle of the fingers and their rail from the fingertips, and their spread.
const HAND_MIDDLE: [f32; 2] = [0.0, -1.6];
const HAND_SPREAD: [f32; 2] = [1.6, 1.2];
/// The hand turns, and its fingers open, so each patch may slip to a neighbour at this cost in cosine.
const SLIP_COST: f32 = 0.04;
/// The same hand a step later has a mean cosine of about 0.85, and the best of the rest about 0.6.
const EVEN_LIKENESS: f32 = 0.72;
const ODDS_PER_COSINE: f32 = 15.0;
/// A likeness alone neither makes a hand nor rules one out: a wall stays alike, and a hand may turn.
const MOST_AGAINST: f32 = -2.0;
const MOST_IN_FAVOUR: f32 = 2.5;
/// Noise and a passing shadow leave a place more alike than this.
const UNCHANGED_LIKENESS: f32 = 0.93;

#[derive(Clone, Debug)]
pub(super) struct LastSighting {
    pub features: Features,
    pub place: [f64; 2],
}

impl LastSighting {
    /// For each patch of `frame`, the evidence that this same hand has its fingertips there.
    pub fn resemblance(&self, frame: &Features) -> Vec<f32> {
        let grid = frame.grid;
        let patches = 0..frame.patches().len();
        let mut parts = Vec::new();
        for (offset, weight, part) in self.hand_at(self.place) {
            let part = &self.features.patches()[part];
            let cosines: Vec<_> = frame.patches().iter().map(|patch| dot(patch, part)).collect();
            let best_near = |patch: usize| {
                let neighbours = offsets(1).filter_map(|slip| grid.beside(patch, slip));
                neighbours.map(|other| cosines[other] - SLIP_COST).fold(cosines[patch], f32::max)
            };
            parts.push((offset, weight, patches.clone().map(best_near).collect::<Vec<_>>()));
        }
        // Fingertips at the picture's edge say little of how the whole hand looks.
        let weight_at = |place| self.hand_at(place).map(|(_, weight, _)| weight).sum::<f32>();
        let least = MOST_AGAINST * weight_at(self.place) / weight_at([0.5, 0.5]);
        let evidence = |patch: usize| {
            let in_view = parts.iter().filter_map(|(offset, weight, cosines)| {
                Some((*weight, cosines[grid.beside(patch, *offset)?]))
            });
            ((mean(in_view) - EVEN_LIKENESS) * ODDS_PER_COSINE).clamp(least, MOST_IN_FAVOUR)
        };
        patches.map(evidence).collect()
    }

    /// Whether `frame` differs from this one where a hand with its fingertips at `place` would be.
    pub fn has_changed(&self, frame: &Features, place: [f64; 2]) -> bool {
        let cosine = |patch: usize| dot(&self.features.patches()[patch], &frame.patches()[patch]);
        mean(self.hand_at(place).map(|(_, weight, patch)| (weight, cosine(patch))))
            < UNCHANGED_LIKENESS
    }

    /// The patches of a hand: each one's offset from the fingertips, its weight and its number.
    fn hand_at(&self, place: [f64; 2]) -> impl Iterator<Item = ([i32; 2], f32, usize)> {
        let grid = self.features.grid;
        let tip = grid.patch_at(place);
        let hand = offsets(3).filter(|&[right, down]| right.abs() <= 2 && down <= 0);
        hand.filter_map(move |offset| {
            let spreads =
                |axis: usize| (offset[axis] as f32 - HAND_MIDDLE[axis]) / HAND_SPREAD[axis];
            let weight = (-(spreads(0).powi(2) + spreads(1).powi(2)) / 2.0).exp();
            Some((offset, weight, grid.beside(tip, offset)?))
        })
    }
}

/// Of values with their weights. Zero if there are none.
fn mean(terms: impl Iterator<Item = (f32, f32)>) -> f32 {
    let (mut sum, mut total) = (0.0, f32::MIN_POSITIVE);
    for (weight, value) in terms {
        sum += weight * value;
        total += weight;
    }
    sum / total
}
