//! Camera frames, and the gripper's place in them.

mod appearance;
mod bump;
mod camera_info;
mod change;
mod error;
mod feed;
mod fit;
mod marker;
mod mjpeg;
mod multipart;
mod picture;
mod projection;
mod v4l2;

pub use appearance::{Example, Exemplar, Features};
pub use bump::ReferenceView;
pub use camera_info::parse_camera_info;
pub use change::{Glance, blend, moving_fingers, view_shift};
pub use error::CameraError;
pub use feed::{Feed, Frame, Viewfinder};
pub use fit::{BadFit, CameraFit, Known, Sighting, fit_camera};
pub use marker::{Detection, detect_marker, prompt_pixel};
pub use picture::{decode_image, read_image};
pub use projection::{Lens, Projection, distance};
pub use v4l2::{VideoDevice, list_devices};
