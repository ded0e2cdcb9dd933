//! A camera that streams MJPEG over HTTP.

use std::io::{self, BufReader};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use image::RgbImage;

use crate::multipart::Parts;
use crate::{CameraError, picture};

/// A USB camera behind a streaming server can take a few seconds to wake.
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(5);

/// One picture as it arrived. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Counts from 0.
    pub number: u64,
    /// When its last byte came.
    pub received: Instant,
    bytes: Arc<[u8]>,
}

impl Frame {
    /// The pixels. Decoding waits until now because most frames are never looked at.
    pub fn decode(&self) -> Result<RgbImage, CameraError> {
        picture::decode(&self.bytes)
            .map_err(|cause| CameraError::Frame { number: self.number, cause: cause.to_string() })
    }
}

#[derive(Debug)]
struct Latest {
    frame: Option<Frame>,
    changed: Instant,
    failure: Option<String>,
}

/// Keeps the newest frame of a stream. Its thread ends with the first frame after it is dropped.
#[derive(Debug)]
pub struct MjpegCamera {
    latest: Arc<Mutex<Latest>>,
}

impl MjpegCamera {
    /// Connects, and returns once a first frame has come and has been found to be a picture.
    pub fn open(url: &str) -> Result<Self, CameraError> {
        let latest = Latest { frame: None, changed: Instant::now(), failure: None };
        let camera = Self { latest: Arc::new(Mutex::new(latest)) };
        let (started, first_news) = mpsc::sync_channel(1);
        let (address, latest) = (url.to_owned(), Arc::downgrade(&camera.latest));
        thread::spawn(move || {
            if let (Err(cause), Some(latest)) =
                (receive(&address, &latest, &started), latest.upgrade())
            {
                lock(&latest).failure = Some(cause.to_string());
            }
        });

        // A thread that fails hangs up, which also ends this wait.
        let _ = first_news.recv_timeout(FIRST_FRAME_TIMEOUT);
        let cause = match camera.newest().map(|frame| picture::decode(&frame.bytes)) {
            Some(Ok(_)) => return Ok(camera),
            Some(Err(cause)) => format!("its first frame is unusable, as {cause}"),
            None => (camera.failure())
                .unwrap_or_else(|| format!("no frame came in {FIRST_FRAME_TIMEOUT:?}")),
        };
        Err(CameraError::Open { url: url.to_owned(), cause })
    }

    /// The last frame that arrived, however long ago: see [`Self::age`].
    pub fn newest(&self) -> Option<Frame> {
        lock(&self.latest).frame.clone()
    }

    /// The time since a frame last differed from the one before it. A live sensor's noise makes
    /// every frame differ, so this grows when the camera is unplugged and also when it is frozen.
    pub fn age(&self) -> Duration {
        lock(&self.latest).changed.elapsed()
    }

    /// Why the stream ended, if it has. It is not opened again.
    pub fn failure(&self) -> Option<String> {
        lock(&self.latest).failure.clone()
    }
}

fn lock(latest: &Mutex<Latest>) -> MutexGuard<'_, Latest> {
    latest.lock().unwrap_or_else(PoisonError::into_inner)
}

fn receive(
    url: &str,
    latest: &Weak<Mutex<Latest>>,
    started: &mpsc::SyncSender<()>,
) -> io::Result<()> {
    // A camera is on the local network: a proxy meant for the web would not reach it.
    let request = ureq::get(url).config().proxy(None).build();
    let (head, body) = request.call().map_err(ureq::Error::into_io)?.into_parts();
    let content_type = head.headers.get("content-type").and_then(|value| value.to_str().ok());
    let mut parts =
        Parts::new(content_type.unwrap_or_default(), BufReader::new(body.into_reader()))?;
    let mut previous: Option<Arc<[u8]>> = None;
    for number in 0.. {
        let bytes: Arc<[u8]> = parts.next_picture()?.into();
        let received = Instant::now();
        let has_changed = previous.replace(bytes.clone()).is_none_or(|old| old != bytes);
        let Some(latest) = latest.upgrade() else { break };
        let mut latest = lock(&latest);
        latest.frame = Some(Frame { number, received, bytes });
        if has_changed {
            latest.changed = received;
        }
        let _ = started.try_send(());
    }
    Ok(())
}
