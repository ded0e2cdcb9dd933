//! Servos in software. They answer bytes and make torque; the caller supplies what they drive.

mod chain;
mod motor;
mod servo;
mod table;

pub use chain::{Chain, WireFaults};
pub use servo::Servo;
