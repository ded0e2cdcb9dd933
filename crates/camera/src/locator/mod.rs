//! Follows the gripper from one frame to the next.
//!
//! Each patch of a frame has odds that the fingertips are in it. The hand model gives the first
//! odds from that frame alone. They rise where the frame looks like the hand as it was last seen,
//! and fall with the distance from where it is expected. All odds here are natural logarithms,
//! and distances are in patches.

mod affine_fit;
mod hand_model;
mod odds;
mod sighting;

use nalgebra::Point3;

use crate::Features;
use affine_fit::AffineFit;
pub use hand_model::HandModel;
use hand_model::is_at_top_edge;
pub use odds::Located;
use odds::{Odds, Peak};
use sighting::LastSighting;

/// A run stops at this many frames in a row without the gripper, and the locator forgets it.
pub const MOST_MISSES: u32 = 3;
/// The least odds that count as the gripper in one frame by itself. They are below even, since
/// the model is less sure of a scene that it has never seen.
const FOUND: f32 = -1.5;
/// The same where the gripper is expected, which sets false candidates far lower.
const FOLLOWED: f32 = -2.5;
/// From these odds the frame by itself is believed, wherever the hand was last.
const SURE: f32 = 1.0;
/// From these, something that has moved is taken in place of something that has not.
const EVEN: f32 = 0.0;
/// By how much a sure candidate must lead to be taken in place of the one being followed.
const LEAD: f32 = 3.0;
/// The spread of a step in the picture: a sixth of its width.
const STEP_SPREAD: f64 = 4.0;
/// The spread about a place that the joints give.
const JOINTS_SPREAD: f64 = 2.5;
/// The most that an unexpected place counts against a candidate. One step may cross the picture.
const MOST_SURPRISE: f32 = 2.0;

/// What the joints say of a frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hint {
    /// The fingertips in the base frame, in metres.
    pub tool: Option<Point3<f64>>,
    /// Where a calibrated camera shows them, in shares of the frame's width and height.
    pub place: Option<[f64; 2]>,
}

/// Finds the gripper in each of an episode's frames.
#[derive(Clone, Debug)]
pub struct HandTracker {
    model: HandModel,
    last: Option<LastSighting>,
    misses: u32,
    fit: AffineFit,
}

impl HandTracker {
    /// One that has seen no frame yet.
    pub fn new(model: HandModel) -> Self {
        Self { model, last: None, misses: 0, fit: AffineFit::default() }
    }

    /// Forgets all that it has seen.
    pub fn restart(&mut self) {
        self.last = None;
        self.fit = AffineFit::default();
    }

    /// Seeks the gripper in the next frame. The place is always that of something in this frame.
    pub fn search(&self, features: &Features, hint: Hint) -> Located {
        let odds = self.model.odds(features);
        let alone = odds.peak();
        let mut informed = odds.clone();
        if let Some(last) = &self.last {
            informed.add(&last.resemblance(features));
        }
        let near = |expected: [f64; 2], spread: f64| {
            informed.less_surprise(expected, spread, MOST_SURPRISE).peak().against(FOLLOWED)
        };
        if let Some(expected) = hint.place {
            // A clear hand elsewhere is still found, so that the caller can name a bumped camera.
            return near(expected, JOINTS_SPREAD);
        }
        let Some(last) = &self.last else {
            // Episodes often begin with only the fingertips in view, which give little to go on.
            let is_expected = is_at_top_edge(odds.grid, odds.grid.patch_at(alone.place));
            return alone.against(if is_expected { FOLLOWED } else { FOUND });
        };
        // A young fit may be wrong, so it can find the hand but cannot lose it.
        let by_joints = (hint.tool.and_then(|tool| self.fit.expect(tool)))
            .map(|(expected, doubt)| near(expected, JOINTS_SPREAD + doubt * STEP_SPREAD))
            .filter(|found| found.place.is_some());
        let followed = by_joints.unwrap_or_else(|| near(last.place, STEP_SPREAD));
        match overrules(alone, followed, &odds, |place| last.has_changed(features, place)) {
            true => alone.against(FOUND),
            false => followed,
        }
    }

    /// Takes note of where the gripper was in that frame, if anywhere.
    pub fn remember(&mut self, features: Features, place: Option<[f64; 2]>, hint: Hint) {
        let Some(place) = place else {
            self.misses += 1;
            if self.misses >= MOST_MISSES {
                self.restart();
            }
            return;
        };
        self.misses = 0;
        self.last = Some(LastSighting { features, place });
        if let Some(tool) = hint.tool {
            self.fit.add(tool, place);
        }
    }
}

/// Whether the best candidate of the frame by itself is to be taken in place of the followed one.
/// Without this, a look-alike that was once taken for the hand would be followed for good.
fn overrules(
    alone: Peak,
    followed: Located,
    odds: &Odds,
    has_changed: impl Fn([f64; 2]) -> bool,
) -> bool {
    let Some(place) = followed.place else { return alone.odds >= SURE };
    let is_far_ahead = alone.odds >= SURE.max(odds.around(place).odds + LEAD);
    let is_what_moved = alone.odds >= EVEN && has_changed(alone.place) && !has_changed(place);
    is_far_ahead || is_what_moved
}
