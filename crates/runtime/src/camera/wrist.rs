//! A camera with a second one on the wrist.

use std::time::Duration;

use image::RgbImage;
use tendon_camera::Viewfinder;

use super::{Camera, open};

/// It is frozen when either is.
struct WithWrist {
    main: Box<dyn Camera>,
    wrist: Box<dyn Camera>,
    /// The wrist camera may be the slower, so its last frame is kept.
    newest: Option<RgbImage>,
}

/// Adds the live camera at `source`, if there is one.
pub fn with_wrist(main: Box<dyn Camera>, source: Option<&str>) -> anyhow::Result<Box<dyn Camera>> {
    let Some(source) = source else { return Ok(main) };
    Ok(Box::new(WithWrist { main, wrist: open(source)?, newest: None }))
}

impl Camera for WithWrist {
    fn age(&self) -> Duration {
        self.main.age().max(self.wrist.age())
    }

    fn request(&mut self) {
        self.main.request();
    }

    fn take(&mut self) -> Option<RgbImage> {
        self.main.take()
    }

    fn take_wrist(&mut self) -> Option<RgbImage> {
        self.newest = self.wrist.take().or(self.newest.take());
        self.newest.clone()
    }

    fn viewfinder(&self) -> Option<Viewfinder> {
        self.main.viewfinder()
    }

    fn failure(&self) -> Option<String> {
        let of_wrist = || match self.wrist.failure() {
            Some(failure) => Some(format!("the wrist camera: {failure}")),
            None => (self.wrist.age() > self.main.age()).then(|| "it is the wrist camera".into()),
        };
        self.main.failure().or_else(of_wrist)
    }

    fn close(&mut self) {
        self.main.close();
        self.wrist.close();
    }

    fn reopen(&mut self) -> anyhow::Result<()> {
        self.main.reopen().and_then(|()| self.wrist.reopen())
    }

    fn is_video(&self) -> bool {
        self.main.is_video()
    }

    fn advance(&mut self) {
        self.main.advance();
    }

    fn has_ended(&self) -> bool {
        self.main.has_ended()
    }
}
