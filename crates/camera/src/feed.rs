//! Keeps the newest frame of a camera, and notices when no new one comes.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use image::RgbImage;

use crate::picture::{Encoded, is_same_shape};
use crate::{CameraError, mjpeg, v4l2};

/// A USB camera can take a few seconds to wake.
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(5);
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
struct Latest {
    frame: Option<Frame>,
    changed: Instant,
    failure: Option<String>,
    /// What was wrong with the last frame, while no usable one has come.
    damage: Option<String>,
}

/// A running camera. A thread takes every frame as it comes, so none waits in a queue.
#[derive(Debug)]
pub struct Feed {
    latest: Arc<Mutex<Latest>>,
    /// Dropped after `latest`, whose end is the thread's signal to go.
    _device_thread: Option<JoinOnDrop>,
}

impl Feed {
    /// Opens a V4L2 device or an `http://` MJPEG stream, and returns once a usable frame has come.
    /// Some webcams begin with a damaged one.
    pub fn open(source: &str) -> Result<Self, CameraError> {
        let is_url = source.contains("://");
        let latest = Latest { frame: None, changed: Instant::now(), failure: None, damage: None };
        let latest = Arc::new(Mutex::new(latest));
        let (started, first_news) = mpsc::sync_channel(1);
        let (address, sink) =
            (source.to_owned(), Sink { latest: Arc::downgrade(&latest), started });
        let thread = thread::spawn(move || {
            let receive = if is_url { mjpeg::receive } else { v4l2::receive };
            if let (Err(cause), Some(latest)) = (receive(&address, &sink), sink.latest.upgrade()) {
                lock(&latest).failure = Some(cause.to_string());
            }
        });
        let feed = Self { latest, _device_thread: (!is_url).then(|| JoinOnDrop(Some(thread))) };

        // A thread that fails hangs up, which also ends this wait.
        let _ = first_news.recv_timeout(FIRST_FRAME_TIMEOUT);
        if feed.newest().is_some() {
            return Ok(feed);
        }
        let damage = lock(&feed.latest).damage.take();
        let cause = (damage.map(|damage| format!("its frames are unusable, as {damage}")))
            .or_else(|| feed.failure())
            .unwrap_or_else(|| format!("no frame came in {FIRST_FRAME_TIMEOUT:?}"));
        Err(match is_url {
            true => CameraError::Open { url: source.to_owned(), cause },
            false => CameraError::Device { path: source.to_owned(), cause },
        })
    }

    /// The last frame that arrived, however long ago: see [`Self::age`].
    pub fn newest(&self) -> Option<Frame> {
        lock(&self.latest).frame.clone()
    }

    /// A view of the frames that does not keep the camera open.
    pub fn viewfinder(&self) -> Viewfinder {
        Viewfinder(Arc::downgrade(&self.latest))
    }

    /// The time since the picture last changed. A live sensor's noise makes every frame's pixels
    /// differ, so this grows when the camera is unplugged and also when it is frozen.
    pub fn age(&self) -> Duration {
        lock(&self.latest).changed.elapsed()
    }

    /// Why the frames ended, if they have. The camera is not opened again.
    pub fn failure(&self) -> Option<String> {
        lock(&self.latest).failure.clone()
    }
}

/// Follows a [`Feed`] from any thread.
#[derive(Clone, Debug)]
pub struct Viewfinder(Weak<Mutex<Latest>>);

impl Viewfinder {
    /// As [`Feed::newest`], and `None` once the feed has been dropped.
    pub fn newest(&self) -> Option<Frame> {
        lock(&*self.0.upgrade()?).frame.clone()
    }
}

/// A device has one user at a time, so it must be closed before it can be opened again.
#[derive(Debug)]
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

/// The receiving thread's end of a [`Feed`].
pub(crate) struct Sink {
    latest: Weak<Mutex<Latest>>,
    started: mpsc::SyncSender<()>,
}

impl Sink {
    /// Delivers what `next` gives until it fails or the feed is dropped. `None` is "nothing yet".
    pub fn fill(&self, mut next: impl FnMut() -> io::Result<Option<Encoded>>) -> io::Result<()> {
        let mut history: Option<History> = None;
        loop {
            let picture = next()?;
            let Some(latest) = self.latest.upgrade() else { return Ok(()) };
            let Some(picture) = picture.map(Arc::new) else { continue };
            let (history, has_changed) = match &mut history {
                Some(history) => {
                    let has_changed = history.add(picture)?;
                    (history, has_changed)
                }
                None => match History::begin(picture) {
                    Ok(begun) => (history.insert(begun), true),
                    Err(damage) => {
                        lock(&latest).damage = Some(damage.to_string());
                        continue;
                    }
                },
            };
            let mut latest = lock(&latest);
            latest.frame = Some(history.newest.clone());
            if has_changed {
                latest.changed = history.newest.received;
            }
            let _ = self.started.try_send(());
        }
    }
}

/// What tells a new picture from an old one.
struct History {
    newest: Frame,
    /// The last pixels that were proven new, and when they came.
    pixels: RgbImage,
    proven: Instant,
}

impl History {
    fn begin(picture: Arc<Encoded>) -> io::Result<Self> {
        let received = Instant::now();
        let pixels = picture.decode()?;
        let newest = Frame { number: 0, received, picture, first_size: pixels.dimensions().into() };
        Ok(Self { newest, pixels, proven: received })
    }

    /// Returns whether the picture has changed.
    fn add(&mut self, picture: Arc<Encoded>) -> io::Result<bool> {
        let is_repeated = picture == self.newest.picture;
        let received = Instant::now();
        self.newest = Frame { number: self.newest.number + 1, received, picture, ..self.newest };
        if is_repeated || received - self.proven < COMPARE_AFTER {
            return Ok(!is_repeated);
        }
        match self.newest.picture.decode() {
            Ok(pixels) if pixels != self.pixels => {
                self.pixels = check_shape(self.newest.first_size, pixels)?;
                self.proven = received;
                Ok(true)
            }
            _ => Ok(false),
        }
    }
}

fn lock(latest: &Mutex<Latest>) -> MutexGuard<'_, Latest> {
    latest.lock().unwrap_or_else(PoisonError::into_inner)
}
