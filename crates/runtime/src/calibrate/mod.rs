//! Guided measurements of one arm and bench. Each ends with its residual, and refuses a bad fit.

pub mod camera;
mod fit;
pub mod gripper;
mod guide;
pub mod joints;
pub mod load;
pub mod workspace;

pub use fit::{CalibrationReport, Fit};
pub use guide::{agree_to_move, guide};
