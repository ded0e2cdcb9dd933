//! A video file's frames, through ffmpeg.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::{self, JoinHandle};

use image::RgbImage;

use crate::CameraError;
use crate::picture::check_size;

/// A command that decodes each frame of `video` once, from `start` seconds on. The caller adds
/// the output.
pub fn ffmpeg(video: &Path, start: f64) -> io::Result<Command> {
    // Whatever its name or its contents say, only local files are opened.
    let mut input = OsString::from("file:");
    input.push(std::path::absolute(video)?);
    let mut command = Command::new("ffmpeg");
    command.args(["-v", "error", "-protocol_whitelist", "file"]);
    if start > 0.0 {
        command.args(["-ss", &format!("{start:.6}")]);
    }
    command.arg("-i").arg(input).stdin(Stdio::null());
    // Frames are numbered afresh, so that none is repeated or dropped to keep a rate.
    command.args(["-vf", "setpts=N/FRAME_RATE/TB"]);
    Ok(command)
}

/// The frames in order. Each is decoded as it is asked for, and an error is the last item.
#[derive(Debug)]
pub struct Video {
    path: PathBuf,
    decoder: Child,
    pictures: BufReader<ChildStdout>,
    /// What ffmpeg said last. It is taken when the frames end.
    last_words: Option<JoinHandle<Option<String>>>,
}

impl Video {
    /// Starts ffmpeg on the file. A file that is no video fails at its first frame.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, CameraError> {
        let path = path.as_ref();
        let mut command = (path.metadata().and_then(|_| ffmpeg(path, 0.0)))
            .map_err(|cause| unreadable(path, cause))?;
        command.args(["-f", "image2pipe", "-c:v", "ppm", "-pix_fmt", "rgb24", "-"]);
        // In a group of its own, Ctrl-C reaches only the parent, which first stops the arm.
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut decoder = command.spawn().map_err(|_| CameraError::NoFfmpeg)?;
        let pictures = BufReader::new(decoder.stdout.take().expect("piped"));
        let errors = BufReader::new(decoder.stderr.take().expect("piped"));
        let last_words = Some(thread::spawn(|| errors.lines().map_while(Result::ok).last()));
        Ok(Self { path: path.to_owned(), decoder, pictures, last_words })
    }

    /// ffmpeg writes three lines before each frame's pixels: `P6`, the size and `255`.
    fn read_frame(&mut self) -> io::Result<Option<RgbImage>> {
        let header = self.pictures.by_ref().lines().take(3).collect::<io::Result<Vec<_>>>()?;
        let Some(size) = header.get(1) else { return self.finish().map(|()| None) };
        let (width, height) = (size.split_once(' '))
            .and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()))
            .ok_or_else(|| io::Error::other("ffmpeg gave no picture"))?;
        check_size(width, height)?;
        let mut frame = RgbImage::new(width, height);
        self.pictures.read_exact(&mut frame)?;
        Ok(Some(frame))
    }

    fn finish(&mut self) -> io::Result<()> {
        let status = self.decoder.wait()?;
        // ffmpeg complains of a file that is cut off, and still reports success.
        match self.last_words.take().and_then(|words| words.join().ok()?) {
            Some(words) => Err(io::Error::other(format!("ffmpeg says {words:?}"))),
            None if status.success() => Ok(()),
            None => Err(io::Error::other(format!("ffmpeg ended with {status}"))),
        }
    }
}

impl Iterator for Video {
    type Item = Result<RgbImage, CameraError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.last_words.as_ref()?;
        let frame = self.read_frame().inspect_err(|_| self.last_words = None);
        frame.map_err(|cause| unreadable(&self.path, cause)).transpose()
    }
}

impl Drop for Video {
    fn drop(&mut self) {
        // Both fail only if it has already been reaped.
        let _ = self.decoder.kill();
        let _ = self.decoder.wait();
    }
}

fn unreadable(path: &Path, cause: io::Error) -> CameraError {
    CameraError::Video { path: path.to_owned(), cause: cause.to_string() }
}
