//! Standard error behind a queue, so that a blocked terminal never blocks whoever watches the arm.

use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tendon_record::text::printable;

/// Lines beyond this are dropped.
const QUEUE_LINES: usize = 4096;
/// A write that has taken this long is stuck.
const BLOCKED_AFTER: Duration = Duration::from_secs(2);

enum Item {
    Text(String),
    Flushed(SyncSender<()>),
}

static WRITING_SINCE: Mutex<Option<Instant>> = Mutex::new(None);
static QUEUE: LazyLock<SyncSender<Item>> = LazyLock::new(|| {
    let (queue, items) = sync_channel(QUEUE_LINES);
    let mark = |since| *WRITING_SINCE.lock().unwrap_or_else(PoisonError::into_inner) = since;
    std::thread::spawn(move || {
        for item in items {
            match item {
                Item::Text(text) => {
                    mark(Some(Instant::now()));
                    let _ = std::io::stderr().write_all(text.as_bytes());
                    mark(None);
                }
                Item::Flushed(done) => drop(done),
            }
        }
    });
    queue
});

struct Writer;

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let _ = QUEUE.try_send(Item::Text(printable(&String::from_utf8_lossy(bytes))));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Sends `tracing`'s events here.
pub fn install() {
    tracing_subscriber::fmt()
        .with_writer(|| Writer)
        .without_time()
        .with_target(false)
        .with_level(false)
        .init();
}

/// Writes Tendon's own text as it is, escape sequences included.
pub fn draw(text: String) {
    let _ = QUEUE.try_send(Item::Text(text));
}

/// Whether the terminal has stopped taking output.
pub fn is_blocked() -> bool {
    WRITING_SINCE
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .is_some_and(|since| since.elapsed() > BLOCKED_AFTER)
}

/// Waits until everything is written, unless the terminal is blocked.
pub fn flush() {
    let (done, wait) = sync_channel(0);
    if !is_blocked() && QUEUE.try_send(Item::Flushed(done)).is_ok() {
        let _ = wait.recv_timeout(BLOCKED_AFTER);
    }
}
