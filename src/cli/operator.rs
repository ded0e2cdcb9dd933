//! The person at the terminal: signals, the stop key, and a terminal that no longer takes output.

use std::io::{IsTerminal, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use tendon_motion::realtime::StopHandle;
use tendon_motion::safety::Cause;

use super::{Exit, console};

/// The key that ends a run after its present step. Every other key stops the arm.
const FINISH_KEY: u8 = b'q';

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
    keys: Receiver<u8>,
    terminal: Option<Termios>,
}

impl Operator {
    /// A blocked terminal stops only an arm that is `real`.
    pub fn start(real: bool) -> anyhow::Result<Self> {
        let (stop, flags) = (StopHandle::default(), Arc::new(Flags::default()));
        let (key_sender, keys) = sync_channel(1);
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
        Ok(Self { stop, flags, keys, terminal })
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
        // Keys mashed to stop the arm must not answer the question that follows.
        for _ in 0..50 {
            meanwhile();
        }
        self.keys.try_iter().for_each(drop);
        self.flags.asking.store(true, SeqCst);
        let key = loop {
            match self.keys.try_recv() {
                Ok(key) => break Some(key.to_ascii_lowercase()),
                Err(_) if !self.is_present() => break None,
                Err(_) => meanwhile(),
            }
        };
        self.flags.asking.store(false, SeqCst);
        key
    }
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
    keys: SyncSender<u8>,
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
        for key in std::io::stdin().lock().bytes().map_while(Result::ok) {
            if self.flags.asking.load(SeqCst) {
                let _ = self.keys.try_send(key);
            } else if key == FINISH_KEY {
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
