//! From actions to set-points: the tick as a pure function of time, readings and commands.

mod controller;
mod grip;
mod messages;
mod path;
mod planner;
mod route;
mod sag;
mod smoother;

pub use controller::{Controller, Inputs};
pub use messages::{
    ACTION_SECONDS, Chunk, Command, Finished, Jog, MAX_CHUNK, Report, Route, STEP_SECONDS,
};
pub use route::{NoRoute, route_to, route_to_sleep, straight_route};

/// The planner keeps to this share of each speed limit. The rest is for the sag correction and for
/// the start of a stop, so that the gate has no cause to step in.
const HEADROOM: f64 = 0.8;
