//! A command's result, as text or as JSON.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

use serde::Serialize;
use tendon_motion::safety::Cause;
use tendon_record::text::printable;
use tracing::{error, info};

use super::console::{self, is_json};

/// How a command ended, if not with an error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Normal = 0,
    Failed = 1,
    SafetyStop = 3,
}

impl Exit {
    /// For a command that may have been stopped.
    pub fn after(cause: Option<Cause>) -> Self {
        cause.map_or(Self::Normal, |_| Self::SafetyStop)
    }
}

#[derive(Default)]
pub struct Output {
    reported: Cell<bool>,
    lost: Cell<bool>,
}

impl Output {
    /// Prints the command's result.
    pub fn show(&self, result: &(impl Serialize + Display)) -> anyhow::Result<Exit> {
        self.report(result, result)
    }

    /// The same for one with no type of its own: `fields` with `--json`, otherwise `human`.
    pub fn report(&self, fields: &impl Serialize, human: impl Display) -> anyhow::Result<Exit> {
        let line =
            if is_json() { serde_json::to_string(fields)? } else { printable(&human.to_string()) };
        self.reported.set(true);
        console::flush();
        let written = writeln!(std::io::stdout(), "{line}");
        // A reader that has gone away, as `head` does, has had all that it wanted.
        if let Some(failure) = written.err().filter(|cause| cause.kind() != ErrorKind::BrokenPipe) {
            self.lost.set(true);
            error!("error: cannot write the result: {failure}; check where standard output goes");
        }
        Ok(Exit::Normal)
    }

    /// Whether a result could not be written. The command goes on, so that nothing else is lost.
    pub fn is_lost(&self) -> bool {
        self.lost.get()
    }

    /// Prints more after the result: on standard output, unless that is kept for the JSON.
    pub fn aside(&self, line: impl Display) {
        if is_json() {
            info!("{line}")
        } else {
            let _ = self.report(&(), line);
        }
    }

    pub fn fail(&self, error: &anyhow::Error) {
        error!("error: {error:#}");
        if is_json() && !self.reported.get() {
            let _ = self.report(&serde_json::json!({ "error": format!("{error:#}") }), "");
        }
    }
}
