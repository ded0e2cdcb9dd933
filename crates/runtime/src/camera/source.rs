//! Opens what `--camera` names.

use std::path::Path;

use anyhow::{bail, ensure};
use image::RgbImage;
use tendon_camera::CameraStream;

use super::stream::LiveCamera;
use super::video::VideoCamera;
use super::{Camera, FROZEN_AFTER};

/// What to say when a real arm is given no camera.
pub const NEEDED: &str =
    "a real arm needs a camera; give --camera /dev/video0, or the URL of an MJPEG stream";

/// Opens a V4L2 device or an MJPEG stream's URL, and waits for a first frame.
pub fn open(source: &str) -> anyhow::Result<Box<dyn Camera>> {
    Ok(Box::new(LiveCamera::new(source, open_stream(source)?)))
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
pub fn open_stream(source: &str) -> anyhow::Result<CameraStream> {
    ensure!(
        !names_a_video(source),
        "{source} names a file, and this command needs a live camera; choose one from `tendon camera list`, or give a stream's http:// address"
    );
    Ok(CameraStream::open(source)?)
}

/// One frame, once the camera's exposure has had time to settle.
pub fn snap(source: &str) -> anyhow::Result<RgbImage> {
    let stream = open_stream(source)?;
    // No arm depends on this frame, so a stream that only stutters gets more chances.
    for _ in 0..5 {
        std::thread::sleep(2 * FROZEN_AFTER);
        if stream.age() < FROZEN_AFTER || stream.failure().is_some() {
            break;
        }
    }
    match (stream.newest(), stream.failure()) {
        (_, Some(failure)) => {
            bail!("the camera {source} failed: {failure}; check its cable and its server")
        }
        (Some(frame), _) if stream.age() < FROZEN_AFTER => Ok(frame.decode()?),
        _ => bail!(
            "the camera {source} is frozen: its picture does not change; unplug it and plug it in again"
        ),
    }
}
