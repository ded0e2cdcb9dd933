//! The few solids that everything is built from, and where a ray meets them.

use nalgebra::{Isometry3, Matrix3, Vector3};

pub(super) type Vec3 = Vector3<f32>;

/// A form about its own origin. Round forms have z as their axis.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Cuboid {
        half: Vec3,
    },
    Cylinder {
        radius: f32,
        half_length: f32,
    },
    Ball {
        radius: f32,
    },
    /// A thin wall that widens upwards, open at both ends.
    Cone {
        foot: f32,
        rim: f32,
        half_height: f32,
    },
}

pub(super) struct Solid {
    form: Form,
    centre: Vec3,
    base_from_own: Matrix3<f32>,
    /// Linear red, green and blue.
    pub colour: Vec3,
    /// The share of its colour that it keeps in any light.
    pub glow: f32,
}

/// The distance along a ray, and the surface's normal there.
type Hit = (f32, Vec3);

impl Solid {
    pub fn new(form: Form, base_from_own: Isometry3<f64>, colour: Vec3) -> Self {
        let pose = base_from_own.cast::<f32>();
        let base_from_own = pose.rotation.to_rotation_matrix().into_inner();
        Self { form, centre: pose.translation.vector, base_from_own, colour, glow: 0.0 }
    }

    /// The corners of a box that contains it.
    pub fn corners(&self) -> [Vec3; 8] {
        let half = match self.form {
            Form::Cuboid { half } => half,
            Form::Cylinder { radius, half_length } => Vec3::new(radius, radius, half_length),
            Form::Ball { radius } => Vec3::repeat(radius),
            Form::Cone { rim, half_height, .. } => Vec3::new(rim, rim, half_height),
        };
        std::array::from_fn(|corner| {
            let signs = Vec3::from_fn(|axis, _| if corner >> axis & 1 == 0 { -1.0 } else { 1.0 });
            self.centre + self.base_from_own * half.component_mul(&signs)
        })
    }

    /// The first surface ahead of `origin`, with a normal that is not of unit length.
    #[inline(always)]
    pub fn hit(&self, origin: &Vec3, direction: &Vec3) -> Option<Hit> {
        let origin = self.base_from_own.tr_mul(&(origin - self.centre));
        let direction = self.base_from_own.tr_mul(direction);
        let (distance, normal) = match self.form {
            Form::Cuboid { half } => hit_cuboid(&origin, &direction, &half),
            Form::Ball { radius } => hit_ball(&origin, &direction, radius),
            Form::Cone { foot, rim, half_height } => {
                hit_wall(&origin, &direction, foot, rim, half_height)
            }
            Form::Cylinder { radius, half_length } => {
                hit_cap(&origin, &direction, radius, half_length)
                    .or_else(|| hit_wall(&origin, &direction, radius, radius, half_length))
            }
        }?;
        Some((distance, self.base_from_own * normal))
    }
}

fn hit_cuboid(origin: &Vec3, direction: &Vec3, half: &Vec3) -> Option<Hit> {
    let (mut entry, mut exit, mut entry_axis) = (f32::MIN, f32::MAX, 0);
    for axis in 0..3 {
        let inverse = direction[axis].recip();
        let (middle, reach) = (-origin[axis] * inverse, half[axis] * inverse.abs());
        if middle - reach > entry {
            (entry, entry_axis) = (middle - reach, axis);
        }
        exit = exit.min(middle + reach);
    }
    (entry > 0.0 && entry <= exit).then(|| (entry, Vec3::ith(entry_axis, -direction[entry_axis])))
}

fn hit_ball(origin: &Vec3, direction: &Vec3, radius: f32) -> Option<Hit> {
    let nearest = -origin.dot(direction);
    let depth_squared = radius * radius - (origin + direction * nearest).norm_squared();
    let distance = nearest - depth_squared.sqrt();
    (distance > 0.0).then(|| (distance, origin + direction * distance))
}

fn hit_cap(origin: &Vec3, direction: &Vec3, radius: f32, half_length: f32) -> Option<Hit> {
    let facing = -direction.z.signum();
    let distance = (facing * half_length - origin.z) / direction.z;
    let inside = (origin + direction * distance).xy().norm_squared() <= radius * radius;
    (distance > 0.0 && inside).then(|| (distance, Vec3::z() * facing))
}

fn hit_wall(origin: &Vec3, direction: &Vec3, foot: f32, rim: f32, half: f32) -> Option<Hit> {
    // Start from the ray's nearest point: from the camera, f32 would lose the wall in rounding.
    let skipped = -origin.dot(direction);
    let origin = origin + direction * skipped;
    let flare = (rim - foot) / (2.0 * half);
    let (radius, growth) = ((foot + rim) / 2.0 + flare * origin.z, flare * direction.z);
    let a = direction.xy().norm_squared() - growth * growth;
    let b = origin.xy().dot(&direction.xy()) - radius * growth;
    let discriminant = b * b - a * (origin.xy().norm_squared() - radius * radius);
    if discriminant < 0.0 {
        return None;
    }
    let spread = (discriminant.sqrt() / a).abs();
    [-b / a - spread, -b / a + spread].into_iter().find_map(|along| {
        let point = origin + direction * along;
        (skipped + along > 0.0 && point.z.abs() <= half).then(|| {
            let outward = Vec3::new(point.x, point.y, -flare * (radius + growth * along));
            (skipped + along, outward * -outward.dot(direction).signum())
        })
    })
}
