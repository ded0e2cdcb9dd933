//! The scripted demonstrator. It has no memory and acts only on what a picture shows, so that a
//! policy that sees one frame can learn all that it does.

use nalgebra::Vector3;

use crate::ArmState;
use crate::object::{Object, Shape};
use crate::physics::World;
use crate::task::{Goal, Task};

/// The share of the remaining distance covered by a step. At 1, a policy whose frames are one
/// action old would swing for ever; at a half it settles.
const GAIN: f64 = 0.55;
/// The largest step on each axis that Bridge's action tokens can express, rounded down.
const MAX_STEP: [f64; 3] = [0.028, 0.040, 0.026];
/// A tool this high carries a block over everything on the table.
const TRAVEL_HEIGHT: f64 = 0.085;
/// Where the tool waits once the task is done.
const REST_HEIGHT: f64 = 0.12;
/// The tool aims this far above a block's centre, which keeps the fingertips off the table.
const GRASP_RISE: f64 = 0.003;
/// A block is let go this far above its destination.
const DROP_HEIGHT: f64 = 0.006;
/// The fingers close or open this near their aim: half of what a grasp or a stack forgives.
const TOLERANCE: f64 = 0.007;
/// The same for a dish or a spot on the table, which forgive more.
const WIDE_TOLERANCE: f64 = 0.012;
/// The tool stays this many times higher above its aim than it is away from it.
const FUNNEL_SLOPE: f64 = 1.6;

/// The part of the task that the expert is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Moving to the block with open fingers.
    Reach,
    /// Closing on the block.
    Grasp,
    /// Raising a block that is to be picked up.
    Lift,
    /// Taking the block to its destination.
    Carry,
    /// Letting the block go there.
    Release,
    /// Opening after a missed grasp, or on the wrong block.
    Reopen,
    /// Backing off and holding still.
    Finish,
}

impl Phase {
    /// The reasoning and the subtask, as an answer of Emma-X gives them.
    pub fn describe(self, task: &Task, objects: &[Object]) -> (String, String) {
        let block = objects[task.block].name();
        let place = task.goal.place_words(objects);
        let reasoning = match self {
            Self::Reach => {
                format!("The gripper is empty, so it must first get down to the {block}.")
            }
            Self::Grasp => format!("The {block} is between the fingers, so they can close."),
            Self::Lift | Self::Carry => {
                format!("The gripper holds the {block}, which must go {place}.")
            }
            Self::Release => format!("The {block} is {place}, so the fingers can open."),
            Self::Reopen => format!("The fingers missed the {block}, so they must open."),
            Self::Finish => format!("The {block} is {place}, so the task is done."),
        };
        let subtask = match self {
            Self::Reach => format!("Reaching for the {block}"),
            Self::Grasp => format!("Grasping the {block}"),
            Self::Lift => format!("Lifting the {block}"),
            Self::Carry => format!("Carrying the {block}"),
            Self::Release => format!("Releasing the {block}"),
            Self::Reopen => "Opening the gripper".to_owned(),
            Self::Finish => "Holding clear of the table".to_owned(),
        };
        (reasoning, subtask)
    }
}

/// The expert's next step. It never turns the tool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Advice {
    /// What it is doing.
    pub phase: Phase,
    /// Where the tool will be when this phase ends.
    pub waypoint: Vector3<f64>,
    /// How far to move the tool now.
    pub step: Vector3<f64>,
    /// Whether the fingers should be open after this step.
    pub open: bool,
}

pub(crate) fn advise(world: &World, task: &Task, arm: &ArmState) -> Advice {
    let tool = arm.base_from_tool().translation.vector;
    let block = world.objects[task.block].position;
    let overhead = Vector3::new(tool.x, tool.y, REST_HEIGHT);
    let advice = |phase, waypoint: Vector3<f64>, tolerance: f64, open| Advice {
        phase,
        waypoint,
        step: step_down_funnel(&tool, &waypoint, tolerance),
        open,
    };
    let has_arrived = |aim: &Vector3<f64>, tolerance: f64| {
        (aim - tool).xy().norm() <= tolerance && (aim.z - tool.z).abs() <= tolerance
    };

    if world.held() == Some(task.block) {
        let Some(destination) = task.goal.destination(&world.objects) else {
            let phase = if task.is_met(world, 0.0) { Phase::Finish } else { Phase::Lift };
            return advice(phase, overhead, TOLERANCE, false);
        };
        let aim = destination + (tool - block) + Vector3::z() * DROP_HEIGHT;
        let tolerance = match task.goal {
            Goal::On(lower) if world.objects[lower].shape == Shape::Block => TOLERANCE,
            _ => WIDE_TOLERANCE,
        };
        // A block that is already down cannot be too low.
        let arrived = has_arrived(&Vector3::new(aim.x, aim.y, aim.z.min(tool.z)), tolerance)
            && tool.z > aim.z - 2.0 * DROP_HEIGHT;
        let phase = if arrived { Phase::Release } else { Phase::Carry };
        return advice(phase, aim, tolerance, arrived);
    }
    if task.is_met(world, 0.0) {
        return advice(Phase::Finish, overhead, TOLERANCE, true);
    }
    let aim = block + Vector3::z() * GRASP_RISE;
    if world.held().is_some() {
        advice(Phase::Reopen, tool, TOLERANCE, true)
    } else if arm.half_gap() < Shape::Block.radius() {
        advice(Phase::Reopen, aim + Vector3::z() * Shape::Block.height(), TOLERANCE, true)
    } else if has_arrived(&aim, TOLERANCE) {
        advice(Phase::Grasp, aim, TOLERANCE, false)
    } else {
        advice(Phase::Reach, aim, TOLERANCE, true)
    }
}

/// A step that comes down on `aim` from above, and climbs before it travels.
fn step_down_funnel(tool: &Vector3<f64>, aim: &Vector3<f64>, tolerance: f64) -> Vector3<f64> {
    let across = (aim - tool).xy();
    let funnel = aim.z + FUNNEL_SLOPE * (across.norm() - tolerance).max(0.0);
    let climb = funnel.min(TRAVEL_HEIGHT.max(aim.z)) - tool.z;
    let freedom = ((0.07 - climb) / 0.04).clamp(0.0, 1.0);
    let wanted = across * GAIN;
    let excess = (wanted.x.abs() / MAX_STEP[0]).max(wanted.y.abs() / MAX_STEP[1]).max(1.0);
    let travel = wanted * freedom / excess;
    Vector3::new(travel.x, travel.y, (climb * GAIN).clamp(-MAX_STEP[2], MAX_STEP[2]))
}
