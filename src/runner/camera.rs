//! Where a run's frames come from.

use std::time::Duration;

use image::RgbImage;
use tendon_camera::Feed;
use tendon_sim::Simulation;

/// A camera, as the episode loop uses it. No call blocks.
pub trait Camera {
    /// How long ago the picture last changed.
    fn age(&self) -> Duration;
    /// Asks for a frame exposed after now.
    fn request(&mut self);
    /// That frame, once there is one.
    fn take(&mut self) -> Option<RgbImage>;
}

/// The simulator's camera. It draws a frame only when asked.
pub struct SimulatedCamera(pub Simulation);

impl Camera for SimulatedCamera {
    fn age(&self) -> Duration {
        let world = self.0.world();
        world.camera_frozen_at.map_or(Duration::ZERO, |since| world.now() - since)
    }

    fn request(&mut self) {}

    fn take(&mut self) -> Option<RgbImage> {
        let mut world = self.0.world();
        world.camera_frozen_at.is_none().then(|| world.photograph())
    }
}

/// Opens a V4L2 device or an MJPEG stream's URL, and waits for a first frame.
pub fn open(source: &str) -> anyhow::Result<Box<dyn Camera>> {
    Ok(Box::new(StreamCamera { stream: Feed::open(source)?, wanted: 0 }))
}

struct StreamCamera {
    stream: Feed,
    wanted: u64,
}

impl Camera for StreamCamera {
    fn age(&self) -> Duration {
        self.stream.age()
    }

    fn request(&mut self) {
        // The very next frame may have been exposed already.
        self.wanted = self.stream.newest().map_or(0, |frame| frame.number + 2);
    }

    fn take(&mut self) -> Option<RgbImage> {
        let frame = self.stream.newest().filter(|frame| frame.number >= self.wanted)?;
        self.wanted = frame.number + 1;
        frame.decode().ok()
    }
}
