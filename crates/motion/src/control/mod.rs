//! From actions to set-points: the tick as a pure function of time, readings and commands.

mod controller;
mod estimator;
mod grip;
mod messages;
mod obstacle;
mod pace;
mod path;
mod planner;
mod route;
mod sag;
mod smoother;
mod stillness;

pub use controller::{Controller, Inputs};
pub use messages::{
    ACTION_SECONDS, Chunk, Command, CommandId, Finished, Jog, MAX_CHUNK, Report, Route,
    STEP_SECONDS,
};
pub use route::{NoRoute, route_to, route_to_sleep, straight_route};

/// The path keeps to this share of each speed limit, and with its sag correction to the second. The
/// rest is for the start of a stop, so that the gate has no cause to step in.
const HEADROOM: f64 = 0.8;
const GOAL_HEADROOM: f64 = 0.92;
/// The path stays this far inside each joint's range, which leaves room for a stop's overshoot.
const JOINT_MARGIN: f64 = 0.02;

#[cfg(test)]
mod tests;
