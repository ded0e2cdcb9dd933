//! The appearance detector: the network's features, the locator, and a rig's own exemplar.

use std::task::{Poll, ready};
use std::time::Duration;

use image::RgbImage;
use tendon_camera::{Exemplar, Features, GripperLocator, HandModel, Hint, Located, distance};
use tendon_model::dino::{Detail, WIDTH};

use super::Finding;
use super::network::Network;

/// What the joints say of a frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expectation {
    /// The fingertips in the base frame.
    pub tool: Option<nalgebra::Point3<f64>>,
    /// Their pixel in a calibrated camera, and how many pixels from it they may be found.
    pub pixel: Option<([f64; 2], f64)>,
}

/// Each frame gets a coarse look. Only if that fails does an exemplar get a fine one.
pub struct Appearance {
    network: Network,
    /// `None` to try an exemplar by itself.
    locator: Option<GripperLocator>,
    exemplar: Option<Exemplar>,
    expectation: Expectation,
    /// The coarse look's features and result, while the fine one is under way.
    first_look: Option<(Features, Located)>,
}

/// The hand model that comes with Tendon.
pub fn built_in_hand() -> HandModel {
    HandModel::parse(include_str!("../../../calibration/hand/model.txt"), WIDTH)
        .expect("a test reads it")
}

impl Appearance {
    /// With no `hand` model, only the exemplar is tried.
    pub fn new(network: Network, hand: Option<HandModel>, exemplar: Option<Exemplar>) -> Self {
        let locator = hand.map(GripperLocator::new);
        Self { network, locator, exemplar, expectation: Expectation::default(), first_look: None }
    }

    /// For a frame's raw features.
    pub fn network(&mut self) -> &mut Network {
        &mut self.network
    }

    pub(super) fn description(&self) -> String {
        let own = if self.exemplar.is_some() { " and your own exemplar" } else { "" };
        format!("appearance (the built-in hand model{own}; {})", self.network.description())
    }

    pub(super) fn restart(&mut self) {
        self.locator.iter_mut().for_each(GripperLocator::restart);
    }

    pub(super) fn begin(&mut self, frame: &RgbImage, expectation: Expectation) {
        self.expectation = expectation;
        self.first_look = None;
        self.network
            .begin(frame, if self.locator.is_some() { Detail::Coarse } else { Detail::Fine });
    }

    pub(super) fn poll(
        &mut self,
        frame: &RgbImage,
        wait: Duration,
    ) -> Poll<anyhow::Result<Finding>> {
        let features = ready!(self.network.poll(wait))?;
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

        let located = match (&mut self.locator, self.first_look.take()) {
            (None, _) => by_exemplar(&features).unwrap_or(Located { place: None, score: 0.0 }),
            (Some(locator), None) => {
                let located = locator.search(&features, hint);
                if !is_good(&located) && self.exemplar.is_some() {
                    self.first_look = Some((features, located));
                    self.network.begin(frame, Detail::Fine);
                    return Poll::Pending;
                }
                locator.remember(features, located.place.filter(|_| is_good(&located)), hint);
                located
            }
            (Some(locator), Some((coarse, first))) => {
                let located =
                    by_exemplar(&features).filter(|own| own.place.is_some()).unwrap_or(first);
                locator.remember(coarse, located.place.filter(|_| is_good(&located)), hint);
                located
            }
        };
        Poll::Ready(Ok(Finding { pixel: located.place.map(in_pixels), score: located.score }))
    }
}
