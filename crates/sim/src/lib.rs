//! A simulated WidowX 250 S. The rest of Tendon reaches it only through Protocol 2.0 bytes and
//! camera frames, so it cannot tell it from an arm.
//!
//! A [`Simulator`] gives the runtime its hardware. The judge and the faults come with that as
//! supervisors, and the policy is wrapped so that its answers take virtual time.

#![forbid(unsafe_code)]

mod faults;
mod judge;
mod links;
mod mechanics;
mod pty;
mod repeat;
mod scene;
pub mod server;
mod simulation;
mod simulator;
mod staging;
mod timed_policy;
mod world;

pub use faults::{Fault, PlannedFault};
pub use mechanics::{Mechanics, Physics};
pub use pty::PtyArm;
pub use scene::{Scene, Table};
pub use simulation::Simulation;
pub use simulator::Simulator;
pub use timed_policy::{TimedPolicy, frames_per_plan};
pub use world::World;
