//! Keeps the newest frame of a camera, and notices when no new one comes.

use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::frames::{Frame, Latest, Sink, lock};
use crate::{CameraError, mjpeg, v4l2};

/// A USB camera can take a few seconds to wake.
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(5);

/// A running camera. A thread takes every frame as it comes, so none waits in a queue.
#[derive(Debug)]
pub struct CameraStream {
    latest: Arc<Mutex<Latest>>,
    /// Dropped after `latest`, whose end is the thread's signal to go.
    _device_thread: Option<JoinOnDrop>,
}

impl CameraStream {
    /// Opens a V4L2 device or an `http://` MJPEG stream, and returns once a usable frame has come.
    /// Some webcams begin with a damaged one.
    pub fn open(source: &str) -> Result<Self, CameraError> {
        let is_url = source.contains("://");
        let latest = Latest { frame: None, changed: Instant::now(), failure: None, damage: None };
        let latest = Arc::new(Mutex::new(latest));
        let (started, first_news) = mpsc::sync_channel(1);
        let address = source.to_owned();
        let sink = Sink { latest: Arc::downgrade(&latest), started };
        let thread = thread::spawn(move || {
            let receive = if is_url { mjpeg::receive } else { v4l2::receive };
            if let (Err(cause), Some(latest)) = (receive(&address, &sink), sink.latest.upgrade()) {
                lock(&latest).failure = Some(cause.to_string());
            }
        });
        let stream = Self { latest, _device_thread: (!is_url).then(|| JoinOnDrop(Some(thread))) };

        // A thread that fails hangs up, which also ends this wait.
        let _ = first_news.recv_timeout(FIRST_FRAME_TIMEOUT);
        if stream.newest().is_some() {
            return Ok(stream);
        }
        let damage = lock(&stream.latest).damage.take();
        let cause = (damage.map(|damage| format!("its frames are unusable, as {damage}")))
            .or_else(|| stream.failure())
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

/// Follows a [`CameraStream`] from any thread.
#[derive(Clone, Debug)]
pub struct Viewfinder(Weak<Mutex<Latest>>);

impl Viewfinder {
    /// As [`CameraStream::newest`], and `None` once the stream has been dropped.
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
