//! The range of actions that the tokens span, and the actions that lie outside it.

use std::array;
use std::sync::Mutex;

use anyhow::ensure;
use tendon_model::ActionStatistics;
use tendon_types::Action;

use super::episode::rounded;
use super::spread::Spread;
use super::{Stored, in_parallel};

/// An axis that never moves still needs a range. In metres or radians.
const LEAST_RANGE: f64 = 0.002;
/// An action is far outside this far past the scale's edge, as a share of the scale. By
/// definition, one action in fifty lies a little outside a dataset's own scale.
const MARGIN: f64 = 0.25;
/// To lose less than this changes no move, however narrow the scale: metres, and radians.
const HARMLESS: [f64; 2] = [0.002, 0.02];

/// How a scale fits a dataset.
#[derive(Clone, Copy, Default)]
pub struct Clipping {
    /// All the actions.
    pub actions: usize,
    /// Those with a value outside the scale, which the tokens give as its edge.
    pub clipped: usize,
    /// Those that are another move once clipped.
    changed: usize,
}

/// The 1st and 99th percentiles of the actions. Broken episodes are left out.
pub fn statistics(episodes: &[Stored]) -> anyhow::Result<ActionStatistics> {
    let axes = gather(episodes, |axes: &mut [Spread; 6], action| {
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

/// Refuses a scale on which most actions would teach another move.
pub fn clipping(episodes: &[Stored], scale: &ActionStatistics) -> anyhow::Result<Clipping> {
    let found = gather(episodes, |found: &mut Clipping, action| {
        let excess = excess(action, scale);
        found.actions += 1;
        found.clipped += usize::from(excess.iter().any(|&lost| lost > 0.0));
        found.changed += usize::from((0..6).any(|axis| excess[axis] > HARMLESS[axis / 3]));
    })?;
    ensure!(
        2 * found.changed <= found.actions,
        "{} of {} actions would be clipped to that model's range; leave out --scale-of, and the trained model gets the dataset's own",
        found.clipped,
        found.actions
    );
    Ok(found)
}

pub(super) fn is_far_outside(action: &Action, scale: &ActionStatistics) -> bool {
    let excess = excess(action, scale);
    (0..6).any(|axis| excess[axis] > MARGIN * (scale.q99[axis] - scale.q01[axis]))
}

/// How far past the scale's edge each value is. Negative inside it.
fn excess(action: &Action, scale: &ActionStatistics) -> [f64; 6] {
    array::from_fn(|axis| (scale.q01[axis] - action[axis]).max(action[axis] - scale.q99[axis]))
}

fn gather<T: Default + Send>(
    episodes: &[Stored],
    add: impl Fn(&mut T, &Action) + Sync,
) -> anyhow::Result<T> {
    let total = Mutex::new(T::default());
    in_parallel(episodes, |stored| {
        // Labelling names a broken one.
        let Ok(episode) = stored.episode() else { return Ok(false) };
        let mut total = total.lock().expect("adding does not panic");
        episode.actions.iter().for_each(|action| add(&mut total, action));
        Ok(true)
    })?;
    Ok(total.into_inner().expect("adding does not panic"))
}
