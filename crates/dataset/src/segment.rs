//! Cuts an episode where its motion changes cluster, or its gripper is told something new.

use serde::{Deserialize, Serialize};
use tendon_types::ToolState;

use super::{Episode, hdbscan};

/// How far apart two steps of an episode are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Distance {
    /// Emma-X's code: one norm over position and angles, plus 1/30 a step
    #[default]
    Code,
    /// Its paper: a norm for each, plus 0.03 a step
    Paper,
}

impl Distance {
    fn between(self, states: &[ToolState], i: usize, j: usize) -> f64 {
        let squares = |axes: std::ops::Range<usize>| -> f64 {
            axes.map(|axis| (states[i][axis] - states[j][axis]).powi(2)).sum()
        };
        let steps = i.abs_diff(j) as f64;
        match self {
            Self::Code => squares(0..6).sqrt() + steps / 30.0,
            Self::Paper => squares(0..3).sqrt() + squares(3..6).sqrt() + 0.03 * steps,
        }
    }
}

/// The step at which each segment starts.
pub fn starts(episode: &Episode, distance: Distance) -> Vec<usize> {
    let clusters =
        hdbscan::labels(episode.actions.len(), |i, j| distance.between(&episode.states, i, j));
    // As in Emma-X's code, noise keeps the label before it, and leading noise takes label 0.
    let (mut label, mut previous, mut starts) = (0, None, Vec::new());
    for (step, cluster) in clusters.into_iter().enumerate() {
        label = cluster.unwrap_or(label);
        let now = Some((label, episode.is_open(step)));
        if std::mem::replace(&mut previous, now) != now {
            starts.push(step);
        }
    }
    starts
}
