//! The pinhole camera. It faces the arm from above and sees the whole default workspace.

use nalgebra::{Unit, UnitQuaternion};
use rand::Rng;

use super::solid::Vec3;

/// The width of a frame in pixels.
pub const FRAME_WIDTH: u32 = 480;
/// The height of a frame in pixels.
pub const FRAME_HEIGHT: u32 = 360;

const FOCAL_LENGTH: f32 = 830.0;
const CENTRE: [f32; 2] = [FRAME_WIDTH as f32 / 2.0, FRAME_HEIGHT as f32 / 2.0];
/// From the usual eye to the middle of the workspace.
const SUBJECT_DISTANCE: f32 = 1.25;
/// How far a varied camera's eye and subject move on each axis, and how far it rolls: about what
/// it is to put a tripod back by eye.
const EYE_PLAY: f32 = 0.05;
const SUBJECT_PLAY: f32 = 0.015;
const ROLL_PLAY: f32 = 2f32.to_radians();

#[derive(Clone, Copy, Debug)]
pub(super) struct View {
    pub eye: Vec3,
    pub ahead: Vec3,
    down: Vec3,
    right: Vec3,
}

impl View {
    /// It looks 40° down.
    pub const USUAL: Self = Self {
        eye: Vec3::new(1.21, 0.02, 0.955),
        ahead: Vec3::new(-0.766_044_4, 0.0, -0.642_787_6),
        down: Vec3::new(0.642_787_6, 0.0, -0.766_044_4),
        right: Vec3::new(0.0, 1.0, 0.0),
    };

    pub fn varied(rng: &mut impl Rng) -> Self {
        let mut near = |point: Vec3, play: f32| point.map(|at| at + rng.random_range(-play..play));
        let Self { eye, ahead, .. } = Self::USUAL;
        let subject = near(eye + ahead * SUBJECT_DISTANCE, SUBJECT_PLAY);
        let eye = near(eye, EYE_PLAY);
        let ahead = Unit::new_normalize(subject - eye);
        let roll = UnitQuaternion::from_axis_angle(&ahead, rng.random_range(-ROLL_PLAY..ROLL_PLAY));
        let right = roll * ahead.cross(&Vec3::z()).normalize();
        Self { eye, ahead: *ahead, down: ahead.cross(&right), right }
    }

    /// The unit direction from the eye through a point of the frame.
    pub fn ray(&self, x: f32, y: f32) -> Vec3 {
        (self.ahead * FOCAL_LENGTH + self.right * (x - CENTRE[0]) + self.down * (y - CENTRE[1]))
            .normalize()
    }

    pub fn project(&self, point: &Vec3) -> [f32; 2] {
        let sight = point - self.eye;
        let scale = FOCAL_LENGTH / sight.dot(&self.ahead);
        [CENTRE[0] + scale * sight.dot(&self.right), CENTRE[1] + scale * sight.dot(&self.down)]
    }
}
