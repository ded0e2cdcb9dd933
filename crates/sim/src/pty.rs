//! A [`World`] behind a pseudo-terminal, in real time, for any serial client.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use tendon_driver::{CONTROL_PRIORITY, raise_priority};
use tendon_motion::arm::BAUD;

use crate::World;

/// Replies are handed over this often, as by a USB adapter with its latency timer at 1 ms.
const ADAPTER_LATENCY: Timespec = Timespec { tv_sec: 0, tv_nsec: 900_000 };

/// Serves until dropped. The arm keeps its state between clients.
pub struct PtyArm {
    path: PathBuf,
    world: Arc<Mutex<World>>,
    thread: Option<JoinHandle<()>>,
}

impl PtyArm {
    /// Opens a pty and starts the world's clock.
    pub fn start(world: World) -> io::Result<Self> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let path =
            PathBuf::from(OsString::from_vec(pty::ptsname(&master, Vec::new())?.into_bytes()));
        // Held open, so that the master does not hang up between clients.
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(&path, flags, Mode::empty())?;
        let mut settings = termios::tcgetattr(&slave)?;
        settings.make_raw();
        settings.set_speed(BAUD)?;
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;

        let world = Arc::new(Mutex::new(world));
        let served = world.clone();
        let thread = std::thread::spawn(move || serve(&master, &slave, &served));
        Ok(Self { path, world, thread: Some(thread) })
    }

    /// The device to open.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The world. The servos are silent while this is held, so hold it briefly.
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for PtyArm {
    fn drop(&mut self) {
        self.world().unplugged = true;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn serve(master: &OwnedFd, slave: &OwnedFd, world: &Mutex<World>) {
    // Real servos do not wait for a busy CPU. Without the rights, these may.
    let _ = raise_priority(CONTROL_PRIORITY - 1);
    let (started, mut buffer) = (Instant::now(), [0; 4096]);
    loop {
        let _ = poll(&mut [PollFd::new(master, PollFlags::IN)], Some(&ADAPTER_LATENCY));
        let heard = rustix::io::read(master, &mut buffer).unwrap_or(0);
        let mut world = world.lock().unwrap_or_else(PoisonError::into_inner);
        if world.unplugged {
            return;
        }
        let now = started.elapsed();
        world.advance_to(now);
        if heard > 0 {
            world.chain.host_baud =
                termios::tcgetattr(slave).map_or(BAUD, |settings| settings.output_speed());
            // A real port forgets exclusive mode when its client dies. This one is never closed.
            let _ = termios::ioctl_tiocnxcl(slave);
            world.chain.hear(now, &buffer[..heard]);
        }
        let replied = world.chain.take_replies(now, &mut buffer);
        drop(world);
        if replied > 0 {
            let _ = rustix::io::write(master, &buffer[..replied]);
        }
    }
}
