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

pub use actions::{
    GRIPPER_VALUES, MAX_STEP_METRES, MAX_STEP_RADIANS, PARSE_FAILURE_VALUE, check_actions,
};
pub use cause::Cause;
pub use envelope::{Envelope, Excess, Limit, MAX_KEEP_OUTS, Region, WALL_TOLERANCE, Zone};
pub use gate::Approved;
pub(crate) use gate::{Gate, SetPoint};
pub use limits::Limits;
pub(crate) use monitors::Monitors;
pub use monitors::{HEAT_WARNING_MARGIN, VOLTS};
pub use torque::{Lowering, TorqueBand};

#[cfg(test)]
mod tests;
