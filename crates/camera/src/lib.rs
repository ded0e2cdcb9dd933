//! Camera frames, and the gripper's place in them.

mod error;
mod marker;
mod mjpeg;
mod multipart;
mod picture;

pub use error::CameraError;
pub use marker::{Detection, detect_marker, prompt_pixel};
pub use mjpeg::{Frame, MjpegCamera};
pub use picture::read_image;
