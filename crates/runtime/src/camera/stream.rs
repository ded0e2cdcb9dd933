//! A live camera.

use std::time::Duration;

use image::RgbImage;
use tendon_camera::{CameraStream, Viewfinder};

use super::Camera;

pub(super) struct LiveCamera {
    source: String,
    /// `None` after it could not be opened again.
    stream: Option<CameraStream>,
    wanted: u64,
}

impl LiveCamera {
    pub fn new(source: &str, stream: CameraStream) -> Self {
        Self { source: source.into(), stream: Some(stream), wanted: 0 }
    }
}

impl Camera for LiveCamera {
    fn age(&self) -> Duration {
        self.stream.as_ref().map_or(Duration::MAX, CameraStream::age)
    }

    fn request(&mut self) {
        // The very next frame may have been exposed already.
        let newest = self.stream.as_ref().and_then(CameraStream::newest);
        self.wanted = newest.map_or(0, |frame| frame.number + 2);
    }

    fn take(&mut self) -> Option<RgbImage> {
        let frame = self.stream.as_ref()?.newest().filter(|frame| frame.number >= self.wanted)?;
        self.wanted = frame.number + 1;
        frame.decode().ok()
    }

    fn viewfinder(&self) -> Option<Viewfinder> {
        self.stream.as_ref().map(CameraStream::viewfinder)
    }

    fn failure(&self) -> Option<String> {
        self.stream.as_ref()?.failure()
    }

    fn close(&mut self) {
        self.stream = None;
    }

    fn reopen(&mut self) -> anyhow::Result<()> {
        // A device must be closed before it can be opened again.
        self.close();
        *self = Self::new(&self.source, CameraStream::open(&self.source)?);
        Ok(())
    }
}
