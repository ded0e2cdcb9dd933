//! The threads that stop the arm for a signal, a key or a blocked terminal. None of them waits
//! for the main thread.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use tendon_driver::StopHandle;
use tendon_motion::safety::Cause;

use super::keys::{Effect, Keys, Mode};
use super::tty::Tty;
use super::{Exit, Output, console};

/// Ctrl-Z would freeze the control thread in mid-move, so it is a stop too.
const STOP_SIGNALS: [i32; 5] = [SIGINT, SIGQUIT, SIGTSTP, SIGTERM, SIGHUP];
const SIGNAL_WITHIN_MS: usize = 1000;

#[derive(Default)]
pub struct Watcher {
    pub stop: StopHandle,
    pub finish: AtomicBool,
    /// Nobody is there to answer, or the program has been told to end.
    pub gone: AtomicBool,
    /// A signal has come, and its thread has not yet acted on it.
    is_signalled: Arc<AtomicBool>,
    keys: Mutex<Keys>,
    terminal: Option<Tty>,
}

impl Watcher {
    pub fn start(terminal: Option<Tty>, watches_console: bool) -> std::io::Result<Arc<Self>> {
        let watcher = Arc::new(Self { terminal, ..Self::default() });
        if watcher.terminal.as_ref().is_some_and(|terminal| terminal.had_stop) {
            watcher.leave(Cause::StopKey);
        }
        let mut signals = Signals::new([0; 0])?;
        for signal in STOP_SIGNALS {
            signal_hook::flag::register(signal, watcher.is_signalled.clone())?;
            signals.add_signal(signal)?;
        }
        watcher.spawn(move |watcher| signals.forever().for_each(|signal| watcher.signal(signal)));
        watcher.spawn(Self::watch_keys);
        if watches_console {
            watcher.spawn(Self::watch_console);
        }
        Ok(watcher)
    }

    pub fn keys(&self) -> MutexGuard<'_, Keys> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets a signal be acted on before a key that followed it, which another thread may read first.
    pub fn await_signal(&self) {
        for _ in (0..SIGNAL_WITHIN_MS).take_while(|_| self.is_signalled.load(SeqCst)) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Gives the terminal back. After this, a signal simply ends the program.
    pub fn end(&self) {
        self.keys().set_mode(Mode::Done);
        self.terminal.iter().for_each(Tty::restore);
    }

    fn spawn(self: &Arc<Self>, watch: impl FnOnce(&Self) + Send + 'static) {
        let watcher = self.clone();
        std::thread::spawn(move || watch(&watcher));
    }

    fn signal(&self, signal: i32) {
        let keys = self.keys();
        let cause = match signal {
            _ if keys.mode() == Mode::Done => std::process::exit(Exit::SafetyStop as i32),
            SIGTERM => Cause::Terminate,
            SIGHUP => Cause::Hangup,
            _ => Cause::Interrupt,
        };
        self.call_stop(&keys, cause);
        // Ctrl-C in a move leads to the menu. Anywhere else it also means "leave".
        if cause != Cause::Interrupt || keys.mode() != Mode::Running {
            self.gone.store(true, SeqCst);
        }
        self.is_signalled.store(false, SeqCst);
    }

    fn watch_console(&self) {
        while !console::is_blocked() {
            std::thread::sleep(Duration::from_millis(50));
        }
        self.leave(Cause::TerminalBlocked);
    }

    fn watch_keys(&self) {
        let Some(mut keyboard) = self.terminal.as_ref().map(|terminal| &terminal.keyboard) else {
            return;
        };
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = keyboard.read(&mut buffer) {
            let mut keys = self.keys();
            match keys.hear(&buffer[..count]) {
                Effect::Stop => self.call_stop(&keys, Cause::StopKey),
                Effect::Finish => self.finish.store(true, SeqCst),
                Effect::None => {}
            }
        }
        self.leave(Cause::Hangup);
    }

    fn leave(&self, cause: Cause) {
        self.call_stop(&self.keys(), cause);
        self.gone.store(true, SeqCst);
    }

    /// The caller holds `keys`, so that the arm cannot be taken over while the program is ending.
    fn call_stop(&self, keys: &Keys, cause: Cause) {
        self.stop.stop(cause);
        if keys.mode() == Mode::Loading {
            self.terminal.iter().for_each(Tty::restore);
            let fields = json!({ "outcome": "stopped", "cause": cause });
            let words = format!("Stopped ({cause}) before anything moved.");
            let _ = Output::default().report(&fields, words);
            std::process::exit(Exit::SafetyStop as i32);
        }
    }
}
