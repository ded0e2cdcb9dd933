//! Standard error and the terminal behind a queue, so that a blocked terminal never blocks whoever watches the arm.

use std::fs::File;
use std::io::{IsTerminal, Write, stderr, stdin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tendon_record::text::printable;
use tracing::Level;

/// Lines beyond this are dropped.
const QUEUE_LINES: usize = 4096;
/// A write that has taken this long is stuck.
const BLOCKED_AFTER: Duration = Duration::from_secs(2);
/// For a program such as `tee` to pass on the lines that lead up to a question.
const PIPE_DELAY: Duration = Duration::from_millis(30);

enum Item {
    Log(String),
    /// For the person at the keyboard, who may not see standard error.
    Screen(String),
    Flushed(SyncSender<()>),
}

static IS_JSON: AtomicBool = AtomicBool::new(false);
static WRITING_SINCE: Mutex<Option<Instant>> = Mutex::new(None);
static QUEUE: LazyLock<SyncSender<Item>> = LazyLock::new(|| {
    let (queue, items) = sync_channel(QUEUE_LINES);
    let mark = |since| *WRITING_SINCE.lock().unwrap_or_else(PoisonError::into_inner) = since;
    std::thread::spawn(move || {
        let is_apart = stdin().is_terminal() && !stderr().is_terminal();
        let terminal =
            is_apart.then(|| File::options().write(true).open("/dev/tty").ok()).flatten();
        let mut logged_at = Instant::now();
        for item in items {
            mark(Some(Instant::now()));
            match (item, terminal.as_ref()) {
                (Item::Screen(text), Some(mut terminal)) => {
                    std::thread::sleep(PIPE_DELAY.saturating_sub(logged_at.elapsed()));
                    let _ = terminal.write_all(text.as_bytes());
                }
                (Item::Log(text) | Item::Screen(text), _) => {
                    let _ = stderr().write_all(text.as_bytes());
                    logged_at = Instant::now();
                }
                (Item::Flushed(done), _) => drop(done),
            }
            mark(None);
        }
    });
    queue
});

struct Writer;

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let _ = QUEUE.try_send(Item::Log(printable(&String::from_utf8_lossy(bytes))));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Sends `tracing`'s events here.
pub fn install(is_json: bool, is_verbose: bool) {
    IS_JSON.store(is_json, Relaxed);
    tracing_subscriber::fmt()
        .with_writer(|| Writer)
        .with_max_level(if is_verbose { Level::DEBUG } else { Level::INFO })
        .without_time()
        .with_target(false)
        .with_level(false)
        .init();
}

/// Whether `--json` was given.
pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

/// Whether another program seems to be collecting all the output.
pub fn feeds_a_program() -> bool {
    is_json() && !stderr().is_terminal()
}

/// Writes Tendon's own text on the terminal as it is, escape sequences included.
pub fn draw(text: String) {
    let _ = QUEUE.try_send(Item::Screen(text));
}

/// Shows a question where it will be answered.
pub fn ask(question: &str) {
    draw(printable(question));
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
