//! The spread of the control loop's times.

use std::time::Duration;

use tendon_motion::control::Report;

/// How late the loop woke, and how long it computed, in each tick.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Latencies {
    pub wakeups: Vec<Duration>,
    pub computes: Vec<Duration>,
}

impl Latencies {
    /// Adds a tick's.
    pub fn push(&mut self, report: &Report) {
        self.wakeups.push(report.woke_late_by);
        self.computes.push(report.computed_in);
    }
}

/// The time that `percent` of `times` do not exceed, in microseconds.
pub fn percentile_us(times: &mut [Duration], percent: usize) -> Option<f64> {
    let rank = (times.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(times.select_nth_unstable(rank).1.as_nanos() as f64 / 1e3)
}
