//! Finds one rig's fingers by how they looked in a few of its frames.
//!
//! Places here are shares of the frame's width and height, so that its size does not matter.

use crate::features::{dot, unit_sum};
use crate::{Features, Located, distance};

/// Patches that score within this of the best one vote on the place, so both fingers count.
const VOTING_BAND: f32 = 0.12;
/// Patches farther than this from the best one belong to something else.
const VOTING_RADIUS: f64 = 0.22;
/// The wrist looks much like a finger. Taking this much of it out of an exemplar tells them apart.
const LOOK_ALIKE_WEIGHT: f32 = 0.5;
/// How many of a frame's most finger-like patches, where there is no finger, make up the look-alike.
const LOOK_ALIKE_PATCHES: usize = 4;

/// The middle of the best match to `direction`, and its cosine.
fn best_match(features: &Features, direction: &[f32]) -> ([f64; 2], f64) {
    let place = |patch: usize| features.grid.place(patch);
    let scores: Vec<_> = features.patches().iter().map(|patch| dot(patch, direction)).collect();
    let best = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
    let votes = (0..scores.len())
        .filter(|&patch| distance(place(patch), place(best)) <= VOTING_RADIUS)
        .map(|patch| (patch, f64::from(scores[patch] - scores[best] + VOTING_BAND).max(0.0)));
    let total: f64 = votes.clone().map(|(_, weight)| weight).sum();
    let mean = |axis: usize| {
        votes.clone().map(|(patch, weight)| weight * place(patch)[axis]).sum::<f64>() / total
    };
    ([mean(0), mean(1)], f64::from(scores[best]))
}

/// One frame to learn from.
#[derive(Clone, Debug)]
pub struct Example {
    /// The frame.
    pub features: Features,
    /// The frame with the hand painted over, in each of several colours.
    pub covered: Vec<Features>,
    /// The middle of each finger.
    pub fingers: [[f64; 2]; 2],
    /// The point between the fingertips.
    pub tool: [f64; 2],
}

/// What fingers look like.
#[derive(Clone, Debug, PartialEq)]
pub struct Exemplar {
    /// A unit vector among the features.
    pub direction: Vec<f32>,
    /// The least cosine that counts as a finger.
    pub threshold: f64,
    /// From the middle of a match to the point between the fingertips.
    pub offset: [f64; 2],
}

impl Exemplar {
    /// `direction` may have any length but zero.
    pub fn new(direction: &[f32], threshold: f64, offset: [f64; 2]) -> Self {
        Self { direction: unit_sum([(1.0, direction)]), threshold, offset }
    }

    /// `None` unless it tells most of the examples from their covered copies.
    pub fn learn(examples: &[Example]) -> Option<Self> {
        let fingers: Vec<_> = (examples.iter())
            .flat_map(|example| example.fingers.map(|place| example.features.at(place)))
            .collect();
        let finger = unit_sum(fingers.iter().map(|values| (1.0, &values[..])));
        let covered = || examples.iter().flat_map(|example| &example.covered);
        let look_alike = unit_sum(covered().flat_map(|features| {
            let mut scored: Vec<_> =
                features.patches().iter().map(|patch| (dot(patch, &finger), &patch[..])).collect();
            scored.sort_by(|a, b| b.0.total_cmp(&a.0));
            scored.into_iter().take(LOOK_ALIKE_PATCHES).map(|(score, patch)| (score.powi(4), patch))
        }));
        let direction = unit_sum([(1.0, &finger[..]), (-LOOK_ALIKE_WEIGHT, &look_alike[..])]);

        let matches: Vec<_> =
            examples.iter().map(|e| best_match(&e.features, &direction)).collect();
        let present = quantile(matches.iter().map(|(_, score)| *score), 0.2)?;
        let absent = quantile(covered().map(|features| best_match(features, &direction).1), 0.9)?;
        let offset = |axis: usize| {
            let pairs = examples.iter().zip(&matches);
            quantile(pairs.map(|(example, (place, _))| example.tool[axis] - place[axis]), 0.5)
        };
        let offset = [offset(0)?, offset(1)?];
        // Nearer to the absent scores, because a new scene or a held object lowers the present ones.
        let threshold = absent + (present - absent) / 3.0;
        (present > absent + 0.05).then_some(Self { direction, threshold, offset })
    }

    /// The best match in a frame. Its score is a cosine.
    pub fn search(&self, features: &Features) -> Located {
        let (place, score) = best_match(features, &self.direction);
        let place = [0, 1].map(|axis| (place[axis] + self.offset[axis]).clamp(0.0, 1.0));
        Located { place: (score >= self.threshold).then_some(place), score }
    }
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied()
}
