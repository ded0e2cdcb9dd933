//! The things on the table, and their sizes.

use nalgebra::Vector3;

/// The table top. The arm stands on a plate, whose upper face is z = 0.
pub const TABLE_HEIGHT: f64 = -0.012;
/// A 30 mm cube of beech.
pub(crate) const BLOCK_MASS_KG: f64 = 0.02;
/// From a dish's underside to the surface that blocks rest on.
pub(crate) const DISH_FLOOR: f64 = 0.003;

/// What kind of thing an object is. Only blocks move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Shape {
    /// A cube that fits between the fingers.
    Block,
    /// A deep dish, which things go in.
    Bowl,
    /// A flat dish, which things go on.
    Plate,
}

impl Shape {
    /// Half the width.
    pub const fn radius(self) -> f64 {
        match self {
            Self::Block => 0.015,
            Self::Bowl | Self::Plate => 0.052,
        }
    }

    /// From the underside to the top.
    pub const fn height(self) -> f64 {
        match self {
            Self::Block => 0.030,
            Self::Bowl => 0.026,
            Self::Plate => 0.008,
        }
    }
}

/// No two objects on a table share a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumCount)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Colour {
    Red,
    Green,
    Blue,
    Yellow,
    White,
    Teal,
    Orange,
    Grey,
    // Kept out of every seeded scene, so that the evaluation has objects that are new.
    Black,
    Cyan,
}

/// A block or a dish.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Its kind.
    pub shape: Shape,
    /// Its colour.
    pub colour: Colour,
    /// The middle of its bounding box.
    pub position: Vector3<f64>,
    /// Its turn about the vertical, in radians.
    pub yaw: f64,
}

impl Object {
    /// As instructions call it: "red block".
    pub fn name(&self) -> String {
        format!("{} {}", self.colour, self.shape)
    }

    pub(crate) fn underside(&self) -> f64 {
        self.position.z - self.shape.height() / 2.0
    }

    /// The height of the surface that a block put in or on this object rests on.
    pub(crate) fn seat(&self) -> f64 {
        match self.shape {
            Shape::Block => self.underside() + self.shape.height(),
            Shape::Bowl | Shape::Plate => self.underside() + DISH_FLOOR,
        }
    }

    pub(crate) fn is_on_table(&self) -> bool {
        self.underside() < TABLE_HEIGHT + DISH_FLOOR / 2.0
    }

    /// The distance from `point` as seen from above.
    pub(crate) fn distance_across(&self, point: &Vector3<f64>) -> f64 {
        (self.position - point).xy().norm()
    }
}
