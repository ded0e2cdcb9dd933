//! Writes on a thread of its own, behind a queue that drops entries sooner than make anyone wait.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use tendon_host::{Kind, OutputFile, WriteError};

use super::file::check_room;
use super::writer::Writer;
use super::{Disk, Entry, Note, NoteKind, Picture};

const RECORDING: Kind =
    Kind { name: "an MCAP recording", extensions: &["mcap"], recognise: |_, _| false };
/// Frames may fill half, so that ten more minutes of servo state fit once they are being dropped.
const QUEUE_BYTES: usize = 128 << 20;
const ENTRY_BYTES: usize = 1 << 10;
/// With less room than this, a recording would not reach its first frame.
const LEAST_BYTES: u64 = 256 << 10;
const FLUSH_EVERY: Duration = Duration::from_millis(250);
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// A disk that has taken nothing for this long is not waited for.
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// A recording could not be begun.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum CreateError {
    #[error("{} exists, and a recording never overwrites; choose another name", .0.display())]
    Exists(PathBuf),
    #[error("cannot record to {}: {}; choose a file in a writable folder", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
    #[error("the disk of {} is nearly full, and the rest is kept for stop reports and scores; delete old recordings", .0.display())]
    Full(PathBuf),
    #[error(transparent)]
    Refused(#[from] WriteError),
}

/// What a finished recording lacks.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Closed {
    /// Entries that the disk was too slow for.
    pub dropped: usize,
    /// Why it ends early.
    pub failure: Option<String>,
}

#[derive(Default)]
struct Progress {
    queued_bytes: AtomicUsize,
    failure: OnceLock<String>,
}

/// An open recording.
pub struct Recorder {
    queue: Sender<(Duration, Entry)>,
    progress: Arc<Progress>,
    thread: thread::JoinHandle<()>,
    dropped: usize,
    /// How many of them the recording has not been told of, and the time of the last.
    gap: Option<(usize, Duration)>,
    was_stuck: bool,
}

impl Recorder {
    /// Checks before the work that [`Self::create`] will be able to.
    pub fn check(path: &Path) -> Result<(), CreateError> {
        if path.symlink_metadata().is_ok() {
            return Err(CreateError::Exists(path.to_owned()));
        }
        Ok(OutputFile::check(path, RECORDING).map(drop)?)
    }

    /// Makes a new file, and its folder if need be.
    pub fn create(path: &Path) -> Result<Self, CreateError> {
        let unwritable = |cause| CreateError::Unwritable(path.to_owned(), cause);
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(unwritable)?;
        let file = File::create_new(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => CreateError::Exists(path.to_owned()),
            _ => unwritable(cause),
        })?;
        if check_room(&file, LEAST_BYTES).is_err() {
            let _ = fs::remove_file(path);
            return Err(CreateError::Full(path.to_owned()));
        }
        Ok(Self::on(Arc::new(file)))
    }

    /// Records to any disk.
    pub fn on(disk: Arc<dyn Disk>) -> Self {
        let ((queue, entries), progress) = (mpsc::channel(), Arc::<Progress>::default());
        let (synced, shared) = (Arc::downgrade(&disk), progress.clone());
        // Apart, because a memory card can take seconds over it, and flushes must go on.
        thread::spawn(move || keep_syncing(&synced));
        let thread = thread::spawn(move || {
            if let Err(failure) = write_all(disk, &entries, &shared) {
                shared.failure.get_or_init(|| failure.to_string());
            }
        });
        Self { queue, progress, thread, dropped: 0, gap: None, was_stuck: false }
    }

    /// Queues `entry`, or drops it if the disk is far behind. It never waits. `time` is since 1970.
    pub fn record(&mut self, time: Duration, entry: Entry) {
        let is_frame = matches!(entry, Entry::Frame(_) | Entry::WristFrame(_));
        let room = if is_frame { QUEUE_BYTES / 2 } else { QUEUE_BYTES };
        if self.queued_bytes() + weight(&entry) > room {
            self.dropped += 1;
            self.gap = Some((1 + self.gap.unwrap_or_default().0, time));
            return;
        }
        self.admit_gap();
        self.send(time, entry);
    }

    /// Lets a working disk catch up. For a simulated clock, which outruns any disk and can wait.
    pub fn catch_up(&mut self) {
        let is_behind = |recorder: &Self| recorder.queued_bytes() > QUEUE_BYTES / 8;
        if !self.was_stuck {
            self.wait_while(is_behind);
            self.was_stuck = is_behind(self);
        }
    }

    /// Why nothing more is being written.
    pub fn failure(&self) -> Option<&str> {
        self.progress.failure.get().map(String::as_str)
    }

    /// Waits for the rest to be written, unless the disk is stuck.
    pub fn close(mut self) -> Closed {
        self.admit_gap();
        self.queue = mpsc::channel().0;
        self.wait_while(|_| true);
        let stuck = (!self.thread.is_finished()).then_some("the disk stopped responding");
        Closed { dropped: self.dropped, failure: self.failure().or(stuck).map(str::to_owned) }
    }

    fn admit_gap(&mut self) {
        if let Some((missing, time)) = self.gap.take() {
            let message = format!("{missing} entries are missing, because the disk was too slow");
            self.send(time, Entry::Note(Note { kind: NoteKind::Gap, message }));
        }
    }

    fn send(&self, time: Duration, entry: Entry) {
        self.progress.queued_bytes.fetch_add(weight(&entry), Relaxed);
        if self.queue.send((time, entry)).is_err() {
            self.progress.queued_bytes.store(0, Relaxed);
        }
    }

    fn queued_bytes(&self) -> usize {
        self.progress.queued_bytes.load(Relaxed)
    }

    fn wait_while(&self, is_behind: impl Fn(&Self) -> bool) {
        let (mut queued, mut since) = (self.queued_bytes(), Instant::now());
        while is_behind(self) && !self.thread.is_finished() && since.elapsed() < STUCK_AFTER {
            thread::sleep(Duration::from_millis(1));
            if self.queued_bytes() != queued {
                (queued, since) = (self.queued_bytes(), Instant::now());
            }
        }
    }
}

fn weight(entry: &Entry) -> usize {
    match entry {
        Entry::Frame(Picture::Pixels(pixels)) | Entry::WristFrame(Picture::Pixels(pixels)) => {
            pixels.len()
        }
        _ => ENTRY_BYTES,
    }
}

fn write_all(
    disk: Arc<dyn Disk>,
    entries: &Receiver<(Duration, Entry)>,
    progress: &Progress,
) -> io::Result<()> {
    let mut writer = Writer::new(disk.clone())?;
    let mut flush_at = Instant::now();
    loop {
        if Instant::now() >= flush_at {
            writer.flush()?;
            flush_at = Instant::now() + FLUSH_EVERY;
        }
        match entries.recv_timeout(FLUSH_EVERY / 2) {
            Ok((time, entry)) => {
                writer.write(time, &entry)?;
                progress.queued_bytes.fetch_sub(weight(&entry), Relaxed);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    writer.finish().and_then(|()| disk.sync())
}

fn keep_syncing(disk: &Weak<dyn Disk>) {
    thread::sleep(SYNC_EVERY);
    while disk.upgrade().is_some_and(|disk| disk.sync().is_ok()) {
        thread::sleep(SYNC_EVERY);
    }
}
