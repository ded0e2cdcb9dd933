//! The keyboard, wherever the standard streams lead.

use std::fs::File;
use std::os::fd::AsFd;

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

/// The controlling terminal, with keys arriving at once and unechoed.
pub struct Terminal {
    pub keyboard: File,
    before: Termios,
}

impl Terminal {
    /// `None` if there is none, or if this program is in its background.
    pub fn take() -> Option<Self> {
        let keyboard = File::open("/dev/tty").ok()?;
        discard_typed(&keyboard)?;
        let before = termios::tcgetattr(&keyboard).ok()?;
        let mut settings = before.clone();
        settings.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        settings.special_codes[SpecialCodeIndex::VMIN] = 1;
        settings.special_codes[SpecialCodeIndex::VTIME] = 0;
        termios::tcsetattr(&keyboard, OptionalActions::Now, &settings).ok()?;
        Some(Self { keyboard, before })
    }

    pub fn restore(&self) {
        let _ = termios::tcsetattr(&self.keyboard, OptionalActions::Now, &self.before);
    }
}

/// Drops keys typed before now. `None` unless this program has that terminal's foreground.
pub fn discard_typed(terminal: impl AsFd) -> Option<()> {
    termios::tcgetpgrp(&terminal).ok().filter(|group| *group == rustix::process::getpgrp())?;
    termios::tcflush(&terminal, termios::QueueSelector::IFlush).ok()
}
