//! Camera frames, and the gripper's place in them.

#![forbid(unsafe_code)]

mod bump;
mod camera_info;
mod change;
mod error;
mod exemplar;
mod features;
mod fit;
mod frames;
mod locator;
mod marker;
mod mjpeg;
mod multipart;
mod picture;
mod projection;
mod stream;
mod v4l2;
mod video;

pub use bump::{Bump, Placement, ReferenceView};
pub use camera_info::parse_camera_info;
pub use change::{Glance, blend, moving_fingers, view_shift};
pub use error::CameraError;
pub use exemplar::{Example, Exemplar};
pub use features::Features;
pub use fit::{BadFit, CameraFit, Known, Sighting, fit_camera};
pub use frames::Frame;
pub use locator::{HandModel, HandTracker, Hint, Located, MOST_MISSES};
pub use marker::{Detection, detect_marker, prompt_pixel};
pub use picture::{decode_image, is_picture, read_image};
pub use projection::{Lens, Projection, distance};
pub use stream::{CameraStream, Viewfinder};
pub use v4l2::{VideoDevice, list_devices};
pub use video::{Video, ffmpeg};
