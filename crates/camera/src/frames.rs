//! Frames as they arrive, and telling a new picture from an old one.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::{Duration, Instant};

use image::RgbImage;

use crate::CameraError;
use crate::picture::{Encoded, is_same_shape};

/// Frames whose bytes differ may differ only in a counter or a time stamp. Decoding them all would
/// cost too much, so their pixels are compared once this long has passed without a proven change.
const COMPARE_AFTER: Duration = Duration::from_millis(100);

/// One picture as it arrived. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Counts from 0.
    pub number: u64,
    /// When its last byte came.
    pub received: Instant,
    picture: Arc<Encoded>,
    /// Of the camera's first frame.
    first_size: [u32; 2],
}

impl Frame {
    /// The JPEG or PNG that the camera sent, unless it sends raw pixels.
    pub fn compressed(&self) -> Option<&[u8]> {
        if let Encoded::Compressed(bytes) = &*self.picture { Some(bytes) } else { None }
    }

    /// The pixels. Decoding waits until now because most frames are never looked at.
    pub fn decode(&self) -> Result<RgbImage, CameraError> {
        (self.picture.decode().and_then(|pixels| check_shape(self.first_size, pixels)))
            .map_err(|cause| CameraError::Frame { number: self.number, cause: cause.to_string() })
    }
}

/// Another shape is another view, in which neither a calibration nor the last pixel holds.
fn check_shape([width, height]: [u32; 2], pixels: RgbImage) -> io::Result<RgbImage> {
    let (new_width, new_height) = pixels.dimensions();
    match is_same_shape([width, height], [new_width, new_height]) {
        true => Ok(pixels),
        false => Err(io::Error::other(format!(
            "its frames changed shape, from {width}×{height} to {new_width}×{new_height}"
        ))),
    }
}

#[derive(Debug)]
pub(crate) struct Latest {
    pub frame: Option<Frame>,
    pub changed: Instant,
    pub failure: Option<String>,
    /// What was wrong with the last frame, while no usable one has come.
    pub damage: Option<String>,
}

/// The receiving thread's end of a stream.
pub(crate) struct Sink {
    pub latest: Weak<Mutex<Latest>>,
    pub started: mpsc::SyncSender<()>,
}

impl Sink {
    /// Delivers what `next` gives until it fails or the stream is dropped. `None` is "nothing yet".
    pub fn fill(&self, mut next: impl FnMut() -> io::Result<Option<Encoded>>) -> io::Result<()> {
        let mut history: Option<History> = None;
        loop {
            let picture = next()?;
            let Some(latest) = self.latest.upgrade() else { return Ok(()) };
            let Some(picture) = picture.map(Arc::new) else { continue };
            match &mut history {
                Some(history) => history.add(picture)?,
                None => match History::begin(picture) {
                    Ok(begun) => history = Some(begun),
                    Err(damage) => lock(&latest).damage = Some(damage.to_string()),
                },
            }
            let Some(history) = &history else { continue };
            let mut latest = lock(&latest);
            latest.frame = Some(history.newest.clone());
            latest.changed = history.changed;
            let _ = self.started.try_send(());
        }
    }
}

/// What tells a new picture from an old one.
struct History {
    newest: Frame,
    changed: Instant,
    /// The last pixels that were proven new, and when they came.
    pixels: RgbImage,
    proven: Instant,
}

impl History {
    fn begin(picture: Arc<Encoded>) -> io::Result<Self> {
        let received = Instant::now();
        let pixels = picture.decode()?;
        let newest = Frame { number: 0, received, picture, first_size: pixels.dimensions().into() };
        Ok(Self { newest, changed: received, pixels, proven: received })
    }

    fn add(&mut self, picture: Arc<Encoded>) -> io::Result<()> {
        let is_repeated = picture == self.newest.picture;
        let received = Instant::now();
        self.newest = Frame { number: self.newest.number + 1, received, picture, ..self.newest };
        if is_repeated {
            return Ok(());
        }
        if received - self.proven >= COMPARE_AFTER {
            let pixels = self.newest.picture.decode().ok().filter(|pixels| *pixels != self.pixels);
            let Some(pixels) = pixels else { return Ok(()) };
            self.pixels = check_shape(self.newest.first_size, pixels)?;
            self.proven = received;
        }
        self.changed = received;
        Ok(())
    }
}

pub(crate) fn lock(latest: &Mutex<Latest>) -> MutexGuard<'_, Latest> {
    latest.lock().unwrap_or_else(PoisonError::into_inner)
}
