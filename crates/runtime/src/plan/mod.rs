//! A task of several steps: plan, approve, act, check, and plan again after a failure.

mod activity;
mod adviser;
mod attempt;
mod follower;
mod planning;

pub use planning::{Check, History, PlanOptions, Planning, Progress, Verdict};
