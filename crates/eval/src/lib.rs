//! Scores models: on suites of tasks, against each other's actions, and on a dataset's questions.

#![forbid(unsafe_code)]

pub mod compare;
mod evaluation;
mod guided;
mod ledger;
pub mod quiz;
mod report;
mod simulated;
pub mod suite;

pub use evaluation::{Evaluation, Simulated};
pub use ledger::{Ledger, read_results};
pub use report::{SeedsReport, SuiteReport, Trial};
