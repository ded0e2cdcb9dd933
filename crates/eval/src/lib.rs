//! Scores models: on suites of tasks, against each other's actions, and on a dataset's questions.

#![forbid(unsafe_code)]

mod answers;
pub mod compare;
mod evaluation;
mod guided;
mod hooks;
mod ledger;
pub mod quiz;
mod report;
mod simulated;
mod staging;
pub mod suite;

pub use evaluation::Evaluation;
pub use ledger::read_results;
pub use report::{SeedsReport, SuiteReport};
