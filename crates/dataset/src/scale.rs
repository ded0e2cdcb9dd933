//! The range of actions that the tokens span, and the actions that lie outside it.

use std::array;

use anyhow::ensure;
use tendon_model::ActionStatistics;
use tendon_types::Action;

use super::batch::gather;
use super::episode::rounded;
use super::spread::Spread;
use super::{Stored, Tally};

/// An axis that never moves still needs a range. In metres or radians.
const LEAST_RANGE: f64 = 0.002;
/// An action is far outside this far past the scale's edge, as a share of the scale. By
/// definition, one action in fifty lies a little outside a dataset's own scale.
const MARGIN: f64 = 0.25;
/// To lose less than this changes no move, however narrow the scale: metres, and radians.
const HARMLESS: [f64; 2] = [0.002, 0.02];

/// The 1st and 99th percentiles of the actions. Broken episodes are left out.
pub fn statistics(episodes: &[Stored]) -> anyhow::Result<ActionStatistics> {
    let mut axes: [Spread; 6] = Default::default();
    each_action(episodes, |action| {
        axes.iter_mut().zip(action.iter()).for_each(|(spread, &value)| spread.add(value));
    })?;
    let mut statistics =
        ActionStatistics { q01: [0.0; 7], q99: [1.0; 7], mask: array::from_fn(|axis| axis < 6) };
    for (axis, spread) in axes.iter().enumerate() {
        let (low, high) = (spread.quantile(0.01), spread.quantile(0.99));
        let margin = (LEAST_RANGE - (high - low)).max(0.0) / 2.0;
        [statistics.q01[axis], statistics.q99[axis]] = rounded([low - margin, high + margin]);
    }
    Ok(statistics)
}

/// Counts all the actions, and those with a value outside the scale, which the tokens give as its
/// edge. Refuses a scale on which most actions would teach another move.
pub fn clipping(episodes: &[Stored], scale: &ActionStatistics) -> anyhow::Result<(usize, usize)> {
    let (mut actions, mut clipped, mut changed) = (0, 0, 0);
    each_action(episodes, |action| {
        let excess = excess(action, scale);
        actions += 1;
        clipped += usize::from(excess.iter().any(|&lost| lost > 0.0));
        changed += usize::from((0..6).any(|axis| excess[axis] > HARMLESS[axis / 3]));
    })?;
    ensure!(
        2 * changed <= actions,
        "{clipped} of {actions} actions would be clipped to that model's range; leave out --scale-of, and the trained model gets the dataset's own"
    );
    Ok((actions, clipped))
}

pub(super) fn is_far_outside(action: &Action, scale: &ActionStatistics) -> bool {
    let excess = excess(action, scale);
    (0..6).any(|axis| excess[axis] > MARGIN * (scale.q99[axis] - scale.q01[axis]))
}

/// How far past the scale's edge each value is. Negative inside it.
fn excess(action: &Action, scale: &ActionStatistics) -> [f64; 6] {
    array::from_fn(|axis| (scale.q01[axis] - action[axis]).max(action[axis] - scale.q99[axis]))
}

fn each_action(episodes: &[Stored], mut add: impl FnMut(&Action) + Send) -> anyhow::Result<Tally> {
    // Labelling names a broken one.
    let actions = |stored: &Stored| Ok(stored.episode().unwrap_or_default().actions);
    gather(episodes, actions, |actions| {
        actions.iter().for_each(&mut add);
        true
    })
}
