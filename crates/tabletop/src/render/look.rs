//! How a scene looks: its light, its colours and the camera's pose.

use std::sync::{Arc, LazyLock, OnceLock};

use rand::Rng;
use strum::EnumCount;

use super::solid::Vec3;
use super::view::View;
use super::wood::{self, Backdrop};
use crate::Colour;

const PLAIN: Vec3 = Vec3::new(1.0, 1.0, 1.0);

static USUAL_BACKDROP: LazyLock<Arc<OnceLock<Backdrop>>> = LazyLock::new(Arc::default);

/// Colours are gains on linear red, green and blue.
#[derive(Clone, Debug)]
pub(crate) struct Look {
    pub(super) view: View,
    pub(super) light: Vec3,
    paints: [Vec3; Colour::COUNT],
    stain: Vec3,
    /// It takes longer than a frame to work out, so copies of a scene share it.
    backdrop: Arc<OnceLock<Backdrop>>,
}

impl Look {
    pub fn neutral() -> Self {
        Self {
            view: View::USUAL,
            light: PLAIN,
            paints: [PLAIN; Colour::COUNT],
            stain: PLAIN,
            backdrop: USUAL_BACKDROP.clone(),
        }
    }

    /// The same bench on another day.
    pub fn usual(rng: &mut impl Rng) -> Self {
        let warmth: f32 = rng.random_range(-0.07..0.07);
        let light = Vec3::new(1.0 + warmth, 1.0, 1.0 - warmth) * rng.random_range(0.85..1.12);
        Self { light, ..Self::neutral() }
    }

    /// Another bench like it.
    pub fn varied(rng: &mut impl Rng) -> Self {
        let view = View::varied(rng);
        let mut gain = |dimmest: f32, brightest: f32, tint: f32| {
            rng.random_range(dimmest..brightest)
                * Vec3::from_fn(|_, _| 1.0 + rng.random_range(-tint..tint))
        };
        Self {
            view,
            light: gain(0.55, 1.3, 0.12),
            paints: std::array::from_fn(|_| gain(0.8, 1.1, 0.15)),
            stain: gain(0.7, 1.15, 0.15),
            backdrop: Arc::default(),
        }
    }

    pub(super) fn shade_of(&self, colour: Colour) -> &Vec3 {
        &self.paints[colour as usize]
    }

    pub(super) fn backdrop(&self) -> &Backdrop {
        self.backdrop.get_or_init(|| wood::backdrop(&self.view, &self.stain))
    }
}
