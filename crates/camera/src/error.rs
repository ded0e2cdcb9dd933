//! What can go wrong with a picture or a camera.

use std::path::PathBuf;

/// Each message names the cause and what to try.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum CameraError {
    #[error("cannot read the image {}: {cause}; give a whole JPEG or PNG file", path.display())]
    Image { path: PathBuf, cause: String },
    #[error(
        "cannot open the camera {url}: {cause}; give the http:// address of a running MJPEG stream"
    )]
    Open { url: String, cause: String },
    #[error(
        "cannot open the camera {path}: {cause}; choose one from `tendon camera list`, or give a stream's http:// address"
    )]
    Device { path: String, cause: String },
    #[error("cannot read the video {}: {cause}; give a whole video file", path.display())]
    Video { path: PathBuf, cause: String },
    #[error("reading a video needs ffmpeg; run `sudo apt install ffmpeg`")]
    NoFfmpeg,
    #[error("camera frame {number} is unusable: {cause}; check the camera and its connection")]
    Frame { number: u64, cause: String },
}
