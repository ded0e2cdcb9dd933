//! Action tokens and the displacements that they stand for.

use std::{array, ops::Range};

use serde::Serialize;
use tendon_model::{ActionStatistics, Token};
use tendon_types::Action;

/// One model's scale for actions. A higher id means a lower value.
#[derive(Clone, Debug)]
pub struct ActionScale {
    /// The ids of the bins.
    pub tokens: Range<Token>,
    /// The range that they span.
    pub statistics: ActionStatistics,
}

impl ActionScale {
    /// The centres of the tokens' bins. Panics unless all are action tokens.
    pub fn decode(&self, tokens: &[Token; 7]) -> Action {
        let ActionStatistics { q01, q99, mask } = &self.statistics;
        Action(array::from_fn(|axis| {
            assert!(self.tokens.contains(&tokens[axis]));
            // 256 edges make 255 bins, so the last two ids share one.
            let bin = (self.tokens.end - 1 - tokens[axis]).min(254);
            let unit = f64::from(2 * bin + 1) / 255.0 - 1.0;
            if mask[axis] { q01[axis] + (unit + 1.0) / 2.0 * (q99[axis] - q01[axis]) } else { unit }
        }))
    }

    /// The tokens that training would label an action with.
    pub fn encode(&self, action: &Action) -> [Token; 7] {
        let ActionStatistics { q01, q99, mask } = &self.statistics;
        array::from_fn(|axis| {
            let scaled = 2.0 * (action[axis] - q01[axis]) / (q99[axis] - q01[axis]) - 1.0;
            let unit = if mask[axis] { scaled } else { action[axis] }.clamp(-1.0, 1.0);
            self.tokens.end - 1 - ((unit + 1.0) / 2.0 * 255.0) as Token
        })
    }
}

/// How far apart two models' actions are, over several steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Difference {
    /// Pairs of actions compared.
    pub compared: usize,
    /// Distance between the two translations.
    pub mean_mm: f64,
    /// The largest such distance.
    pub max_mm: f64,
    /// Length of the difference between the two sets of angles.
    pub mean_degrees: f64,
    /// The largest such length.
    pub max_degrees: f64,
    /// Pairs in which one opens the gripper and the other closes it.
    pub gripper_flips: usize,
}

impl Difference {
    /// Sums up pairs of actions.
    pub fn between(pairs: impl IntoIterator<Item = (Action, Action)>) -> Self {
        let mut all = Self::default();
        for (a, b) in pairs {
            let length =
                |axes: Range<usize>| axes.map(|i| (a[i] - b[i]).powi(2)).sum::<f64>().sqrt();
            let (mm, degrees) = (1000.0 * length(0..3), length(3..6).to_degrees());
            all.compared += 1;
            all.mean_mm += (mm - all.mean_mm) / all.compared as f64;
            all.mean_degrees += (degrees - all.mean_degrees) / all.compared as f64;
            all.max_mm = all.max_mm.max(mm);
            all.max_degrees = all.max_degrees.max(degrees);
            all.gripper_flips += usize::from((a[6] < 0.5) != (b[6] < 0.5));
        }
        all
    }
}
