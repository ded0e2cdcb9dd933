//! Checks of everything between the box and a first run. None moves the arm.

pub mod arm;
pub mod host;
pub mod stop_button;

use std::fmt::Display;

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
    /// From what was found, or from the fault with its remedy.
    pub fn new(name: &'static str, outcome: Result<impl Display, impl Display>) -> Self {
        match outcome {
            Ok(found) => Self { name, ok: true, found: Some(found.to_string()), remedy: None },
            Err(fault) => Self { name, ok: false, found: None, remedy: Some(format!("{fault:#}")) },
        }
    }
}
