//! One bench's settings: its limits, poses, calibration and stop button.

pub(crate) mod button_test;
pub(crate) mod choice;
mod devices;
mod file;
pub(crate) mod parse;
mod remembered;
mod settings;

pub use choice::RigChoice;
pub use devices::Devices;
pub(crate) use file::set_value;
pub use settings::Rig;
