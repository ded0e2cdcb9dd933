//! Tasks, their wording and their judge.

use nalgebra::Vector3;

use crate::object::{Object, Shape, TABLE_HEIGHT};
use crate::physics::World;

/// A block counts as picked up once its underside is this far above the table.
const PICKED_UP_HEIGHT: f64 = 0.05;
/// A block is beside an object up to this far from that object's edge...
const BESIDE_REACH: f64 = 0.10;
/// ...and this far ahead of or behind its centre.
const BESIDE_DEPTH: f64 = 0.04;
/// From an object's edge to the centre of a block that the expert puts beside it.
const BESIDE_SPACING: f64 = 0.05;

/// A side as the camera sees it. The camera faces the arm, so its left is the base frame's −y.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Side {
    /// Towards the picture's left.
    Left,
    /// Towards the picture's right.
    Right,
}

impl Side {
    fn sign_of_y(self) -> f64 {
        match self {
            Self::Left => -1.0,
            Self::Right => 1.0,
        }
    }
}

/// Where a block should end up. Numbers are places in [`crate::Tabletop::objects`].
/// Reordering these would change every seed's scene.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumDiscriminants)]
#[strum_discriminants(name(GoalKind), vis(pub(crate)), derive(strum::VariantArray))]
pub enum Goal {
    /// In the gripper, clear of the table.
    PickUp,
    /// In a bowl.
    In(usize),
    /// On a plate or another block.
    On(usize),
    /// On the table, to one side of an object.
    Beside(usize, Side),
}

impl Goal {
    /// The other object that the goal names.
    pub fn reference(self) -> Option<usize> {
        match self {
            Self::PickUp => None,
            Self::In(other) | Self::On(other) | Self::Beside(other, _) => Some(other),
        }
    }

    /// The goal as the end of a sentence: "in the white bowl".
    pub(crate) fn place_words(self, objects: &[Object]) -> String {
        match self {
            Self::PickUp => "above the table".to_owned(),
            Self::In(bowl) => format!("in the {}", objects[bowl].name()),
            Self::On(lower) => format!("on the {}", objects[lower].name()),
            Self::Beside(other, side) => format!("{side} of the {}", objects[other].name()),
        }
    }

    /// The best place to leave the block's centre, or `None` if it should stay in the gripper.
    pub fn destination(self, objects: &[Object]) -> Option<Vector3<f64>> {
        let other = &objects[self.reference()?];
        let (shift, surface) = match self {
            Self::Beside(_, side) => {
                (side.sign_of_y() * (other.shape.radius() + BESIDE_SPACING), TABLE_HEIGHT)
            }
            _ => (0.0, other.seat()),
        };
        let height = surface + Shape::Block.height() / 2.0;
        Some(Vector3::new(other.position.x, other.position.y + shift, height))
    }
}

/// How a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// The named block was never grasped.
    Failure,
    /// The named block was grasped, but is not where it should be.
    Half,
    /// The block is where it should be.
    Success,
}

impl Verdict {
    /// 0, 0.5 or 1, as in Emma-X's evaluation.
    pub fn score(self) -> f64 {
        match self {
            Self::Failure => 0.0,
            Self::Half => 0.5,
            Self::Success => 1.0,
        }
    }
}

/// One block, and what to do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// The block's place in [`crate::Tabletop::objects`].
    pub block: usize,
    /// Where it should end up.
    pub goal: Goal,
    /// Chooses among the ways to say it. Any number will do.
    pub phrasing: u8,
}

impl Task {
    pub(crate) fn instruction(&self, objects: &[Object]) -> String {
        let block = objects[self.block].name();
        let place = self.goal.place_words(objects);
        let other = self.goal.reference().map(|other| objects[other].name()).unwrap_or_default();
        match (self.goal, self.phrasing % 4) {
            (Goal::PickUp, 0 | 1) => format!("pick up the {block}"),
            (Goal::PickUp, 2) => format!("lift the {block}"),
            (Goal::PickUp, _) => format!("grab the {block}"),
            (Goal::In(_) | Goal::On(_), 0) => format!("put the {block} {place}"),
            (_, 1) => format!("place the {block} {place}"),
            (Goal::In(_), 2) => format!("move the {block} into the {other}"),
            (Goal::In(_), _) => format!("pick up the {block} and put it {place}"),
            (Goal::On(_), 2) => format!("stack the {block} {place}"),
            (Goal::On(_), _) => format!("put the {block} on top of the {other}"),
            (Goal::Beside(..), 0) => format!("move the {block} to the {place}"),
            (Goal::Beside(..), 2) => format!("put the {block} to the {place}"),
            (Goal::Beside(..), _) => format!("move the {block} {place}"),
        }
    }

    pub(crate) fn judge(&self, world: &World) -> Verdict {
        if self.is_met(world, 0.0) {
            Verdict::Success
        } else if world.was_grasped(self.block) {
            Verdict::Half
        } else {
            Verdict::Failure
        }
    }

    /// Whether the block is where it should be, with "beside" widened by `margin` all round.
    pub(crate) fn is_met(&self, world: &World, margin: f64) -> bool {
        let block = &world.objects[self.block];
        match self.goal {
            Goal::PickUp => {
                world.held() == Some(self.block)
                    && block.underside() >= TABLE_HEIGHT + PICKED_UP_HEIGHT
            }
            Goal::In(lower) | Goal::On(lower) => {
                world.is_at_rest(self.block) && world.support(self.block) == Some(lower)
            }
            Goal::Beside(other, side) => {
                let other = &world.objects[other];
                let offset = block.position - other.position;
                let past_edge = offset.y * side.sign_of_y() - other.shape.radius();
                world.is_at_rest(self.block)
                    && block.is_on_table()
                    && (-margin..=BESIDE_REACH + margin).contains(&past_edge)
                    && offset.x.abs() <= BESIDE_DEPTH + margin
            }
        }
    }
}
