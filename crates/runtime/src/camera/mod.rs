//! Where a robot's frames come from.

mod interface;
mod picture;
mod source;
mod stream;
mod video;
mod wrist;

pub use interface::{Camera, FROZEN_AFTER, NoCamera};
pub use picture::{PictureFile, jpeg};
pub use source::{NEEDED, names_a_video, open, open_or_play, open_stream, snap};
pub use wrist::with_wrist;
