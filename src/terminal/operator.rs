//! The person at the terminal: their stops, and their answers to questions.

use std::cell::{Cell, LazyCell, RefCell};
use std::io::IsTerminal;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::task::Poll;

use tendon_driver::StopHandle;
use tendon_motion::PERIOD;
use tendon_runtime::Operator;
use tendon_runtime::pendant::Pendant;
use tracing::warn;

use super::keys::Mode;
use super::line::{self, Line};
use super::tty::{self, Tty};
use super::watcher::Watcher;
use super::{console, pendant::KeyboardPendant};

/// Keys mashed to stop the arm must not answer the question that follows, so it waits this long.
const QUIET_TICKS: usize = 50;

/// Watches for as long as it lives.
pub struct Terminal {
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

impl Terminal {
    /// Until [`Operator::take_over`], Space or a signal ends the program at once. Only an arm that is
    /// `real` is stopped by a blocked terminal, or by a keyboard that is not standard input.
    pub fn watch(real: bool) -> anyhow::Result<Rc<Self>> {
        let stdin_is_terminal = std::io::stdin().is_terminal();
        let terminal = (real || stdin_is_terminal).then(Tty::take).flatten();
        let can_be_asked = stdin_is_terminal && terminal.is_some();
        if real && stdin_is_terminal && !can_be_asked {
            warn!("Warning: Tendon is in the background, so no key will stop the arm.");
        }
        let watcher = Watcher::start(terminal, real)?;
        Ok(Rc::new(Self {
            watcher,
            can_be_asked,
            line: RefCell::default(),
            piped_lines: LazyCell::new(line::read_piped),
            bad_line: Cell::default(),
            awaits_approval: Arc::default(),
        }))
    }

    /// Whether the program has been told to end.
    fn has_left(&self) -> bool {
        self.watcher.gone.load(SeqCst)
    }

    /// While it lives, keys jog, and only Space stops the arm.
    pub fn open_pendant(&self) -> KeyboardPendant {
        self.listen(Mode::Running);
        KeyboardPendant::open(self.watcher.clone())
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

impl Operator for Terminal {
    fn stop_handle(&self) -> &StopHandle {
        &self.watcher.stop
    }

    fn take_over(&self) {
        self.listen(Mode::Running);
    }

    fn is_present(&self) -> bool {
        self.can_be_asked && !self.has_left()
    }

    /// A program that started Tendon would wait for a menu.
    fn wants_menu(&self) -> bool {
        self.is_present() && !console::feeds_a_program()
    }

    fn dismiss(&self) {
        self.watcher.gone.store(true, SeqCst);
    }

    fn wants_to_finish(&self) -> bool {
        self.watcher.finish.load(SeqCst)
    }

    fn forget_finish(&self) {
        self.watcher.finish.store(false, SeqCst);
    }

    fn choose(&self, question: &str, keys: &[u8], meanwhile: &mut dyn FnMut()) -> Option<u8> {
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

    fn poll_line(&self, question: &str) -> Poll<Option<String>> {
        self.poll_answer(question, Mode::Typing)
    }

    fn poll_yes(&self, question: &str, usual: bool) -> Poll<bool> {
        let question = format!("{question} {}", if usual { "[Y/n]" } else { "[y/N]" });
        let answer = self.poll_answer(&question, Mode::Choosing);
        if answer.is_pending() {
            self.awaits_approval.store(true, SeqCst);
            // A virtual clock would race ahead.
            std::thread::sleep(PERIOD / 2);
        }
        answer.map(|line| line.is_some_and(|line| is_yes(&line, usual)))
    }

    fn awaits_approval(&self) -> Arc<AtomicBool> {
        self.awaits_approval.clone()
    }

    fn pendant(&self) -> Option<Box<dyn Pendant>> {
        self.is_present().then(|| Box::new(self.open_pendant()) as _)
    }

    fn check_input(&self) -> anyhow::Result<()> {
        self.bad_line.take().map_or(Ok(()), Err)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.watcher.end();
    }
}

/// Asks at the terminal, before a [`Terminal`] has it. With none to ask at, the answer is no.
pub fn confirm(question: &str) -> bool {
    tty::discard_typed(std::io::stdin()).is_some() && confirm_by_line(&format!("{question} [y/N] "))
}

/// Shows `prompt`, and takes the next line of standard input as the answer, typed or piped.
pub fn confirm_by_line(prompt: &str) -> bool {
    console::ask(prompt);
    console::flush();
    std::io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| is_yes(&line, false)))
}

/// Enter alone is the `usual` answer.
fn is_yes(line: &str, usual: bool) -> bool {
    match line.trim().to_lowercase().as_str() {
        "" => usual,
        word => ["y", "yes"].contains(&word),
    }
}
