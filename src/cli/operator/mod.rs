//! The person at the terminal: their stops, and their answers to questions.

mod keys;
mod line;
mod terminal;
mod watcher;

use std::cell::{Cell, LazyCell, RefCell};
use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::task::Poll;

use tendon_motion::PERIOD;
use tendon_motion::realtime::StopHandle;
use tracing::warn;

use super::console;
use keys::Mode;
use line::Line;
use terminal::Terminal;
use watcher::Watcher;

/// Keys mashed to stop the arm must not answer the question that follows, so it waits this long.
const QUIET_TICKS: usize = 50;

/// Watches for as long as it lives.
pub struct Operator {
    pub stop: StopHandle,
    watcher: Arc<Watcher>,
    /// Standard input is the terminal, so questions are answered by key.
    can_be_asked: bool,
    /// The open question, and what has been typed.
    line: RefCell<Option<(String, Line)>>,
    /// Standard input, if that is no terminal. It is read only once something is asked.
    piped_lines: LazyCell<Receiver<anyhow::Result<String>>>,
    bad_line: Cell<Option<anyhow::Error>>,
    awaits_approval: Arc<AtomicBool>,
}

impl Operator {
    /// For a command that is about to attach.
    pub fn start(real: bool) -> anyhow::Result<Self> {
        Self::while_loading(real).inspect(Self::take_over)
    }

    /// Until [`Self::take_over`], Space or a signal ends the program at once. Only an arm that is
    /// `real` is stopped by a blocked terminal, or by a keyboard that is not standard input.
    pub fn while_loading(real: bool) -> anyhow::Result<Self> {
        let stdin_is_terminal = std::io::stdin().is_terminal();
        let terminal = (real || stdin_is_terminal).then(Terminal::take).flatten();
        let can_be_asked = stdin_is_terminal && terminal.is_some();
        if real && stdin_is_terminal && !can_be_asked {
            warn!("Warning: Tendon is in the background, so no key will stop the arm.");
        }
        let watcher = Watcher::start(terminal, real)?;
        Ok(Self {
            stop: watcher.stop.clone(),
            watcher,
            can_be_asked,
            line: RefCell::default(),
            piped_lines: LazyCell::new(line::read_piped),
            bad_line: Cell::default(),
            awaits_approval: Arc::default(),
        })
    }

    /// From now on, signals and keys stop the arm.
    pub fn take_over(&self) {
        self.listen(Mode::Running);
    }

    /// Whether someone can be asked what to do.
    pub fn is_present(&self) -> bool {
        self.can_be_asked && !self.has_left()
    }

    /// Whether to offer choices that nothing needs. A program that started Tendon would wait.
    pub fn wants_menu(&self) -> bool {
        self.is_present() && !console::feeds_a_program()
    }

    /// Whether the program has been told to end.
    pub fn has_left(&self) -> bool {
        self.watcher.gone.load(SeqCst)
    }

    /// Set when the operator wants the run to end.
    pub fn finish(&self) -> &AtomicBool {
        &self.watcher.finish
    }

    /// Set while a question of yes or no is open.
    pub fn awaits_approval(&self) -> Arc<AtomicBool> {
        self.awaits_approval.clone()
    }

    /// Asks `question`, and calls `meanwhile` until one of `keys` is pressed. `None` if the
    /// operator has gone.
    pub fn choose(&self, question: &str, keys: &[u8], mut meanwhile: impl FnMut()) -> Option<u8> {
        self.listen(Mode::Choosing);
        (0..QUIET_TICKS).for_each(|_| meanwhile());
        self.listen(Mode::Choosing);
        console::ask(&format!("{question}\n"));
        let mut chosen = None;
        while chosen.is_none() && self.is_present() {
            meanwhile();
            self.watcher.await_signal();
            chosen = self.watcher.keys().choice(keys);
        }
        self.listen(Mode::Running);
        chosen.filter(|_| self.is_present())
    }

    /// Nothing more will be asked.
    pub fn dismiss(&self) {
        self.watcher.gone.store(true, SeqCst);
    }

    /// While keys are taken, they wait for [`Self::key`], and only Space stops the arm.
    pub fn take_keys(&self, taken: bool) {
        self.listen(if taken { Mode::Choosing } else { Mode::Running });
    }

    /// The next key. An escape sequence or pasted text counts as its first byte alone.
    pub fn key(&self) -> Option<u8> {
        self.watcher.keys().next()?.first().copied()
    }

    /// Asks `question`, and is then called until a line has been typed. `None` if none will be.
    pub fn poll_line(&self, question: &str) -> Poll<Option<String>> {
        self.poll_answer(question, Mode::Typing)
    }

    /// Fails if the input ended at a line that could not be read whole.
    pub fn check_input(&self) -> anyhow::Result<()> {
        self.bad_line.take().map_or(Ok(()), Err)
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
        let Poll::Ready(line) = self.poll_answer(question, Mode::Choosing) else {
            self.awaits_approval.store(true, SeqCst);
            // The simulator's clock would race ahead.
            std::thread::sleep(PERIOD / 2);
            return None;
        };
        Some(line.is_some_and(|line| is_yes(&line, usual)))
    }

    fn poll_answer(&self, question: &str, mode: Mode) -> Poll<Option<String>> {
        if self.line.borrow().as_ref().is_none_or(|(open, _)| open != question) {
            self.listen(if self.can_be_asked { mode } else { Mode::Running });
            console::ask(&format!("{question}{}", if self.can_be_asked { " " } else { "\n" }));
            self.line.replace(Some((question.into(), Line::default())));
        }
        let answer = match self.line.borrow_mut().as_mut() {
            _ if self.has_left() => Poll::Ready(None),
            Some((_, line)) if self.can_be_asked => {
                let reads = std::iter::from_fn(|| self.watcher.keys().next());
                line.edit(reads, &mut console::draw)
            }
            _ => match self.piped_lines.try_recv() {
                Err(TryRecvError::Empty) => Poll::Pending,
                Err(TryRecvError::Disconnected) => Poll::Ready(None),
                Ok(line) => Poll::Ready(line.map_err(|why| self.bad_line.set(Some(why))).ok()),
            },
        };
        answer.map(|line| {
            self.watcher.await_signal();
            self.listen(Mode::Running);
            line.filter(|_| !self.has_left())
        })
    }

    /// Also forgets a question that a stop cut short.
    fn listen(&self, mode: Mode) {
        self.line.take();
        self.awaits_approval.store(false, SeqCst);
        self.watcher.keys().set_mode(mode);
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.watcher.end();
    }
}

/// Asks at the terminal, before any [`Operator`] has it. `None` if there is no terminal to ask at.
pub fn confirm(question: &str) -> Option<bool> {
    terminal::discard_typed(std::io::stdin())?;
    console::ask(&format!("{question} [y/N] "));
    console::flush();
    Some(std::io::stdin().lines().next().is_some_and(|l| l.is_ok_and(|line| is_yes(&line, false))))
}

/// Enter alone is the `usual` answer.
pub fn is_yes(line: &str, usual: bool) -> bool {
    match line.trim().to_lowercase().as_str() {
        "" => usual,
        word => ["y", "yes"].contains(&word),
    }
}
