//! The bare table as each pixel sees it.

use super::solid::Vec3;
use super::view::{FRAME_HEIGHT, FRAME_WIDTH, View};
use crate::object::TABLE_HEIGHT;

const OAK: Vec3 = Vec3::new(0.60, 0.49, 0.36);
const PLANK_WIDTH: f32 = 0.13;

/// For each pixel, row by row: the point of the table behind it, and the wood's colour there.
pub(super) type Backdrop = Vec<(Vec3, Vec3)>;

pub(super) fn backdrop(view: &View, stain: &Vec3) -> Backdrop {
    (0..FRAME_HEIGHT)
        .flat_map(|row| (0..FRAME_WIDTH).map(move |column| (column, row)))
        .map(|(column, row)| table_point(view, [column as f32 + 0.5, row as f32 + 0.5]))
        .map(|point| (point, wood(point.x, point.y).component_mul(stain)))
        .collect()
}

pub(super) fn table_point(view: &View, [x, y]: [f32; 2]) -> Vec3 {
    let ray = view.ray(x, y);
    view.eye + ray * ((TABLE_HEIGHT as f32 - view.eye.z) / ray.z)
}

fn wood(x: f32, y: f32) -> Vec3 {
    let plank = (x / PLANK_WIDTH).floor();
    let to_joint = (x / PLANK_WIDTH - (x / PLANK_WIDTH).round()).abs() * PLANK_WIDTH;
    let joint = 0.13 * (-(to_joint / 0.0018).powi(2).min(50.0)).exp();
    let wander = 2.2 * (7.0 * y + 5.0 * plank).sin() + 0.9 * (19.0 * y + 40.0 * x).sin();
    let grain = 0.018 * (420.0 * x + wander).sin() + 0.016 * (150.0 * x + 0.7 * wander).sin();
    let lamp_falloff = 1.0 / (1.0 + 0.9 * ((x - 0.3).powi(2) + y * y));
    OAK * (1.0 + 0.03 * (2.4 * plank).sin() + grain - joint) * lamp_falloff
}
