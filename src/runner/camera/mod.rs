//! Where a run's frames come from.

mod video;

use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::{ImageFormat, RgbImage};
use tendon_camera::{Feed, Viewfinder};
use tendon_host::{Kind, OutputFile};
use tendon_sim::Simulation;

use video::VideoCamera;

/// A camera whose picture has not changed for this long is frozen or unplugged.
pub const FROZEN_AFTER: Duration = Duration::from_millis(500);
/// The content type of a stream of [`stream_part`]s.
pub const STREAM_TYPE: &str = "multipart/x-mixed-replace; boundary=frame";
const JPEG_QUALITY: u8 = 90;

/// What to say when a real arm is given no camera.
pub const NEEDED: &str =
    "a real arm needs a camera; give --camera /dev/video0, or the URL of an MJPEG stream";

/// A camera, as the episode loop uses it. No call blocks.
pub trait Camera {
    /// How long ago the picture last changed.
    fn age(&self) -> Duration;
    /// Asks for a frame exposed after now.
    fn request(&mut self);
    /// That frame, once there is one.
    fn take(&mut self) -> Option<RgbImage>;
    /// For watching from another thread, if it makes frames unasked.
    fn viewfinder(&self) -> Option<Viewfinder> {
        None
    }
    /// Why its frames have ended, if that is known.
    fn failure(&self) -> Option<String> {
        None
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

/// Stands in for a camera that has been closed.
pub struct NoCamera;

impl Camera for NoCamera {
    fn age(&self) -> Duration {
        Duration::MAX
    }

    fn request(&mut self) {}

    fn take(&mut self) -> Option<RgbImage> {
        None
    }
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
    Ok(Box::new(StreamCamera { stream: open_feed(source)?, wanted: 0 }))
}

/// As [`open`], or plays a video file.
pub fn open_or_play(source: &str) -> anyhow::Result<Box<dyn Camera>> {
    if !names_a_video(source) {
        return open(source);
    }
    let video = VideoCamera::open(&tendon_host::expand_home(source))?;
    tracing::warn!(
        "Warning: {source} is a video, not a camera. The policy cannot see this arm or what is near it, so the arm moves blind. Clear its workspace."
    );
    Ok(Box::new(video))
}

/// Whether a `--camera` source is a file such as `run.mp4`, and not a device or a stream.
pub fn names_a_video(source: &str) -> bool {
    let path = Path::new(source);
    !source.contains("://") && path.extension().is_some() && !path.starts_with("/dev/v4l")
}

/// A live camera's frames. A video would calibrate, score or demonstrate an arm that it does not show.
pub fn open_feed(source: &str) -> anyhow::Result<Feed> {
    ensure!(
        !names_a_video(source),
        "{source} names a file, and this command needs a live camera; choose one from `tendon camera list`, or give a stream's http:// address"
    );
    Ok(Feed::open(source)?)
}

/// One frame, once the camera's exposure has had time to settle.
pub fn snap(source: &str) -> anyhow::Result<RgbImage> {
    let feed = open_feed(source)?;
    // No arm depends on this frame, so a stream that only stutters gets more chances.
    for _ in 0..5 {
        std::thread::sleep(2 * FROZEN_AFTER);
        if feed.age() < FROZEN_AFTER || feed.failure().is_some() {
            break;
        }
    }
    match (feed.newest(), feed.failure()) {
        (_, Some(failure)) => {
            bail!("the camera {source} failed: {failure}; check its cable and its server")
        }
        (Some(frame), _) if feed.age() < FROZEN_AFTER => Ok(frame.decode()?),
        _ => bail!(
            "the camera {source} is frozen: its picture does not change; unplug it and plug it in again"
        ),
    }
}

/// Where a frame is to be saved, as PNG or JPEG.
pub struct PictureFile {
    file: OutputFile,
    format: ImageFormat,
}

impl PictureFile {
    /// Refuses a name of another format, and a path that holds something else or cannot be written.
    pub fn check(path: &Path) -> anyhow::Result<Self> {
        let format = (ImageFormat::from_path(path).ok())
            .filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg))
            .with_context(|| format!("end the name {} with .png or .jpg", path.display()))?;
        Ok(Self { file: OutputFile::check(path, Kind::PICTURE)?, format })
    }

    /// Whole or not at all.
    pub fn save(self, frame: &RgbImage) -> anyhow::Result<()> {
        let mut bytes = Cursor::new(Vec::new());
        frame.write_to(&mut bytes, self.format)?;
        Ok(self.file.write(bytes.get_ref())?)
    }
}

/// Saves a frame as PNG or JPEG, as the file's name says.
pub fn save(frame: &RgbImage, path: &Path) -> anyhow::Result<()> {
    PictureFile::check(path)?.save(frame)
}

/// A frame for a browser.
pub fn jpeg(frame: &RgbImage) -> Vec<u8> {
    let mut jpeg = Vec::new();
    JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY)
        .encode_image(frame)
        .expect("a frame fits a JPEG in memory");
    jpeg
}

/// A frame as one part of an MJPEG stream.
pub fn stream_part(frame: &RgbImage) -> Vec<u8> {
    let jpeg = jpeg(frame);
    let header =
        format!("--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len());
    [header.as_bytes(), &jpeg, b"\r\n"].concat()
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

    fn viewfinder(&self) -> Option<Viewfinder> {
        Some(self.stream.viewfinder())
    }

    fn failure(&self) -> Option<String> {
        self.stream.failure()
    }
}
