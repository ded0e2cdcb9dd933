//! Times the control loop, inverse kinematics and models.

#![forbid(unsafe_code)]

pub mod control_loop;
pub mod ik;
pub mod on_arm;
mod plot;
pub mod policy;
mod table;
