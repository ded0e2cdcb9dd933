//! Keeps the newest frame of a camera, and notices when no new one comes.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use image::RgbImage;

use crate::picture::Encoded;
use crate::{CameraError, mjpeg, v4l2};

/// A USB camera can take a few seconds to wake.
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(5);

/// One picture as it arrived. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Counts from 0.
    pub number: u64,
    /// When its last byte came.
    pub received: Instant,
    picture: Arc<Encoded>,
}

impl Frame {
    /// The JPEG or PNG that the camera sent, unless it sends raw pixels.
    pub fn compressed(&self) -> Option<&[u8]> {
        if let Encoded::Compressed(bytes) = &*self.picture { Some(bytes) } else { None }
    }

    /// The pixels. Decoding waits until now because most frames are never looked at.
    pub fn decode(&self) -> Result<RgbImage, CameraError> {
        (self.picture.decode())
            .map_err(|cause| CameraError::Frame { number: self.number, cause: cause.to_string() })
    }
}

#[derive(Debug)]
struct Latest {
    frame: Option<Frame>,
    changed: Instant,
    failure: Option<String>,
}

/// A running camera. A thread takes every frame as it comes, so none waits in a queue.
#[derive(Debug)]
pub struct Feed {
    latest: Arc<Mutex<Latest>>,
    /// Dropped after `latest`, whose end is the thread's signal to go.
    _device_thread: Option<JoinOnDrop>,
}

impl Feed {
    /// Opens a V4L2 device or an `http://` MJPEG stream, and returns once a first frame has come
    /// and has been found to be a picture.
    pub fn open(source: &str) -> Result<Self, CameraError> {
        let is_url = source.contains("://");
        let latest = Latest { frame: None, changed: Instant::now(), failure: None };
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
        let cause = match feed.newest().map(|frame| frame.picture.decode()) {
            Some(Ok(_)) => return Ok(feed),
            Some(Err(cause)) => format!("its first frame is unusable, as {cause}"),
            None => (feed.failure())
                .unwrap_or_else(|| format!("no frame came in {FIRST_FRAME_TIMEOUT:?}")),
        };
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

    /// The time since a frame last differed from the one before it. A live sensor's noise makes
    /// every frame differ, so this grows when the camera is unplugged and also when it is frozen.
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
        let mut previous: Option<Frame> = None;
        loop {
            let picture = next()?;
            let Some(latest) = self.latest.upgrade() else { return Ok(()) };
            let Some(picture) = picture.map(Arc::new) else { continue };
            let has_changed = previous.as_ref().is_none_or(|old| old.picture != picture);
            let number = previous.map_or(0, |old| old.number + 1);
            let received = Instant::now();
            previous = Some(Frame { number, received, picture });
            let mut latest = lock(&latest);
            latest.frame.clone_from(&previous);
            if has_changed {
                latest.changed = received;
            }
            let _ = self.started.try_send(());
        }
    }
}

fn lock(latest: &Mutex<Latest>) -> MutexGuard<'_, Latest> {
    latest.lock().unwrap_or_else(PoisonError::into_inner)
}
