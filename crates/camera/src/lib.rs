//! Camera frames, and the gripper's place in them.

mod error;
mod feed;
mod marker;
mod mjpeg;
mod multipart;
mod picture;
mod v4l2;

pub use error::CameraError;
pub use feed::{Feed, Frame};
pub use marker::{Detection, detect_marker, prompt_pixel};
pub use picture::read_image;
pub use v4l2::{VideoDevice, list_devices};
