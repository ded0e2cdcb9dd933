//! Hands a remote policy's chunk to the control loop a few steps at a time, so that the rest can
//! still give way to a newer chunk.
//!
//! Progress is counted in steps and not in seconds, because a limit or `--speed` slows the arm.

use std::collections::VecDeque;
use std::time::Duration;

use tendon_motion::DT;
use tendon_motion::control::{Chunk, Command};
use tendon_motion::kinematics::{Action, RotationRule, ToolPose, action_between, forward};
use tendon_motion::realtime::Pilot;
use tendon_policy::Cadence;

use super::replay::{SERVO_LAG_TICKS, pose_of};

/// The loop holds this much motion beyond its present step, to bridge a late runner.
const LEAD_SECONDS: f64 = 0.1;
/// A shorter chunk would be mostly past before the next came, so the arm rests between those.
const SHORTEST_PREFETCHED: usize = 8;

/// A policy's answer, and when and where the arm was as its frame was taken.
pub struct Answered<'a> {
    /// Displacements, already checked.
    pub actions: &'a [Action],
    pub cadence: Cadence,
    pub rule: RotationRule,
    pub observed_at: Duration,
    pub observed: [f64; 7],
}

#[derive(Default)]
pub struct Feed {
    /// Not yet sent: poses or displacements, as `cadence` says.
    waiting: VecDeque<[f64; 7]>,
    /// Sent, and not yet finished.
    sent: VecDeque<Action>,
    /// When each step since the last chunk came was finished, and a few before.
    finished_at: Vec<Duration>,
    /// Where the last finished step led, after any limit.
    target: ToolPose,
    cadence: Cadence,
    rule: RotationRule,
    /// Each piece must look newer than the last, or the loop would drop it.
    stamp: Duration,
    chunk_length: usize,
}

impl Feed {
    /// Drops the steps of `answered` that are past, and fades from the present chunk into the rest.
    pub fn join(&mut self, answered: &Answered, pilot: &Pilot) {
        let Answered { actions, cadence, rule, observed_at, observed } = *answered;
        let rule = if cadence.as_poses { RotationRule::Add } else { rule };
        (self.cadence, self.rule, self.stamp) = (cadence, rule, observed_at);
        self.chunk_length = actions.len();
        let resting = forward(&pilot.latest().intended);
        let moved = self.target.isometry().inv_mul(&resting);
        if pilot.is_settled() && moved.translation.vector.norm() + moved.rotation.angle() > 1e-6 {
            self.target = ToolPose::from_isometry(&resting);
        }

        // The frame shows the arm, which trails the steps. It is taken to be at the nearest one.
        let trail = (pilot.blend_delay_ticks() + SERVO_LAG_TICKS) as f64 * DT;
        let shown_until = observed_at.as_secs_f64() - trail + self.step_seconds(pilot) / 2.0;
        self.finished_at.retain(|at| at.as_secs_f64() > shown_until);
        let past = self.finished_at.len() + self.sent.len();

        let steps = actions.iter().scan(pose_of(observed), |pose, action| {
            *pose = pose.step(action, RotationRule::Add, &pose.position);
            Some(if cadence.as_poses { pose.state(action[6]) } else { *action })
        });
        let old = std::mem::replace(&mut self.waiting, steps.skip(past).collect());
        let overlap = cadence.blend_steps.min(old.len()).min(self.waiting.len());
        for (index, (new, old)) in self.waiting.iter_mut().zip(old).take(overlap).enumerate() {
            let share_of_old = (overlap - index) as f64 / (overlap + 1) as f64;
            // The gripper is left out: halfway between open and closed is what neither asked for.
            let towards_old = action_between(new, &old, 0.0);
            (0..6).for_each(|axis| new[axis] += share_of_old * towards_old[axis]);
        }
    }

    /// Keeps the loop supplied. Call it before each report is taken.
    pub fn top_up(&mut self, pilot: &mut Pilot) {
        let wanted = 1 + (LEAD_SECONDS / self.step_seconds(pilot)).ceil() as usize;
        let count = wanted.saturating_sub(self.sent.len()).min(self.waiting.len());
        if count == 0 {
            return;
        }
        // A pose is aimed for from where the limits will really have let the arm go.
        let envelope = &pilot.limits().envelope;
        let after = |from: ToolPose, action: &Action| {
            let asked = from.step(action, RotationRule::Add, &from.position);
            ToolPose { position: envelope.nearest(&asked.isometry()).0, ..asked }
        };
        let mut from = self.sent.iter().fold(self.target, after);
        let towards = |step: &[f64; 7]| {
            let action = if self.cadence.as_poses {
                action_between(&from.state(0.0), step, step[6])
            } else {
                *step
            };
            from = after(from, &action);
            action
        };
        let actions: Vec<_> = self.waiting.iter().take(count).map(towards).collect();
        self.stamp += Duration::from_nanos(1);
        let chunk = Chunk::new(&actions, self.rule, self.stamp)
            .and_then(|chunk| chunk.with_step(self.cadence.step_seconds))
            .expect("a policy file's rate is one that the loop takes");
        if pilot.try_send(Command::Act(chunk)) {
            self.waiting.drain(..count);
            self.sent.extend(actions);
        }
    }

    /// Notes what the latest report says.
    pub fn follow(&mut self, pilot: &Pilot) {
        let report = pilot.latest();
        if let Some(finished) = report.finished
            && self.sent.pop_front().is_some()
        {
            self.target = finished.target;
            self.finished_at.push(report.time);
        }
        // At rest with steps unfinished, the loop has discarded them: as stale, or in a dry run.
        if report.cause.is_some() || (pilot.is_settled() && !self.sent.is_empty()) {
            *self = Self::default();
        }
    }

    /// Lets the arm come to rest at the end of the steps that the loop already has.
    pub fn hold(&mut self) {
        self.waiting.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether to ask for the next chunk before the arm rests: once half of this one has run, or
    /// sooner if an answer that takes twice `latency` would come too late to be blended in.
    /// An answer that takes longer than a chunk lasts would be all past, so it is not asked for.
    pub fn is_running_low(&self, latency: Duration, pilot: &Pilot) -> bool {
        let until_answer = latency.as_secs_f64() / self.step_seconds(pilot);
        let reserve = (2.0 * until_answer).ceil() as usize + self.cadence.blend_steps;
        self.cadence.prefetch
            && self.chunk_length >= SHORTEST_PREFETCHED
            && until_answer < self.chunk_length as f64
            && self.waiting.len() <= reserve.max(self.chunk_length / 2)
    }

    fn step_seconds(&self, pilot: &Pilot) -> f64 {
        self.cadence.step_seconds.max(DT) / pilot.limits().pace
    }
}
