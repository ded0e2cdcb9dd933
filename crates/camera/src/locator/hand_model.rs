//! A small network on top of the features, which knows the WidowX's hand and wrist.
//!
//! Each patch's features are reduced to a few parts. The odds that the fingertips are in a patch
//! are a weighted sum of the parts in the patches around it.

use super::odds::Odds;
use crate::Features;
use crate::features::{Grid, dot, offsets};

/// Names the network under it, its grid and this layout.
const HEADER: &str = "tendon-hand 1";
/// How many patches to each side have a say.
const REACH: i32 = 3;
/// In the top rows only the fingers can show, so those rows have a layout of their own.
const EDGE_ROWS: usize = 2;

/// The weights. Where there are two of a thing, the second is for the top edge.
#[derive(Clone, Debug)]
pub struct HandModel {
    biases: [f32; 2],
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
struct Part {
    bias: f32,
    direction: Vec<f32>,
    /// What it counts for at each offset from the fingertips, row by row.
    layouts: [Vec<f32>; 2],
}

impl HandModel {
    /// Reads the text that `calibration/hand/train.py` writes, for features of this `width`: the
    /// header, the biases, and a line for each part. `#` begins a comment.
    pub fn parse(text: &str, width: usize) -> Option<Self> {
        let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines.next().filter(|line| *line == HEADER)?;
        let biases = numbers(lines.next()?)?.try_into().ok()?;
        let part = |line: &str| {
            let numbers = numbers(line)?;
            let (&bias, weights) = numbers.split_first()?;
            let (direction, layouts) = weights.split_at_checked(width)?;
            let (inner, edge) = layouts.split_at_checked(offsets(REACH).count())?;
            let layouts = [inner.into(), edge.into()];
            (inner.len() == edge.len()).then(|| Part { bias, direction: direction.into(), layouts })
        };
        let parts = lines.map(part).collect::<Option<Vec<_>>>()?;
        (!parts.is_empty()).then_some(Self { biases, parts })
    }

    pub(super) fn odds(&self, features: &Features) -> Odds {
        let grid = features.grid;
        let strengths_of = |Part { bias, direction, .. }: &Part| -> Vec<f32> {
            features.patches().iter().map(|patch| (dot(patch, direction) + bias).max(0.0)).collect()
        };
        let strengths: Vec<_> = self.parts.iter().map(strengths_of).collect();
        let odds_at = |patch: usize| {
            let layout = usize::from(is_at_top_edge(grid, patch));
            let mut odds = self.biases[layout];
            for (index, offset) in offsets(REACH).enumerate() {
                let Some(other) = grid.beside(patch, offset) else { continue };
                for (part, strengths) in self.parts.iter().zip(&strengths) {
                    odds += part.layouts[layout][index] * strengths[other];
                }
            }
            odds
        };
        Odds { grid, patches: (0..features.patches().len()).map(odds_at).collect() }
    }
}

pub(super) fn is_at_top_edge(Grid([columns, _]): Grid, patch: usize) -> bool {
    patch / columns < EDGE_ROWS
}

fn numbers(line: &str) -> Option<Vec<f32>> {
    let number = |text: &str| text.parse().ok().filter(|number: &f32| number.is_finite());
    line.split_whitespace().map(number).collect()
}
