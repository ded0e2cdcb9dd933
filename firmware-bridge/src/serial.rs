//! A Linux serial port, opened exclusively.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::io::Errno;
use rustix::termios::{self, ControlModes, InputModes, OptionalActions};
use rustix::time::{ClockId, clock_gettime};

use crate::link::{Link, LinkLost};

/// Why a port cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum PortError {
    #[error("{0} does not exist; plug in the USB adapter and look for it with `ls /dev/ttyUSB*`")]
    Absent(PathBuf),
    #[error("no permission to open {0}; run `sudo usermod -aG dialout $USER` and log in again")]
    Forbidden(PathBuf),
    #[error("{path} is in use by {holder}; close it first (`fuser -v {path}` shows it)")]
    Busy { path: PathBuf, holder: String },
    #[error("{0} is not a serial port; name the USB adapter, usually /dev/ttyUSB0")]
    NotSerial(PathBuf),
    #[error("cannot set up {path}: {errno}; unplug the USB adapter and plug it in again")]
    Other { path: PathBuf, errno: Errno },
}

impl PortError {
    /// Names the cause of a failed system call on `path`.
    pub fn from_errno(path: &Path, errno: Errno) -> Self {
        let path = path.to_owned();
        match errno {
            Errno::NOENT | Errno::NODEV | Errno::NXIO | Errno::NOTDIR => Self::Absent(path),
            Errno::ACCESS | Errno::PERM => Self::Forbidden(path),
            Errno::BUSY | Errno::WOULDBLOCK => {
                Self::Busy { path, holder: "another Tendon or another program".into() }
            }
            Errno::NOTTY | Errno::ISDIR => Self::NotSerial(path),
            errno => Self::Other { path, errno },
        }
    }
}

/// The clock of every [`SerialLink`]: `CLOCK_MONOTONIC`.
pub fn monotonic_now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

/// A raw 8N1 port.
pub struct SerialLink {
    fd: OwnedFd,
}

impl SerialLink {
    /// Opens `path`, unless another program has it.
    pub fn open(path: &Path, baud: u32) -> Result<Self, PortError> {
        let named = |errno| PortError::from_errno(path, errno);
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let fd = rustix::fs::open(path, flags, Mode::empty()).map_err(named)?;
        let mut settings = termios::tcgetattr(&fd).map_err(named)?;
        flock(&fd, FlockOperation::NonBlockingLockExclusive).map_err(named)?;
        // Most drivers take no lock, so look for them. A pty's server has to keep it open.
        let device = fs::canonicalize(path).ok().filter(|device| !device.starts_with("/dev/pts"));
        if let Some(holder) = device.as_deref().and_then(other_holder) {
            return Err(PortError::Busy { path: path.to_owned(), holder });
        }
        settings.make_raw();
        settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
        settings.control_modes -= ControlModes::CRTSCTS | ControlModes::CSTOPB;
        settings.input_modes -= InputModes::IXOFF;
        settings.set_speed(baud).map_err(named)?;
        termios::tcsetattr(&fd, OptionalActions::Now, &settings).map_err(named)?;
        termios::ioctl_tiocexcl(&fd).map_err(named)?;
        Ok(Self { fd })
    }
}

impl Drop for SerialLink {
    fn drop(&mut self) {
        let _ = termios::ioctl_tiocnxcl(&self.fd);
    }
}

/// The name and pid of another process that has `device` open, among those we may inspect.
pub fn other_holder(device: &Path) -> Option<String> {
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let pid: u32 =
            process.file_name().to_str()?.parse().ok().filter(|pid| *pid != std::process::id())?;
        let mut files = fs::read_dir(process.path().join("fd")).ok()?.flatten();
        files.find(|file| fs::read_link(file.path()).is_ok_and(|target| target == device))?;
        let name = fs::read_to_string(process.path().join("comm")).ok()?;
        Some(format!("{} (pid {pid})", name.trim().escape_debug()))
    })
}

impl Link for SerialLink {
    fn now(&self) -> Duration {
        monotonic_now()
    }

    fn send(&mut self, bytes: &[u8]) -> Result<(), LinkLost> {
        // The kernel buffers kilobytes, so a short write means that nothing is draining them.
        match rustix::io::write(&self.fd, bytes) {
            Ok(written) if written == bytes.len() => Ok(()),
            _ => Err(LinkLost),
        }
    }

    fn receive(&mut self, buffer: &mut [u8], deadline: Duration) -> Result<usize, LinkLost> {
        loop {
            match rustix::io::read(&self.fd, &mut *buffer) {
                Ok(count) if count > 0 => return Ok(count),
                Err(Errno::AGAIN | Errno::INTR) => {}
                _ => return Err(LinkLost),
            }
            let Some(left) = deadline.checked_sub(self.now()) else { return Ok(0) };
            let timeout = Timespec::try_from(left).map_err(|_| LinkLost)?;
            match poll(&mut [PollFd::new(&self.fd, PollFlags::IN)], Some(&timeout)) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(_) => return Err(LinkLost),
            }
        }
    }

    fn set_baud(&mut self, baud: u32) -> Result<(), LinkLost> {
        let mut settings = termios::tcgetattr(&self.fd).map_err(|_| LinkLost)?;
        settings.set_speed(baud).map_err(|_| LinkLost)?;
        termios::tcsetattr(&self.fd, OptionalActions::Drain, &settings).map_err(|_| LinkLost)
    }
}
