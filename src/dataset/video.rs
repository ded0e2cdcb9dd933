//! A video's frames, through ffmpeg.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use super::{Fatal, pictures};

/// Up to `count` frames as JPEG, from `start` seconds on.
pub fn frames(video: &Path, start: f64, count: usize) -> anyhow::Result<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir().context(Fatal)?;
    // Whatever its name or its contents say, only local files are opened.
    let mut input = OsString::from("file:");
    input.push(std::path::absolute(video)?);
    let done = Command::new("ffmpeg")
        .args(["-v", "error", "-protocol_whitelist", "file", "-ss", &format!("{start:.6}"), "-i"])
        .arg(input)
        // Frames are numbered afresh, so that none is repeated or dropped to keep a rate.
        .args(["-vf", "setpts=N/FRAME_RATE/TB", "-frames:v", &count.to_string()])
        .args(["-q:v", "2", "%06d.jpg"])
        .current_dir(folder.path())
        .stdin(Stdio::null())
        .output()
        .context("reading a video needs ffmpeg; run `sudo apt install ffmpeg`")
        .context(Fatal)?;
    ensure!(
        done.status.success(),
        "ffmpeg cannot read {} ({}); copy it again",
        video.display(),
        String::from_utf8_lossy(&done.stderr).lines().last().unwrap_or_default()
    );
    pictures::read_folder(folder.path())
}
