//! Hands chunks of actions to the control loop. Those of a policy with a [`Cadence`] go a few steps
//! at a time, so that the rest can still give way to a newer chunk.
//!
//! Progress is counted in steps and not in seconds, because a limit or `--speed` slows the arm.

use std::collections::VecDeque;
use std::time::Duration;

use nalgebra::Vector3;
use tendon_driver::ArmHandle;
use tendon_motion::DT;
use tendon_motion::control::{ACTION_SECONDS, Chunk, Command, MAX_CHUNK};
use tendon_motion::kinematics::{RotationRule, ToolPose, forward};
use tendon_motion::safety::{Limits, MAX_STEP_METRES, MAX_STEP_RADIANS};
use tendon_policy::Cadence;
use tendon_types::{Action, ToolState, wrap_angle};

use crate::Proposal;

/// The servos trail their goals by about this many ticks.
const SERVO_LAG_TICKS: usize = 4;
/// The loop holds this much motion beyond its present step, to bridge a late runner.
const LEAD_SECONDS: f64 = 0.1;
/// A shorter chunk would be mostly past before the next came, so the arm rests between those.
const SHORTEST_PREFETCHED: usize = 8;

/// A step may take this many times its own time, since clients send unevenly.
const CATCH_UP: f64 = 1.5;

/// How many ticks after an action is reported finished the arm passes its target.
pub fn trailing_ticks(arm: &ArmHandle) -> usize {
    arm.blend_delay_ticks() + SERVO_LAG_TICKS
}

/// A pose is aimed for from where the limits will really have let the arm go.
fn after(from: ToolPose, action: &Action, arm: &ArmHandle) -> ToolPose {
    let asked = from.step(action, RotationRule::Add, &from.position);
    ToolPose { position: arm.limits().envelope.nearest(&asked.isometry()).0, ..asked }
}

/// As much of `action` as one step may hold, and whether that is less than all. A step of `seconds`
/// is not waited for, and the loop holds several. If each took longer, they would carry the arm on
/// long after its client had gone.
pub fn shortened(mut action: Action, seconds: Option<f64>, limits: &Limits) -> (Action, bool) {
    let time = seconds.map_or(f64::INFINITY, |seconds| CATCH_UP * seconds / limits.pace);
    let metres = MAX_STEP_METRES.min(time * limits.tool_speed);
    let radians = MAX_STEP_RADIANS.min(time * limits.joint_speed);
    let length = |first: usize| Vector3::from_row_slice(&action[first..first + 3]).norm();
    let excess = (length(0) / metres).max(length(3) / radians);
    if excess > 1.0 {
        // A hair more, for rounding.
        action[..6].iter_mut().for_each(|value| *value /= excess * (1.0 + 1e-9));
    }
    (action, excess > 1.0)
}

#[derive(Clone, Copy)]
enum Step {
    By(Action),
    To(ToolState),
}

impl Step {
    /// The gripper is left out: halfway between open and closed is what neither asked for.
    fn blend(&mut self, old: &Self, share: f64) {
        let (Self::By(Action(new)) | Self::To(ToolState(new))) = self;
        let (Self::By(Action(old)) | Self::To(ToolState(old))) = old;
        (0..3).for_each(|axis| new[axis] += share * (old[axis] - new[axis]));
        (3..6).for_each(|axis| new[axis] += share * wrap_angle(old[axis] - new[axis]));
    }
}

#[derive(Default)]
pub struct ChunkScheduler {
    /// Not yet sent.
    waiting: VecDeque<Step>,
    /// Sent, and not yet finished.
    sent: VecDeque<Action>,
    /// When each step since the last chunk came was finished, and a few before.
    finished_at: Vec<Duration>,
    /// Where the last finished step led, after any limit.
    target: ToolPose,
    cadence: Option<Cadence>,
    rule: RotationRule,
    observed_at: Duration,
    pieces_sent: u32,
    chunk_length: usize,
}

impl ChunkScheduler {
    /// Has `actions` follow those that are running, at Bridge's rate.
    pub fn append(&mut self, actions: &[Action], rule: RotationRule, observed_at: Duration) {
        self.begin_chunk(None, rule, observed_at);
        self.finished_at.clear();
        self.waiting.extend(actions.iter().copied().map(Step::By));
    }

    /// Drops the steps of a new chunk that are past, and fades from the present chunk into the rest.
    /// `observed` is where the arm was as its frame was taken.
    pub fn blend(
        &mut self,
        chunk: &Proposal,
        cadence: Cadence,
        rule: RotationRule,
        observed: ToolState,
        arm: &ArmHandle,
    ) {
        let rule = if cadence.as_poses { RotationRule::Add } else { rule };
        self.begin_chunk(Some(cadence), rule, chunk.observed_at);
        self.chunk_length = chunk.actions.len();
        self.find_target(arm);

        // The frame shows the arm, which trails the steps. It is taken to be at the nearest one.
        let trail = trailing_ticks(arm) as f64 * DT;
        let shown_until = chunk.observed_at.as_secs_f64() - trail + self.step_seconds(arm) / 2.0;
        self.finished_at.retain(|at| at.as_secs_f64() > shown_until);
        let past = self.finished_at.len() + self.sent.len();

        let steps = chunk.actions.iter().scan(ToolPose::from(observed), |pose, action| {
            *pose = pose.step(action, RotationRule::Add, &pose.position);
            Some(match cadence.as_poses {
                true => Step::To(pose.state(action.opening())),
                false => Step::By(*action),
            })
        });
        let old = std::mem::replace(&mut self.waiting, steps.skip(past).collect());
        let overlap = cadence.blend_steps.min(old.len()).min(self.waiting.len());
        for (index, (new, old)) in self.waiting.iter_mut().zip(old).take(overlap).enumerate() {
            new.blend(&old, (overlap - index) as f64 / (overlap + 1) as f64);
        }
    }

    /// Something other than a step may have moved the arm.
    fn find_target(&mut self, arm: &ArmHandle) {
        let resting = forward(&arm.latest().intended);
        let moved = self.target.isometry().inv_mul(&resting);
        if arm.is_settled() && moved.translation.vector.norm() + moved.rotation.angle() > 1e-6 {
            self.target = ToolPose::from_isometry(&resting);
        }
    }

    /// Where the steps that the loop has will lead, and where those that wait will then.
    pub fn end(&mut self, arm: &ArmHandle) -> (ToolPose, ToolPose) {
        self.find_target(arm);
        let after = |from, action: &Action| after(from, action, arm);
        let sent = self.sent.iter().fold(self.target, after);
        let further = |from, step: &Step| match step {
            Step::By(action) => after(from, action),
            Step::To(state) => (*state).into(),
        };
        (sent, self.waiting.iter().fold(sent, further))
    }

    /// Has one step of `seconds` follow those that the loop has, in place of any that wait. However
    /// fast such steps come, only a few are ever ahead of the arm.
    pub fn replace_waiting(&mut self, action: Action, seconds: f64, arm: &mut ArmHandle) {
        let cadence = Cadence { step_seconds: seconds, ..Cadence::default() };
        self.begin_chunk(Some(cadence), RotationRule::Add, arm.now());
        self.finished_at.clear();
        self.waiting = [Step::By(action)].into();
        self.top_up(arm);
    }

    fn begin_chunk(&mut self, cadence: Option<Cadence>, rule: RotationRule, observed_at: Duration) {
        self.cadence = cadence;
        self.rule = rule;
        self.observed_at = observed_at;
        self.pieces_sent = 0;
    }

    /// Keeps the loop supplied. Call it before each report is taken.
    pub fn top_up(&mut self, arm: &mut ArmHandle) {
        let wanted = match self.cadence {
            Some(_) => 1 + (LEAD_SECONDS / self.step_seconds(arm)).ceil() as usize,
            None => usize::MAX,
        };
        loop {
            let count = wanted.saturating_sub(self.sent.len()).min(self.waiting.len());
            if count == 0 || !self.send_piece(count.min(MAX_CHUNK), arm) {
                return;
            }
        }
    }

    /// Returns whether the loop's queue had room.
    fn send_piece(&mut self, count: usize, arm: &mut ArmHandle) -> bool {
        let after = |from, action: &Action| after(from, action, arm);
        let mut from = None;
        let as_action = |step: &Step| match step {
            Step::By(action) => *action,
            Step::To(state) => {
                let from = from.get_or_insert_with(|| self.sent.iter().fold(self.target, after));
                // The arm may have gone the other way since the chunk's frame.
                let whole = Action::between(&from.state(0.0), state, state.opening());
                let (action, _) = shortened(whole, None, arm.limits());
                *from = after(*from, &action);
                action
            }
        };
        let actions: Vec<_> = self.waiting.iter().take(count).map(as_action).collect();
        let chunk = Chunk::new(&actions, self.rule, self.observed_at)
            .and_then(|chunk| chunk.with_step(self.asked_step_seconds()))
            .expect("a policy file's rate is one that the loop takes");
        let is_sent = arm.try_send(Command::Act(chunk.as_piece(self.pieces_sent)));
        if is_sent {
            self.pieces_sent += 1;
            self.waiting.drain(..count);
            self.sent.extend(actions);
        }
        is_sent
    }

    /// Notes what the latest report says.
    pub fn follow(&mut self, arm: &ArmHandle) {
        let report = arm.latest();
        if let Some(finished) = report.finished
            && self.sent.pop_front().is_some()
        {
            self.target = finished.target;
            self.finished_at.push(report.time);
        }
        // At rest with steps unfinished, the loop has discarded them: as stale, or in a dry run.
        if report.cause.is_some() || (arm.is_settled() && !self.sent.is_empty()) {
            *self = Self::default();
        }
    }

    /// Ends the chunk before it opens or closes the gripper, unless the arm rests and that is one of
    /// its first two steps. A grasp that is foreseen from afar often misses.
    pub fn grip_only_from_rest(&mut self) {
        let closes = |step: &Step| {
            let (Step::By(Action(values)) | Step::To(ToolState(values))) = step;
            values[6] < 0.5
        };
        let free = if self.sent.is_empty() { self.waiting.len().min(2) } else { 0 };
        let last_free = self.waiting.iter().take(free).next_back().copied();
        let Some(last) = last_free.or(self.sent.back().copied().map(Step::By)) else { return };
        let alike = self.waiting.iter().skip(free).take_while(|step| closes(step) == closes(&last));
        self.waiting.truncate(free + alike.count());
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
    pub fn is_running_low(&self, latency: Duration, arm: &ArmHandle) -> bool {
        let Some(cadence) = self.cadence.filter(|cadence| cadence.prefetch) else { return false };
        let until_answer = latency.as_secs_f64() / self.step_seconds(arm);
        let reserve = (2.0 * until_answer).ceil() as usize + cadence.blend_steps;
        self.chunk_length >= SHORTEST_PREFETCHED
            && until_answer < self.chunk_length as f64
            && self.waiting.len() <= reserve.max(self.chunk_length / 2)
    }

    fn asked_step_seconds(&self) -> f64 {
        self.cadence.map_or(ACTION_SECONDS, |cadence| cadence.step_seconds)
    }

    fn step_seconds(&self, arm: &ArmHandle) -> f64 {
        self.asked_step_seconds() / arm.limits().pace
    }
}
