//! The fixed pinhole camera. It faces the arm from above and sees the whole default workspace.

use super::solid::Vec3;

/// The width of a frame in pixels.
pub const FRAME_WIDTH: u32 = 480;
/// The height of a frame in pixels.
pub const FRAME_HEIGHT: u32 = 360;

const FOCAL_LENGTH: f32 = 830.0;
const CENTRE: [f32; 2] = [FRAME_WIDTH as f32 / 2.0, FRAME_HEIGHT as f32 / 2.0];
pub(super) const EYE: Vec3 = Vec3::new(1.21, 0.02, 0.955);
// It looks 40° down.
pub(super) const AHEAD: Vec3 = Vec3::new(-0.766_044_4, 0.0, -0.642_787_6);
const DOWN: Vec3 = Vec3::new(0.642_787_6, 0.0, -0.766_044_4);
const RIGHT: Vec3 = Vec3::new(0.0, 1.0, 0.0);

/// The unit direction from [`EYE`] through a point of the frame.
pub(super) fn ray(x: f32, y: f32) -> Vec3 {
    (AHEAD * FOCAL_LENGTH + RIGHT * (x - CENTRE[0]) + DOWN * (y - CENTRE[1])).normalize()
}

pub(super) fn project(point: &Vec3) -> [f32; 2] {
    let sight = point - EYE;
    let scale = FOCAL_LENGTH / sight.dot(&AHEAD);
    [CENTRE[0] + scale * sight.dot(&RIGHT), CENTRE[1] + scale * sight.dot(&DOWN)]
}
