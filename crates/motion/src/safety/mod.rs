//! What may reach the servos, and when to stop. Pure: no I/O, clock or allocation.

mod actions;
mod cause;
mod contact;
mod envelope;
mod gate;
mod limits;
mod monitors;
mod motion;
mod stall;
mod streak;
mod torque;

pub use actions::{MAX_STEP_METRES, MAX_STEP_RADIANS, PARSE_FAILURE_VALUE, check_actions};
pub use cause::Cause;
pub use envelope::{Envelope, Excess, MAX_KEEP_OUTS, Region, Zone};
pub use gate::{Approved, WALL_TOLERANCE};
pub(crate) use gate::{Gate, SetPoint};
pub use limits::{Limit, Limits};
pub(crate) use monitors::Monitors;
pub use monitors::{HEAT_WARNING_MARGIN, VOLTS};
pub use torque::{Lowering, TorqueBand};

#[cfg(test)]
mod tests;
