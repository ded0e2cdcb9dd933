//! The camera crate from outside.

mod camera_info;
mod change;
mod fit;
mod frames;
#[path = "../../../../tests/support/shared.rs"]
mod shared;
