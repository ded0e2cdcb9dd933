//! Chooses how many guesses to check in a pass, from what each batch width costs here.

use serde::{Deserialize, Serialize};

use crate::draft::Guess;

/// The batch widths on offer. Kernels favour multiples of four.
pub const WIDTHS: [usize; 11] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48];

/// The time of a pass at each of [`WIDTHS`], in any one unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassCosts(pub [f64; WIDTHS.len()]);

impl PassCosts {
    /// A typical curve, for runs that must not depend on a timer.
    pub fn typical() -> Self {
        Self(WIDTHS.map(|width| 1.0 + width as f64 / 12.0))
    }

    /// Moves a width's cost a little toward a pass just timed, as heat and load change.
    pub fn observe(&mut self, width: usize, cost: f64) {
        if let Some(index) = WIDTHS.iter().position(|&offered| offered == width) {
            // One pass that lost its core must not bar a width for good.
            self.0[index] += 0.1 * (cost.min(1.5 * self.0[index]) - self.0[index]);
        }
    }

    /// How many of the guesses to check now, so that all of them take the least expected time.
    /// After a miss, the rest are assumed to be as good as before.
    pub fn best_draft(&self, guesses: &[Guess]) -> usize {
        // `to_go[i]` is the time left once `i` of these tokens are settled.
        let mut to_go = vec![0.0; guesses.len() + 2];
        let mut best_draft = 0;
        for at in (0..=guesses.len()).rev() {
            let (mut drafted, mut all_right, mut after_misses) = (0, 1.0, 0.0);
            to_go[at] = f64::INFINITY;
            for (width, cost) in WIDTHS.into_iter().zip(self.0) {
                while drafted < width - 1 && at + drafted < guesses.len() {
                    let chance = guesses[at + drafted].chance;
                    drafted += 1;
                    after_misses += all_right * (1.0 - chance) * to_go[at + drafted];
                    all_right *= chance;
                }
                let expected = cost + after_misses + all_right * to_go[at + drafted + 1];
                if expected < to_go[at] {
                    (to_go[at], best_draft) = (expected, drafted);
                }
            }
        }
        best_draft
    }
}
