//! Finds the gripper in a frame, checks that against the joints, and gives the prompt its pixel.

mod appearance;
mod calibration;
mod choice;
mod detector;
pub mod dino_worker;
pub mod exemplar;
mod finding;
mod gripper_locator;
pub mod labels;
mod still;
mod survey;

pub use appearance::{Appearance, built_in_hand, read_hand_model};
pub use calibration::CameraCalibration;
pub(crate) use calibration::CameraTable;
pub use choice::{DetectorChoice, DetectorKind};
pub use detector::Detector;
pub use dino_worker::DinoWorker;
pub use finding::{Expectation, Finding, NotLocated};
pub use gripper_locator::{GripperLocator, check_view};
pub use still::{PixelSource, StillLocator};
pub use survey::{Sought, Survey};
