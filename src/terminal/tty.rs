//! The keyboard, wherever the standard streams lead.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

/// The controlling terminal, with keys arriving at once and unechoed.
pub struct Tty {
    pub keyboard: File,
    /// Space was pressed between the program's start and now.
    pub had_stop: bool,
    before: Termios,
}

impl Tty {
    /// `None` if there is none, or if this program is in its background.
    pub fn take() -> Option<Self> {
        let keyboard = File::open("/dev/tty").ok()?;
        check_foreground(&keyboard)?;
        let before = termios::tcgetattr(&keyboard).ok()?;
        let mut settings = before.clone();
        settings.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        settings.special_codes[SpecialCodeIndex::VMIN] = 1;
        settings.special_codes[SpecialCodeIndex::VTIME] = 0;
        termios::tcsetattr(&keyboard, OptionalActions::Now, &settings).ok()?;
        let mut typed = vec![0; rustix::io::ioctl_fionread(&keyboard).unwrap_or(0) as usize];
        // Spaces among words are the next command, typed ahead for the shell.
        let had_stop = (&keyboard).read_exact(&mut typed).is_ok()
            && typed.contains(&b' ')
            && typed.trim_ascii().is_empty();
        Some(Self { keyboard, had_stop, before })
    }

    pub fn restore(&self) {
        let _ = termios::tcsetattr(&self.keyboard, OptionalActions::Now, &self.before);
    }
}

/// Drops keys typed before now. `None` unless this program has that terminal's foreground.
pub fn discard_typed(terminal: impl AsFd) -> Option<()> {
    check_foreground(&terminal)?;
    termios::tcflush(&terminal, termios::QueueSelector::IFlush).ok()
}

fn check_foreground(terminal: impl AsFd) -> Option<()> {
    (termios::tcgetpgrp(terminal).ok()? == rustix::process::getpgrp()).then_some(())
}
