//! What an episode does otherwise for a policy on a server.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tendon_motion::PERIOD;
use tendon_motion::safety::Cause;
use tendon_policy::{ArmState, PolicyError, Progress, Question, RemoteFault, Reply};

use super::Episode;
use crate::runner::station::Station;

/// Between frames while the arm moves. Steps are counted in answers, both for their limit and to
/// tell a lack of progress, so a quick server must not use them up in a moment.
const SHORTEST_STEP: Duration = Duration::from_millis(200);

impl Episode<'_> {
    pub(super) fn arm_at(&self, time: Duration) -> ArmState {
        let pilot = &self.station.pilot;
        let report = pilot.history().find(|report| report.time >= time).unwrap_or(pilot.latest());
        ArmState { tool: report.measured_state(), joints: report.readings.joints() }
    }

    /// A simulated clock keeps step with the wall's meanwhile, or catches up once the answer is in.
    pub(super) fn think_remotely(&mut self, question: &Question) -> Result<Box<Reply>, Cause> {
        self.policy.ask(question).map_err(|error| self.failed(error))?;
        let is_simulated = self.station.simulation().is_some();
        let (wall_start, start) = (Instant::now(), self.station.pilot.now());
        loop {
            let next_tick = self.station.pilot.now() - start + PERIOD;
            let wait = next_tick.saturating_sub(wall_start.elapsed()) * is_simulated.into();
            if let Progress::Done(reply) =
                self.policy.poll(wait).map_err(|error| self.failed(error))?
            {
                let took = Duration::from_secs_f64(reply.timings.total_s());
                while is_simulated && self.station.pilot.now() - start < took {
                    self.watch()?;
                }
                return Ok(reply);
            }
            self.watch_arm_and_camera()?;
        }
    }

    /// Follows a remote policy's chunk until it is time to ask for the next.
    pub(super) fn run_down(&mut self, observed_at: Duration) -> Result<(), Cause> {
        let latency = self.station.pilot.now() - observed_at;
        loop {
            self.watch()?;
            let Station { feed, pilot, .. } = &*self.station;
            let is_due =
                pilot.now() >= observed_at + SHORTEST_STEP && feed.is_running_low(latency, pilot);
            if is_due || self.station.is_settled() || self.finish.load(Ordering::Relaxed) {
                return Ok(());
            }
        }
    }

    pub(in crate::runner) fn failed(&mut self, error: PolicyError) -> Cause {
        self.station.remote_failure = remote_failure(&error);
        if self.station.remote_failure.is_none() {
            tracing::error!("{error}");
        }
        cause_of(&error)
    }
}

pub(super) fn cause_of(error: &PolicyError) -> Cause {
    let PolicyError::Remote { fault, .. } = error else { return Cause::PolicyCrashed };
    match fault {
        RemoteFault::Disconnected => Cause::PolicyDisconnected,
        RemoteFault::Silent => Cause::PolicyTimeout,
        RemoteFault::Declined => Cause::PolicyError,
        RemoteFault::Malformed => Cause::MalformedReply,
        RemoteFault::Oversized => Cause::OversizedReply,
        RemoteFault::BrokenAnswer => Cause::ParseFailure,
        RemoteFault::Absurd => Cause::AbsurdAction,
    }
}

fn remote_failure(error: &PolicyError) -> Option<(Cause, String)> {
    matches!(error, PolicyError::Remote { .. }).then(|| (cause_of(error), error.to_string()))
}
