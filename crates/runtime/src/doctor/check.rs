//! The outcomes of checks.

use std::fmt::{self, Display};

use serde::Serialize;

/// One check's outcome.
#[derive(Debug, Serialize)]
pub struct Check {
    /// What was checked.
    pub name: &'static str,
    /// Whether it passed.
    pub ok: bool,
    /// What was found, if it passed.
    pub found: Option<String>,
    /// What is wrong and how to put it right, if it failed.
    pub remedy: Option<String>,
}

impl Check {
    pub(super) fn new(name: &'static str, outcome: Result<impl Display, impl Display>) -> Self {
        match outcome {
            Ok(found) => Self { name, ok: true, found: Some(found.to_string()), remedy: None },
            Err(fault) => Self { name, ok: false, found: None, remedy: Some(format!("{fault:#}")) },
        }
    }
}

/// Every check's.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Checkup {
    pub ok: bool,
    pub checks: Vec<Check>,
}

impl Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Check { name, ok, found, remedy } in &self.checks {
            let words = found.as_deref().or(remedy.as_deref()).unwrap_or_default();
            let words = words.replace('\n', &format!("\n{:21}", ""));
            writeln!(f, "{:4} {name:15} {words}", if *ok { "ok" } else { "FAIL" })?;
        }
        let failed = self.checks.iter().filter(|check| !check.ok).count();
        write!(f, "{failed} of {} checks failed.", self.checks.len())?;
        if !self.checks.iter().any(|check| check.name == "camera") {
            write!(f, " No camera was checked: name one with --camera.")?;
        }
        Ok(())
    }
}
