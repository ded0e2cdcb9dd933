//! The camera crate from outside.

mod camera_info;
mod change;
mod fit;
mod frames;
mod locator;
#[path = "../../../../tests/support/shared.rs"]
mod shared;
