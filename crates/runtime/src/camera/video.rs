//! A video in place of a camera: each step takes the next frame.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use image::RgbImage;
use tendon_camera::{CameraError, Video};

use super::Camera;

/// A frame, and whether it is the last. A run must know that before it begins another step.
type Decoded = Result<(RgbImage, bool), CameraError>;

pub(super) struct VideoCamera {
    path: PathBuf,
    /// A thread decodes ahead, so that no call blocks.
    decoded: Receiver<Decoded>,
    /// This step's frame, once it has been fetched.
    current: Option<Decoded>,
    has_ended: bool,
}

impl VideoCamera {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let mut frames = Video::open(path)?.peekable();
        let (sender, decoded) = mpsc::sync_channel(1);
        thread::spawn(move || {
            while let Some(frame) = frames.next() {
                if sender.send(frame.map(|frame| (frame, frames.peek().is_none()))).is_err() {
                    break;
                }
            }
        });
        let first = (decoded.recv().ok())
            .with_context(|| format!("{} holds no frames; check the file", path.display()))??;
        Ok(Self { path: path.into(), decoded, current: Some(Ok(first)), has_ended: false })
    }
}

impl Camera for VideoCamera {
    fn age(&self) -> Duration {
        self.failure().map_or(Duration::ZERO, |_| Duration::MAX)
    }

    fn request(&mut self) {}

    fn take(&mut self) -> Option<RgbImage> {
        if self.current.is_none() {
            self.current = self.decoded.try_recv().ok();
        }
        Some(self.current.as_ref()?.as_ref().ok()?.0.clone())
    }

    fn failure(&self) -> Option<String> {
        Some(self.current.as_ref()?.as_ref().err()?.to_string())
    }

    fn reopen(&mut self) -> anyhow::Result<()> {
        Self::open(&self.path).map(|fresh| *self = fresh)
    }

    fn is_video(&self) -> bool {
        true
    }

    fn advance(&mut self) {
        match self.current {
            Some(Ok((_, true))) => self.has_ended = true,
            Some(Ok(_)) => self.current = None,
            Some(Err(_)) | None => {}
        }
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }
}
