//! Draws scenes, and tasks that can be done in them.

use std::ops::Range;

use nalgebra::Vector3;
use rand::Rng;
use rand::seq::IndexedRandom;
use strum::VariantArray;

use crate::object::{Colour, Object, Shape, TABLE_HEIGHT};
use crate::physics::World;
use crate::task::{Goal, GoalKind, Side, Task};

/// Where objects' centres lie: well inside the default workspace and the camera's view.
const AREA_X: Range<f64> = 0.21..0.39;
const AREA_Y: Range<f64> = -0.165..0.185;
/// Room between two objects for an open finger.
const CLEARANCE: f64 = 0.035;
/// A new task is at least this far from done, so that a picture leaves no doubt of it.
pub(crate) const UNDONE_MARGIN: f64 = 0.025;

const BLOCKS: [Colour; 4] = [Colour::Red, Colour::Green, Colour::Blue, Colour::Yellow];
const DISHES: [(Shape, Colour); 4] = [
    (Shape::Bowl, Colour::White),
    (Shape::Bowl, Colour::Teal),
    (Shape::Plate, Colour::Orange),
    (Shape::Plate, Colour::Grey),
];
const KINDS: &[GoalKind] = GoalKind::VARIANTS;

pub(crate) fn random_scene(rng: &mut impl Rng) -> (Vec<Object>, Task) {
    // Drawn first, so that the kinds that fit fewer layouts are no rarer.
    let kind = KINDS[rng.random_range(0..KINDS.len())];
    loop {
        let Some(world) = scatter(rng).map(World::new) else { continue };
        if let Some(task) = task_of_kind(kind, &world, rng)
            && !task.is_met(&world, UNDONE_MARGIN)
        {
            return (world.objects, task);
        }
    }
}

/// Draws a task that is possible with the objects as they now lie. It may be done already.
pub(crate) fn random_task(world: &World, rng: &mut impl Rng) -> Option<Task> {
    KINDS.choose_multiple(rng, KINDS.len()).find_map(|&kind| task_of_kind(kind, world, rng))
}

/// `None` if the objects placed first left no room for the rest.
fn scatter(rng: &mut impl Rng) -> Option<Vec<Object>> {
    let mut wanted: Vec<(Shape, Colour)> = DISHES.choose_multiple(rng, 2).copied().collect();
    wanted.extend(BLOCKS.choose_multiple(rng, 3).map(|&colour| (Shape::Block, colour)));
    let mut objects: Vec<Object> = Vec::new();
    for (shape, colour) in wanted {
        let height = TABLE_HEIGHT + shape.height() / 2.0;
        let position = (0..30)
            .map(|_| Vector3::new(rng.random_range(AREA_X), rng.random_range(AREA_Y), height))
            .find(|spot| objects.iter().all(|other| leaves_room(other, spot, shape)))?;
        objects.push(Object { shape, colour, position, yaw: rng.random_range(-0.3..0.3) });
    }
    Some(objects)
}

fn leaves_room(other: &Object, spot: &Vector3<f64>, shape: Shape) -> bool {
    other.distance_across(spot) >= other.shape.radius() + shape.radius() + CLEARANCE
}

fn task_of_kind(kind: GoalKind, world: &World, rng: &mut impl Rng) -> Option<Task> {
    let mut options = Vec::new();
    for (block, _) in world.objects.iter().enumerate().filter(|(_, o)| o.shape == Shape::Block) {
        let mut goals = vec![Goal::PickUp];
        for (index, other) in world.others(block).filter(|(_, other)| other.is_on_table()) {
            goals.push(if other.shape == Shape::Bowl { Goal::In(index) } else { Goal::On(index) });
            goals.extend([Side::Left, Side::Right].map(|side| Goal::Beside(index, side)));
        }
        goals.retain(|&goal| GoalKind::from(goal) == kind && is_possible(block, goal, world));
        options.extend(goals.into_iter().map(|goal| (block, goal)));
    }
    options.choose(rng).map(|&(block, goal)| Task { block, goal, phrasing: rng.random() })
}

/// Whether nothing stands on the block or in its way.
fn is_possible(block: usize, goal: Goal, world: &World) -> bool {
    let is_covered = world
        .others(block)
        .any(|(index, other)| other.shape == Shape::Block && world.support(index) == Some(block));
    let has_room = goal.destination(&world.objects).is_none_or(|spot| {
        AREA_Y.contains(&spot.y)
            && world.others(block).all(|(index, other)| {
                Some(index) == goal.reference() || leaves_room(other, &spot, Shape::Block)
            })
    });
    !is_covered && has_room
}
