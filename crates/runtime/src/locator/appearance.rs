//! The appearance detector: the network's features, the tracker, and a rig's own exemplar.

use std::path::Path;
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::Context;
use image::RgbImage;
use tendon_camera::{Exemplar, Features, HandModel, HandTracker, Hint, Located, distance};
use tendon_model::dino::{Detail, WIDTH};

use super::{DinoWorker, Expectation, Finding};

const MAX_HAND_MODEL_BYTES: u64 = 1024 * 1024;

/// Each frame gets a coarse look. Only if that fails does an exemplar get a fine one.
pub struct Appearance {
    worker: DinoWorker,
    /// `None` to try an exemplar by itself.
    tracker: Option<HandTracker>,
    exemplar: Option<Exemplar>,
    expectation: Expectation,
    /// The coarse look's features and result, while the fine one is under way.
    first_look: Option<(Features, Located)>,
}

/// The hand model that comes with Tendon.
pub fn built_in_hand() -> HandModel {
    HandModel::parse(include_str!("../../../../calibration/hand/model.txt"), WIDTH)
        .expect("a test reads it")
}

/// One that the user has trained.
pub fn read_hand_model(path: &Path) -> anyhow::Result<HandModel> {
    HandModel::parse(&tendon_host::read_text(path, MAX_HAND_MODEL_BYTES)?, WIDTH).with_context(
        || format!("{} is no hand model of this version; train it again", path.display()),
    )
}

impl Appearance {
    /// With no `hand` model, only the exemplar is tried.
    pub fn new(worker: DinoWorker, hand: Option<HandModel>, exemplar: Option<Exemplar>) -> Self {
        let tracker = hand.map(HandTracker::new);
        Self { worker, tracker, exemplar, expectation: Expectation::default(), first_look: None }
    }

    /// For a frame's raw features.
    pub fn worker(&mut self) -> &mut DinoWorker {
        &mut self.worker
    }

    pub(super) fn description(&self) -> String {
        let own = if self.exemplar.is_some() { " and your own exemplar" } else { "" };
        format!("appearance (the built-in hand model{own}; {})", self.worker.description)
    }

    pub(super) fn restart(&mut self) {
        self.tracker.iter_mut().for_each(HandTracker::restart);
    }

    pub(super) fn begin(&mut self, frame: &RgbImage, expectation: Expectation) {
        self.expectation = expectation;
        self.first_look = None;
        self.worker
            .begin(frame, if self.tracker.is_some() { Detail::Coarse } else { Detail::Fine });
    }

    pub(super) fn poll(
        &mut self,
        frame: &RgbImage,
        wait: Duration,
    ) -> Poll<anyhow::Result<Finding>> {
        let features = ready!(self.worker.poll(wait))?;
        let size = [frame.width(), frame.height()].map(f64::from);
        let in_pixels = |[x, y]: [f64; 2]| [x * size[0], y * size[1]];
        let Expectation { tool, pixel: expected } = self.expectation;
        let hint = Hint { tool, place: expected.map(|([x, y], _)| [x / size[0], y / size[1]]) };
        let is_good = |located: &Located| {
            located.place.map(in_pixels).is_some_and(|pixel| {
                expected.is_none_or(|(expected, allowed)| distance(pixel, expected) <= allowed)
            })
        };
        let by_exemplar =
            |features: &Features| self.exemplar.as_ref().map(|own| own.search(features));

        let located = match (&mut self.tracker, self.first_look.take()) {
            (None, _) => by_exemplar(&features).unwrap_or(Located { place: None, score: 0.0 }),
            (Some(tracker), None) => {
                let located = tracker.search(&features, hint);
                if !is_good(&located) && self.exemplar.is_some() {
                    self.first_look = Some((features, located));
                    self.worker.begin(frame, Detail::Fine);
                    return Poll::Pending;
                }
                tracker.remember(features, located.place.filter(|_| is_good(&located)), hint);
                located
            }
            (Some(tracker), Some((coarse, first))) => {
                let located =
                    by_exemplar(&features).filter(|own| own.place.is_some()).unwrap_or(first);
                tracker.remember(coarse, located.place.filter(|_| is_good(&located)), hint);
                located
            }
        };
        Poll::Ready(Ok(Finding { pixel: located.place.map(in_pixels), score: located.score }))
    }
}
