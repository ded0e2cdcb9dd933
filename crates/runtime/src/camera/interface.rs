//! A camera, as a robot uses it.

use std::time::Duration;

use image::RgbImage;
use tendon_camera::Viewfinder;

/// A camera whose picture has not changed for this long is frozen or unplugged.
pub const FROZEN_AFTER: Duration = Duration::from_millis(500);

/// No call but `reopen` blocks.
pub trait Camera {
    /// False where there is none.
    fn is_present(&self) -> bool {
        true
    }
    /// How long ago the picture last changed.
    fn age(&self) -> Duration;
    /// Asks for a frame exposed after now.
    fn request(&mut self);
    /// That frame, once there is one.
    fn take(&mut self) -> Option<RgbImage>;
    /// The newest frame of the wrist camera that goes with it, if one does.
    fn take_wrist(&mut self) -> Option<RgbImage> {
        None
    }
    /// For watching from another thread, if it makes frames unasked.
    fn viewfinder(&self) -> Option<Viewfinder> {
        None
    }
    /// Why its frames have ended, if that is known.
    fn failure(&self) -> Option<String> {
        None
    }
    /// Lets go of it after it has frozen, so that whoever mends it can open it.
    fn close(&mut self) {}
    /// Closes it, and opens it again.
    fn reopen(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
    /// Whether its frames were recorded earlier, and so do not show this arm.
    fn is_video(&self) -> bool {
        false
    }
    /// A step has used the frame. Until then a video gives the same one, as a holding arm would.
    fn advance(&mut self) {}
    /// Whether a video's last frame has been used.
    fn has_ended(&self) -> bool {
        false
    }
}

/// For work that needs none.
pub struct NoCamera;

impl Camera for NoCamera {
    fn is_present(&self) -> bool {
        false
    }

    fn age(&self) -> Duration {
        Duration::MAX
    }

    fn request(&mut self) {}

    fn take(&mut self) -> Option<RgbImage> {
        None
    }
}
