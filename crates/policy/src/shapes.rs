//! The shapes of pass that a device is given, and what each costs.

use serde::{Deserialize, Serialize};

/// The batch widths that are timed. Kernels favour multiples of four.
pub const WIDTHS: [usize; 11] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48];
/// The most branches that a tree of guesses has, on a device where width is cheap.
pub const MOST_BRANCHES: usize = 32;

/// What passes may look like on one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shapes {
    /// The widths on offer, narrowest first, and the time of a pass at each, in any one unit.
    /// If there is only one, every pass is padded to it, so that the device can reuse its graph.
    pub costs: Vec<(usize, f64)>,
    /// The most branches of guesses in a pass.
    pub branches: usize,
}

impl Shapes {
    /// Any of [`WIDTHS`], at these costs.
    pub fn new(costs: [f64; WIDTHS.len()], branches: usize) -> Self {
        Self { costs: WIDTHS.into_iter().zip(costs).collect(), branches }
    }

    /// A typical CPU's, for runs that must not depend on a timer.
    pub fn typical() -> Self {
        Self::new(WIDTHS.map(|width| 1.0 + width as f64 / 12.0), 1)
    }

    /// An estimate for a 4-bit 7B model on an AGX Orin, in seconds, from others' measurements.
    pub fn orin() -> Self {
        let milliseconds = [38.0, 38.0, 38.0, 38.0, 38.0, 38.0, 40.5, 43.0, 47.5, 52.0, 68.5];
        Self::new(milliseconds.map(|cost| cost / 1e3), MOST_BRANCHES)
    }

    /// Whether it could have been measured.
    pub fn is_sound(&self) -> bool {
        let is_offer = |(width, cost): &(usize, f64)| WIDTHS.contains(width) && *cost > 0.0;
        !self.costs.is_empty() && self.costs.is_sorted() && self.costs.iter().all(is_offer)
    }

    /// Each of its widths, as the only one.
    pub fn each_fixed(&self) -> impl Iterator<Item = Self> {
        self.costs.iter().map(|&offer| Self { costs: vec![offer], branches: self.branches })
    }

    /// The width that every pass has, if one does.
    pub fn fixed_width(&self) -> Option<usize> {
        <[_; 1]>::try_from(&self.costs[..]).ok().map(|[(width, _)]| width)
    }

    /// The most guesses that a pass can hold.
    pub fn most_guesses(&self) -> usize {
        self.costs.last().map_or(0, |(width, _)| width - 1)
    }

    /// The time of a pass: that of the narrowest width that holds it.
    pub fn cost(&self, width: usize) -> f64 {
        self.costs
            .iter()
            .find(|(offered, _)| *offered >= width)
            .map_or(f64::INFINITY, |(_, cost)| *cost)
    }

    /// Moves a width's cost a little toward a pass just timed, as heat and load change.
    pub fn observe(&mut self, width: usize, seconds: f64) {
        if let Some((_, cost)) = self.costs.iter_mut().find(|(offered, _)| *offered == width) {
            // One pass that lost its core must not bar a width for good.
            *cost += 0.1 * (seconds.min(1.5 * *cost) - *cost);
        }
    }
}
