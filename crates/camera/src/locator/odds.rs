//! The odds that the fingertips are in each patch of a frame, as natural logarithms.

use crate::features::Grid;

/// In patches. Odds within this of the best patch are for the same hand, such as one for each finger.
const PEAK_RADIUS: f64 = 2.3;

#[derive(Clone, Debug)]
pub(super) struct Odds {
    pub grid: Grid,
    pub patches: Vec<f32>,
}

/// A candidate for the gripper.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peak {
    pub place: [f64; 2],
    pub odds: f32,
}

/// What was made of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Located {
    /// The point between the fingertips, in shares of the frame's width and height, if it was seen.
    pub place: Option<[f64; 2]>,
    /// From 0 to 1. From a half up, the gripper counts as seen.
    pub score: f64,
}

impl Odds {
    pub fn add(&mut self, evidence: &[f32]) {
        self.patches.iter_mut().zip(evidence).for_each(|(odds, evidence)| *odds += evidence);
    }

    /// Lowered as by a bell curve about `expected`, but nowhere by more than `most`.
    pub fn less_surprise(&self, expected: [f64; 2], spread: f64, most: f32) -> Self {
        let lowered = self.patches.iter().enumerate().map(|(patch, odds)| {
            let spreads = self.grid.apart(self.grid.place(patch), expected) / spread;
            odds - most.min((spreads * spreads / 2.0) as f32)
        });
        Self { grid: self.grid, patches: lowered.collect() }
    }

    pub fn peak(&self) -> Peak {
        let best = self.patches.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
        self.around(self.grid.place(best.map_or(0, |(patch, _)| patch)))
    }

    /// The candidate at about this place.
    pub fn around(&self, centre: [f64; 2]) -> Peak {
        let near = (self.patches.iter().enumerate())
            .map(|(patch, &odds)| (self.grid.place(patch), f64::from(odds).exp()))
            .filter(|&(place, _)| self.grid.apart(place, centre) < PEAK_RADIUS);
        let total: f64 = near.clone().map(|(_, weight)| weight).sum();
        let mean = |axis: usize| near.clone().map(|(at, weight)| at[axis] * weight / total).sum();
        Peak { place: [mean(0), mean(1)], odds: total.ln() as f32 }
    }
}

impl Peak {
    /// The gripper, if its odds reach `threshold`.
    pub fn against(self, threshold: f32) -> Located {
        let lead = f64::from(self.odds - threshold);
        Located { place: (lead >= 0.0).then_some(self.place), score: 1.0 / (1.0 + (-lead).exp()) }
    }
}
