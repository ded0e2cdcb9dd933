//! The light that reaches the camera along one ray.

use super::bins::{Bins, each};
use super::solid::{Solid, Vec3};
use super::view::{FRAME_WIDTH, View};
use super::wood::table_point;
use crate::object::{Object, TABLE_HEIGHT};

/// The lamp is almost overhead, so the gripper's shadow shows what it is above.
const TO_LAMP: Vec3 = Vec3::new(-0.06, -0.14, 0.988_332);
const LAMP: f32 = 0.52;
const AMBIENT: f32 = 0.30;
/// A soft light from beside the camera, which casts no shadow.
const TO_FILL: Vec3 = Vec3::new(0.80, -0.36, 0.48);
const FILL: f32 = 0.38;
/// How far from an object's foot the table is darkened.
const HALO: f32 = 0.016;

pub(super) struct Tracer<'a> {
    view: View,
    solids: &'a [Solid],
    objects: &'a [Object],
    seen: Bins,
    shading: Bins,
    haloes: Bins,
}

/// Where a point's shadow falls on the plane z = 0.
fn shadow_of(point: &Vec3) -> [f32; 2] {
    [point.x - point.z * (TO_LAMP.x / TO_LAMP.z), point.y - point.z * (TO_LAMP.y / TO_LAMP.z)]
}

impl<'a> Tracer<'a> {
    pub fn new(view: View, solids: &'a [Solid], objects: &'a [Object]) -> Self {
        let outlines = |flatten: &dyn Fn(&Vec3) -> [f32; 2]| -> Vec<_> {
            solids.iter().map(|s| s.corners().map(|c| flatten(&c))).collect()
        };
        let haloes = objects.iter().map(|object| {
            let (centre, reach) =
                (object.position.cast::<f32>(), object.shape.radius() as f32 + HALO);
            [[-reach, -reach], [reach, -reach], [-reach, reach], [reach, reach]]
                .map(|[x, y]| [centre.x + x, centre.y + y])
        });
        Self {
            view,
            solids,
            objects,
            seen: Bins::new([0.0; 2], FRAME_WIDTH as f32, outlines(&|point| view.project(point))),
            shading: Bins::new([-0.25, -0.4], 0.8, outlines(&shadow_of)),
            haloes: Bins::new([-0.25, -0.4], 0.8, haloes),
        }
    }

    /// The colour at a pixel's centre, given the table point and the wood behind it.
    pub fn centre(&self, pixel: [f32; 2], (point, wood): &(Vec3, Vec3)) -> Vec3 {
        self.solid_colour(pixel).unwrap_or_else(|| wood * self.table_light(point))
    }

    /// The colour at any point of a pixel, given the wood behind it.
    pub fn anywhere(&self, [x, y]: [f32; 2], wood: &Vec3) -> Vec3 {
        self.solid_colour([x, y])
            .unwrap_or_else(|| wood * self.table_light(&table_point(&self.view, [x, y])))
    }

    fn solid_colour(&self, pixel: [f32; 2]) -> Option<Vec3> {
        let candidates = self.seen.at(pixel);
        if candidates == 0 {
            return None;
        }
        let View { eye, ahead, .. } = self.view;
        let ray = self.view.ray(pixel[0], pixel[1]);
        let (solid, (distance, normal)) = each(candidates)
            .filter_map(|index| Some((&self.solids[index], self.solids[index].hit(&eye, &ray)?)))
            .min_by(|(_, (a, _)), (_, (b, _))| a.total_cmp(b))?;
        let normal = normal.normalize();
        let point = eye + ray * distance + normal * 2e-4;
        let facing_lamp = normal.dot(&TO_LAMP);
        let lamp = if facing_lamp > 0.0 && self.is_lit(&point) { facing_lamp } else { 0.0 };
        let light = AMBIENT + LAMP * lamp + FILL * normal.dot(&TO_FILL).max(0.0);
        let gloss = 0.07 * lamp * normal.dot(&(TO_LAMP - ahead).normalize()).max(0.0).powi(16);
        Some((solid.colour * (solid.glow + (1.0 - solid.glow) * light)).add_scalar(gloss))
    }

    fn is_lit(&self, point: &Vec3) -> bool {
        each(self.shading.at(shadow_of(point)))
            .all(|index| self.solids[index].hit(point, &TO_LAMP).is_none())
    }

    fn table_light(&self, point: &Vec3) -> f32 {
        let mut openness = 1.0;
        for object in each(self.haloes.at([point.x, point.y])).map(|index| &self.objects[index]) {
            let gap = object.distance_across(&point.cast()) - object.shape.radius();
            let distance = gap.max(0.0) + (object.underside() - TABLE_HEIGHT);
            openness *= 1.0 - 0.4 * (1.0 - distance as f32 / HALO).max(0.0).powi(2);
        }
        let just_below = point - TO_LAMP * 2e-4;
        let lamp = if self.is_lit(&just_below) { LAMP * TO_LAMP.z } else { 0.0 };
        (AMBIENT + FILL * TO_FILL.z + lamp) * openness
    }
}
