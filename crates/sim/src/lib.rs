//! A simulated WidowX 250 S. The rest of Tendon reaches it only through Protocol 2.0 bytes and
//! camera frames, so it cannot tell it from an arm.

mod faults;
mod links;
mod mechanics;
mod pty;
mod simulation;
mod world;

pub use faults::{Fault, PlannedFault};
pub use mechanics::{Mechanics, Physics};
pub use pty::PtyArm;
pub use simulation::{SimLink, Simulation};
pub use world::World;
