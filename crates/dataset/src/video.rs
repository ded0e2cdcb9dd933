//! A video's frames, through ffmpeg.

use std::path::Path;

use anyhow::{Context, ensure};
use tendon_camera::{CameraError, ffmpeg};

use super::{Fatal, pictures};

/// Up to `count` frames as JPEG, from `start` seconds on.
pub fn frames(video: &Path, start: f64, count: usize) -> anyhow::Result<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir().context(Fatal)?;
    let done = ffmpeg(video, start)?
        .args(["-frames:v", &count.to_string(), "-q:v", "2", "%06d.jpg"])
        .current_dir(folder.path())
        .output()
        .context(CameraError::NoFfmpeg)
        .context(Fatal)?;
    ensure!(
        done.status.success(),
        "ffmpeg cannot read {} ({}); copy it again",
        video.display(),
        String::from_utf8_lossy(&done.stderr).lines().last().unwrap_or_default()
    );
    pictures::read_folder(folder.path())
}
