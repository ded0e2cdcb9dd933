//! Cameras that Video4Linux drives, which is nearly every USB camera.

use std::io;
use std::path::{Path, PathBuf};

use linuxvideo::format::{PixFormat, PixelFormat};
use linuxvideo::stream::ReadStream;
use linuxvideo::{BufType, CapabilityFlags, Device};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::frames::Sink;
use crate::picture::Encoded;

/// Bridge's size. The driver gives the nearest that it has.
const WANTED_SIZE: (u32, u32) = (640, 480);
/// Best first. MJPEG leaves room for the servos' adapter on a shared USB 2 bus.
const FORMATS: [PixelFormat; 3] = [PixelFormat::MJPG, PixelFormat::JPEG, PixelFormat::YUYV];
/// How soon the thread sees that it is no longer wanted.
const POLL_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// A `/dev/video*` node.
#[derive(Debug)]
pub struct VideoDevice {
    /// Its name under `/dev/v4l/by-id`, which survives replugging, if it has one.
    pub path: PathBuf,
    /// What it calls itself.
    pub name: String,
    /// Its pixel formats, as four-character codes.
    pub formats: Vec<String>,
    /// Why it cannot be used, if so.
    pub problem: Option<String>,
}

/// Every node that captures video or cannot be asked. Nodes for metadata are left out.
pub fn list_devices() -> Vec<VideoDevice> {
    let entries = |folder| {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect::<Vec<_>>()
    };
    let stable_names = entries("/dev/v4l/by-id");
    let mut nodes = entries("/dev");
    nodes.retain(|node| node.to_string_lossy().starts_with("/dev/video"));
    nodes.sort();
    let describe = |node: &PathBuf| {
        let is_node = |link: &&PathBuf| link.canonicalize().is_ok_and(|target| target == *node);
        describe_device(stable_names.iter().find(is_node).unwrap_or(node))
    };
    nodes.iter().filter_map(describe).collect()
}

fn describe_device(path: &Path) -> Option<VideoDevice> {
    let ask = || {
        let device = Device::open(path)?;
        io::Result::Ok((device.capabilities()?.card().to_owned(), capture_formats(&device)?))
    };
    let (name, formats, problem) = match ask() {
        Ok((_, formats)) if formats.is_empty() => return None,
        Ok((name, formats)) => {
            let problem = choose_format(&formats).err();
            (name, formats, problem)
        }
        Err(cause) => (String::new(), Vec::new(), Some(explain(cause))),
    };
    Some(VideoDevice {
        path: path.to_owned(),
        name,
        formats: formats.iter().map(ToString::to_string).collect(),
        problem: problem.map(|problem| problem.to_string()),
    })
}

pub(crate) fn receive(path: &str, sink: &Sink) -> io::Result<()> {
    capture(path, sink).map_err(explain)
}

fn capture(path: &str, sink: &Sink) -> io::Result<()> {
    let device = Device::open(path)?;
    let wanted = choose_format(&capture_formats(&device)?)?;
    let capture = device.video_capture(PixFormat::new(WANTED_SIZE.0, WANTED_SIZE.1, wanted))?;
    let format = capture.format();
    let is_yuyv = choose_format(&[format.pixel_format()])? == PixelFormat::YUYV;
    let (width, height) = (format.width(), format.height());
    let stride = format.bytes_per_line().max(2 * width) as usize;
    let mut stream = capture.into_stream()?;
    let encoded = |bytes: Vec<u8>| match is_yuyv {
        true if bytes.len() < stride * height as usize => None,
        true => Some(Encoded::Yuyv { bytes, width, height, stride }),
        false => Some(Encoded::Compressed(bytes)),
    };
    sink.fill(|| Ok(next_buffer(&mut stream)?.and_then(encoded)))
}

/// `None` if none came in time, or if the driver knows that it is damaged.
fn next_buffer(stream: &mut ReadStream) -> io::Result<Option<Vec<u8>>> {
    match poll(&mut [PollFd::new(stream, PollFlags::IN)], Some(&POLL_TIMEOUT)) {
        Ok(0) | Err(Errno::INTR) => Ok(None),
        Ok(_) => stream.dequeue(|buffer| {
            Ok((!buffer.is_error() && !buffer.is_empty()).then(|| buffer.to_vec()))
        }),
        Err(cause) => Err(cause.into()),
    }
}

fn capture_formats(device: &Device) -> io::Result<Vec<PixelFormat>> {
    let needed = CapabilityFlags::VIDEO_CAPTURE | CapabilityFlags::STREAMING;
    if !device.capabilities()?.device_capabilities().contains(needed) {
        return Ok(Vec::new());
    }
    device.formats(BufType::VIDEO_CAPTURE).map(|format| Ok(format?.pixel_format())).collect()
}

fn choose_format(offered: &[PixelFormat]) -> io::Result<PixelFormat> {
    FORMATS.into_iter().find(|format| offered.contains(format)).ok_or_else(|| {
        let names: Vec<_> = offered.iter().map(ToString::to_string).collect();
        io::Error::other(match offered {
            [] => "it captures no video".into(),
            _ => format!("it offers {}, and neither MJPEG nor YUYV", names.join(" ")),
        })
    })
}

fn explain(cause: io::Error) -> io::Error {
    io::Error::other(match Errno::from_io_error(&cause) {
        Some(Errno::NOENT) => "there is no such device",
        Some(Errno::ACCESS) => "you may not use it (join the `video` group, then log in again)",
        Some(Errno::BUSY) => "another program is using it (`fuser` names that program)",
        Some(Errno::NOTTY | Errno::ISDIR) => "it is not a video device",
        Some(Errno::NODEV) => "it was unplugged",
        Some(Errno::NOSPC) => "its USB bus has no bandwidth left (try another port)",
        _ => return cause,
    })
}
