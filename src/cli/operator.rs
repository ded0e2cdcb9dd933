//! The person at the terminal: signals, the stop key, and a terminal that no longer takes output.

use std::cell::{LazyCell, RefCell};
use std::io::{BufRead, IsTerminal, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::Poll;
use std::time::Duration;

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use tendon_motion::PERIOD;
use tendon_motion::realtime::StopHandle;
use tendon_motion::safety::Cause;

use super::{Exit, console};

/// The key that ends a run after its present step. Every other key stops the arm.
const FINISH_KEY: u8 = b'q';
const MAX_LINE: usize = 4096;

#[derive(Default)]
struct Flags {
    finish: AtomicBool,
    /// Keys answer a question, and do not stop the arm.
    asking: AtomicBool,
    /// Nobody is there to answer, or the program has been told to end.
    gone: AtomicBool,
    /// The arm is no longer ours, so a signal simply ends the program.
    done: AtomicBool,
}

/// Watches for as long as it lives.
pub struct Operator {
    pub stop: StopHandle,
    flags: Arc<Flags>,
    /// What each read of the terminal gave.
    keys: Receiver<Vec<u8>>,
    terminal: Option<Termios>,
    /// The line being typed.
    line: RefCell<Option<String>>,
    /// Standard input, if that is no terminal. It is read only once something is asked.
    piped_lines: LazyCell<Receiver<String>>,
}

impl Operator {
    /// A blocked terminal stops only an arm that is `real`.
    pub fn start(real: bool) -> anyhow::Result<Self> {
        let (stop, flags) = (StopHandle::default(), Arc::new(Flags::default()));
        let (key_sender, keys) = sync_channel(64);
        let watcher =
            || Watcher { stop: stop.clone(), flags: flags.clone(), keys: key_sender.clone() };

        // Ctrl-Z would freeze the control thread in mid-move, so it is a stop too.
        let (mut signals, on_signal) =
            (Signals::new([SIGINT, SIGQUIT, SIGTSTP, SIGTERM, SIGHUP])?, watcher());
        std::thread::spawn(move || signals.forever().for_each(|signal| on_signal.signal(signal)));
        if real {
            let on_block = watcher();
            std::thread::spawn(move || on_block.watch_console());
        }
        let terminal = take_terminal();
        if terminal.is_some() {
            let on_key = watcher();
            std::thread::spawn(move || on_key.watch_keys());
        }
        Ok(Self {
            stop,
            flags,
            keys,
            terminal,
            line: RefCell::default(),
            piped_lines: LazyCell::new(read_piped_lines),
        })
    }

    /// Whether someone can be asked what to do.
    pub fn is_present(&self) -> bool {
        self.terminal.is_some() && !self.flags.gone.load(SeqCst)
    }

    /// Set when the operator wants the run to end.
    pub fn finish(&self) -> &AtomicBool {
        &self.flags.finish
    }

    /// Calls `meanwhile` until a key is pressed. `None` if the operator has gone.
    pub fn ask(&self, mut meanwhile: impl FnMut()) -> Option<u8> {
        // A question that a stop cut short is asked afresh.
        self.line.take();
        // Keys mashed to stop the arm must not answer the question that follows.
        for _ in 0..50 {
            meanwhile();
        }
        self.take_keys(true);
        let key = loop {
            match self.key() {
                Some(key) => break Some(key.to_ascii_lowercase()),
                None if !self.is_present() => break None,
                None => meanwhile(),
            }
        };
        self.take_keys(false);
        key
    }

    /// Asks `question`, and calls `meanwhile` until one of `keys` is pressed.
    pub fn choose(&self, question: &str, keys: &[u8], mut meanwhile: impl FnMut()) -> Option<u8> {
        // Keys mashed to stop the arm must not answer, so the question comes once they have ended.
        self.take_keys(true);
        (0..50).for_each(|_| meanwhile());
        self.take_keys(true);
        tracing::info!("{question}");
        let mut chosen = None;
        while chosen.is_none() && self.is_present() {
            meanwhile();
            chosen =
                self.key().map(|key| key.to_ascii_lowercase()).filter(|key| keys.contains(key));
        }
        self.take_keys(false);
        chosen
    }

    /// Nothing more will be asked.
    pub fn dismiss(&self) {
        self.flags.gone.store(true, SeqCst);
    }

    /// While keys are taken, they wait for [`Self::key`] and do not stop the arm.
    pub fn take_keys(&self, taken: bool) {
        self.keys.try_iter().for_each(drop);
        self.flags.asking.store(taken, SeqCst);
    }

    /// The next key. An escape sequence or pasted text counts as its first byte alone.
    pub fn key(&self) -> Option<u8> {
        self.keys.try_recv().ok()?.first().copied()
    }

    /// Asks `question`, and is then called until a line has been typed. `None` if none will be.
    pub fn poll_line(&self, question: &str) -> Poll<Option<String>> {
        let mut typed = self.line.borrow_mut();
        let line = typed.get_or_insert_with(|| {
            self.take_keys(true);
            console::draw(format!(
                "{question}{}",
                if self.terminal.is_some() { " " } else { "\n" }
            ));
            String::new()
        });
        let outcome = match self.terminal {
            _ if self.flags.gone.load(SeqCst) => Poll::Ready(None),
            Some(_) => self.edit(line),
            None => match self.piped_lines.try_recv() {
                Err(TryRecvError::Empty) => Poll::Pending,
                line => Poll::Ready(line.ok()),
            },
        };
        if outcome.is_ready() {
            *typed = None;
            self.take_keys(false);
        }
        outcome
    }

    /// Whether to make the move just shown, once the operator has said.
    pub fn approval(&self) -> Option<bool> {
        self.yes_or_no("     Make this move? [Y/n]", true)
    }

    /// The answer to `question`, once the operator has said. Enter alone is no.
    pub fn confirmation(&self, question: &str) -> Option<bool> {
        self.yes_or_no(&format!("{question} [y/N]"), false)
    }

    fn yes_or_no(&self, question: &str, usual: bool) -> Option<bool> {
        let Poll::Ready(line) = self.poll_line(question) else {
            // The simulator's clock would race ahead.
            std::thread::sleep(PERIOD / 2);
            return None;
        };
        Some(line.is_some_and(|line| match line.trim().to_lowercase().as_str() {
            "" => usual,
            word => ["y", "yes"].contains(&word),
        }))
    }

    fn edit(&self, line: &mut String) -> Poll<Option<String>> {
        for key in self.keys.try_iter().filter(|keys| keys[0] != 0x1B).flatten() {
            match key {
                b'\n' | b'\r' => {
                    console::draw("\n".into());
                    return Poll::Ready(Some(line.clone()));
                }
                0x7F | 0x08 if line.pop().is_some() => console::draw("\x08 \x08".into()),
                b' '..=b'~' if line.len() < MAX_LINE => {
                    line.push(key.into());
                    console::draw(char::from(key).into());
                }
                _ => {}
            }
        }
        Poll::Pending
    }
}

fn read_piped_lines() -> Receiver<String> {
    let (sender, lines) = sync_channel(1);
    std::thread::spawn(move || {
        let mut line = String::new();
        while std::io::stdin()
            .lock()
            .take(MAX_LINE as u64)
            .read_line(&mut line)
            .is_ok_and(|length| length > 0)
            && sender.send(std::mem::take(&mut line)).is_ok()
        {}
    });
    lines
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.flags.done.store(true, SeqCst);
        if let Some(settings) = &self.terminal {
            let _ = termios::tcsetattr(std::io::stdin(), OptionalActions::Now, settings);
        }
    }
}

/// Makes keys arrive at once and unechoed, if this program has the terminal. Returns the old settings.
fn take_terminal() -> Option<Termios> {
    let stdin = std::io::stdin();
    if !std::io::stderr().is_terminal()
        || termios::tcgetpgrp(&stdin).ok()? != rustix::process::getpgrp()
    {
        return None;
    }
    let before = termios::tcgetattr(&stdin).ok()?;
    let mut settings = before.clone();
    settings.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    (
        settings.special_codes[SpecialCodeIndex::VMIN],
        settings.special_codes[SpecialCodeIndex::VTIME],
    ) = (1, 0);
    termios::tcsetattr(&stdin, OptionalActions::Now, &settings).ok()?;
    termios::tcflush(&stdin, termios::QueueSelector::IFlush).ok()?;
    Some(before)
}

struct Watcher {
    stop: StopHandle,
    flags: Arc<Flags>,
    keys: SyncSender<Vec<u8>>,
}

impl Watcher {
    fn signal(&self, signal: i32) {
        match signal {
            _ if self.flags.done.load(SeqCst) => std::process::exit(Exit::SafetyStop as i32),
            SIGTERM => self.leave(Cause::Terminate),
            SIGHUP => self.leave(Cause::Hangup),
            _ if self.flags.asking.load(SeqCst) => self.flags.gone.store(true, SeqCst),
            _ => self.stop.stop(Cause::Interrupt),
        }
    }

    fn watch_console(&self) {
        while !console::is_blocked() {
            std::thread::sleep(Duration::from_millis(50));
        }
        self.leave(Cause::TerminalBlocked);
    }

    fn watch_keys(&self) {
        let mut buffer = [0; MAX_LINE];
        while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer) {
            let keys = &buffer[..count];
            if self.flags.asking.load(SeqCst) {
                let _ = self.keys.try_send(keys.to_vec());
            } else if keys == [FINISH_KEY] {
                self.flags.finish.store(true, SeqCst);
            } else {
                self.stop.stop(Cause::StopKey);
            }
        }
        self.leave(Cause::Hangup);
    }

    fn leave(&self, cause: Cause) {
        self.stop.stop(cause);
        self.flags.gone.store(true, SeqCst);
    }
}
