//! A small network on top of the features, which knows the WidowX's hand and wrist.
//!
//! Each patch's features are reduced to a few parts. The odds that the fingertips are in a patch
//! are a weighted sum of the parts in the patches around it.

use super::odds::Odds;
use crate::Features;
use crate::features::{dot, offsets};

/// Names the network under it, its grid and this layout.
const HEADER: &str = "tendon-hand 1";
/// How many patches to each side have a say.
const REACH: isize = 3;

/// The weights.
#[derive(Clone, Debug)]
pub struct HandModel {
    bias: f32,
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
struct Part {
    bias: f32,
    direction: Vec<f32>,
    /// What it counts for at each offset from the fingertips, row by row.
    layout: Vec<f32>,
}

impl HandModel {
    /// Reads the text that `calibration/hand/train.py` writes, for features of this `width`: the
    /// header, the bias, and a line for each part. `#` begins a comment.
    pub fn parse(text: &str, width: usize) -> Option<Self> {
        let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let number = |text: &str| text.parse().ok().filter(|number: &f32| number.is_finite());
        lines.next().filter(|line| *line == HEADER)?;
        let bias = number(lines.next()?)?;
        let part = |line: &str| {
            let numbers = line.split_whitespace().map(number).collect::<Option<Vec<_>>>()?;
            let (&bias, weights) = numbers.split_first()?;
            let (direction, layout) = weights.split_at_checked(width)?;
            (layout.len() == offsets(REACH).count()).then(|| Part {
                bias,
                direction: direction.into(),
                layout: layout.into(),
            })
        };
        let parts = lines.map(part).collect::<Option<Vec<_>>>()?;
        (!parts.is_empty()).then_some(Self { bias, parts })
    }

    pub(super) fn odds(&self, features: &Features) -> Odds {
        let grid = features.grid();
        let mut patches = vec![self.bias; features.patches().len()];
        for Part { bias, direction, layout } in &self.parts {
            let strength = |patch: &Vec<f32>| (dot(patch, direction) + bias).max(0.0);
            let strengths: Vec<_> = features.patches().iter().map(strength).collect();
            for (offset, weight) in offsets(REACH).zip(layout) {
                for (patch, odds) in patches.iter_mut().enumerate() {
                    *odds += grid.beside(patch, offset).map_or(0.0, |at| weight * strengths[at]);
                }
            }
        }
        Odds { grid, patches }
    }
}
