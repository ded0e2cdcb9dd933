//! Evaluations: suites of tasks, the ledger of their trials, and trials in the simulator.

mod ledger;
mod simulated;
pub mod suite;

pub use ledger::{Ledger, read_results};
pub use simulated::{Trial, run_trial};
