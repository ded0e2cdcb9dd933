//! The unsmoothed path: queued moves, followed at bounded speed and ended at the first limit.

use std::collections::VecDeque;

use nalgebra::{Isometry3, Translation3, UnitQuaternion, Vector3};
use tendon_types::Action;

use super::messages::{CommandId, Finished, Jog, MAX_CHUNK};
use super::obstacle::{Obstacle, travel};
use super::sag::SagCorrection;
use super::{JOINT_MARGIN, pace};
use crate::DT;
use crate::arm::{Joints, Readings, between, largest_difference};
use crate::kinematics::{RotationRule, ToolPose, Unreachable, forward, inverse_along_path};
use crate::safety::{Limit, Limits, SetPoint, Zone};

const CAPACITY: usize = 2 * MAX_CHUNK;
/// A jog is followed in pieces this long.
const JOG_SECONDS: f64 = 0.03;
/// A joint that has to move this far for one small step of the tool is changing branch.
const BRANCH_JUMP: f64 = 0.35;
/// With the wrist this straight, its two rolls can swap any amount while the tool barely moves.
const STRAIGHT_WRIST: f64 = 0.08;
/// An action makes up at most this many seconds that its sag correction has cost.
const MAX_BEHIND: f64 = 0.2;
/// A change of correction this large, in metres at the tool, is made before the path goes on. If not,
/// the joint with less friction to cross would set off alone.
const TAKE_UP: f64 = 0.005;
/// An action that asks for less travel than this, in metres, is not blocked by anything.
const LEAST_PUSH: f64 = 0.0005;
/// Legs are cut to a tick's worth, so a tick spans two; a few more cover the ends of moves.
const LEGS_PER_TICK: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Move {
    Action {
        command: CommandId,
        action: Action,
        rule: RotationRule,
        seconds: f64,
    },
    Joints(Joints),
    Jog(Jog),
    /// The rest of an action that a touch cut short, with the seconds that it takes.
    Resume(Finished, f64),
}

#[derive(Clone, Copy)]
enum Shape {
    /// It has an outcome if it is an action's.
    Tool { from: Isometry3<f64>, to: Isometry3<f64>, outcome: Option<Finished> },
    /// A route was checked when it was found, and may cross the workspace's walls.
    Joints { from: Joints, to: Joints, is_route: bool },
}

#[derive(Clone, Copy)]
struct Segment {
    shape: Shape,
    seconds: f64,
    progress: f64,
}

/// What a tick of [`Path::advance`] began and ended.
#[derive(Default)]
pub(super) struct Milestones {
    pub opening: Option<f64>,
    pub finished: Option<Finished>,
    pub refused: Option<Limit>,
}

pub(super) struct Path {
    pub sag: SagCorrection,
    queue: VecDeque<Move>,
    segment: Option<Segment>,
    at: SetPoint,
    /// The next checked point, and the time left to reach it.
    leg: (SetPoint, f64),
    /// Seconds.
    behind: f64,
    /// Kept as angles, not derived from the joints, so that added angles sum exactly.
    target: ToolPose,
    obstacle: Option<Obstacle>,
    /// Moves that an obstacle has ended or kept from most of their way, since one last got anywhere.
    blocked: u32,
}

impl Path {
    pub fn new(limits: &Limits, held: &SetPoint, readings: &Readings) -> Self {
        Self {
            sag: SagCorrection::new(limits, readings),
            queue: VecDeque::with_capacity(CAPACITY + 1),
            segment: None,
            at: *held,
            leg: (*held, 0.0),
            behind: 0.0,
            target: ToolPose::from_joints(&held.joints),
            obstacle: None,
            blocked: 0,
        }
    }

    pub fn set_point(&self) -> &SetPoint {
        &self.at
    }

    pub fn blocked_moves(&self) -> u32 {
        self.blocked
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn has_room_for_a_chunk(&self) -> bool {
        self.queue.len() + MAX_CHUNK <= CAPACITY
    }

    pub fn is_idle(&self) -> bool {
        self.segment.is_none() && self.queue.is_empty() && self.leg.1 == 0.0
    }

    pub fn extend(&mut self, moves: impl Iterator<Item = Move>) {
        let room = CAPACITY.saturating_sub(self.queue.len());
        self.queue.extend(moves.take(room));
    }

    pub fn clear_queue(&mut self) {
        self.queue.clear();
    }

    /// Keeps the present action for after a touch, unless it leads into `obstacle`.
    /// The path runs ahead of the arm, so it may be the one that lifts the hand off again.
    pub fn put_aside(&mut self, obstacle: &Obstacle) {
        if let Some(Segment {
            shape: Shape::Tool { to, outcome: Some(outcome), .. }, seconds, ..
        }) = self.segment
            && obstacle.depth(&to) < 0.0
        {
            self.segment = None;
            self.queue.push_front(Move::Resume(outcome, seconds));
        }
    }

    /// Comes back to `joints` before the next move, and goes no farther into `obstacle`. Returns where
    /// that leaves the tool.
    pub fn back_off(&mut self, joints: Joints, obstacle: Option<Obstacle>) -> ToolPose {
        self.obstacle = obstacle;
        self.blocked += 1;
        let shape = Shape::Joints { from: self.at.joints, to: joints, is_route: true };
        self.segment = Some(Segment { shape, seconds: DT, progress: 0.0 });
        ToolPose::from_joints(&joints)
    }

    /// Drops all that was to come. The operator sees to whatever was in the way.
    pub fn abandon(&mut self) {
        self.queue.clear();
        self.sag.give_up();
        (self.obstacle, self.blocked) = (None, 0);
    }

    /// With the arm still, starts it on the rest of its way. Returns false if there is no need.
    pub fn trim(&mut self, readings: &Readings, limits: &Limits) -> bool {
        self.leave_obstacle();
        let trimmed = self.obstacle.is_none().then(|| self.sag.trim(&self.at, readings, limits));
        let Some(end) = trimmed.flatten() else { return false };
        self.leg = (end, pace::least_seconds_for_goals(&self.at, &end, limits).max(DT));
        true
    }

    /// Gives up the present move, and goes on from `held`. Returns the action that this cuts short.
    pub fn restart_at(&mut self, held: &SetPoint) -> Option<Finished> {
        (self.at, self.leg, self.target) =
            (*held, (*held, 0.0), ToolPose::from_joints(&held.joints));
        match self.segment.take()?.shape {
            Shape::Tool { outcome, .. } => Some(Finished { target: self.target, ..outcome? }),
            Shape::Joints { .. } => None,
        }
    }

    /// Moves on by one tick. At most one action ends in it.
    pub fn advance(&mut self, limits: &Limits, measured_tool: &Vector3<f64>) -> Milestones {
        let mut milestones = Milestones::default();
        let mut time_left = DT;
        for _ in 0..LEGS_PER_TICK {
            let (end, seconds) = self.leg;
            if seconds > time_left {
                let share = time_left / seconds;
                self.at = SetPoint {
                    joints: between(&self.at.joints, &end.joints, share),
                    correction: between(&self.at.correction, &end.correction, share),
                };
                self.leg.1 -= time_left;
                break;
            }
            (self.at, self.leg.1) = (end, 0.0);
            time_left -= seconds;
            if !self.next_leg(limits, measured_tool, &mut milestones) {
                break;
            }
        }
        milestones
    }

    fn next_leg(
        &mut self,
        limits: &Limits,
        measured_tool: &Vector3<f64>,
        milestones: &mut Milestones,
    ) -> bool {
        let just_finished = milestones.finished.is_some();
        match self.segment {
            Some(Segment { progress: 1.0, .. }) if just_finished => return false,
            Some(Segment {
                progress: 1.0,
                shape: Shape::Tool { outcome: Some(outcome), .. },
                ..
            }) => {
                (self.target, self.segment, milestones.finished) =
                    (outcome.target, None, Some(outcome));
            }
            Some(Segment { progress: 1.0, .. }) => {
                (self.target, self.segment) = (ToolPose::from_joints(&self.at.joints), None)
            }
            Some(segment) => match self.leg_along(segment, limits) {
                Ok(()) => {}
                Err(_) if just_finished => return false,
                Err(limit) => {
                    let here = self.at;
                    milestones.refused = Some(limit);
                    milestones.finished =
                        self.restart_at(&here).map(|cut| Finished { limit: Some(limit), ..cut });
                }
            },
            None => {
                let Some(next) = self.queue.pop_front() else {
                    self.behind = 0.0;
                    return false;
                };
                self.leave_obstacle();
                self.segment = Some(self.segment_for(next, limits, measured_tool));
                if let Move::Action { action, .. } = next {
                    milestones.opening = Some(action.opening());
                }
            }
        }
        true
    }

    fn segment_for(
        &mut self,
        next: Move,
        limits: &Limits,
        measured_tool: &Vector3<f64>,
    ) -> Segment {
        let (shape, seconds) = match next {
            Move::Joints(to) => (
                Shape::Joints { from: self.at.joints, to, is_route: true },
                largest_difference(&self.at.joints, &to) / limits.joint_speed,
            ),
            Move::Jog(Jog::Joints(speeds)) => {
                let to = std::array::from_fn(|joint| {
                    self.at.joints[joint] + speeds[joint] * JOG_SECONDS
                });
                (
                    Shape::Joints { from: self.at.joints, to, is_route: false },
                    JOG_SECONDS / limits.pace,
                )
            }
            Move::Jog(Jog::Tool(velocity)) => {
                let ([x, y, z, about_x, about_y, about_z], from) =
                    (velocity.map(|speed| speed * JOG_SECONDS), forward(&self.at.joints));
                let mut to = Translation3::new(x, y, z) * from;
                to.append_rotation_wrt_center_mut(&UnitQuaternion::new(Vector3::new(
                    about_x, about_y, about_z,
                )));
                (Shape::Tool { from, to, outcome: None }, JOG_SECONDS / limits.pace)
            }
            Move::Action { command, action, rule, seconds } => {
                let asked = self.target.step(&action, rule, measured_tool);
                let (target, limit) = self.reachable(asked, limits);
                let outcome = Finished { command, action, target, limit };
                (self.line_to(outcome), seconds / limits.pace)
            }
            Move::Resume(outcome, seconds) => (self.line_to(outcome), seconds),
        };
        Segment { shape, seconds: seconds.max(DT), progress: 0.0 }
    }

    fn leave_obstacle(&mut self) {
        if self
            .obstacle
            .take_if(|obstacle| obstacle.is_clear_of(&forward(&self.at.joints)))
            .is_some()
        {
            self.blocked = 0;
        }
    }

    fn line_to(&self, outcome: Finished) -> Shape {
        let (from, to) = (forward(&self.at.joints), outcome.target.isometry());
        Shape::Tool { from, to, outcome: Some(outcome) }
    }

    /// The target nearest to `asked`, and what kept it from there.
    fn reachable(&mut self, asked: ToolPose, limits: &Limits) -> (ToolPose, Option<Limit>) {
        let (from, to) = (self.target.isometry(), asked.isometry());
        let obstacle = self.obstacle.filter(|obstacle| obstacle.depth(&to) > 1e-6);
        let short = obstacle.map_or(to, |obstacle| obstacle.short_of(to));
        let asked_for = travel(&from, &to);
        if asked_for >= LEAST_PUSH && travel(&short, &to) > asked_for / 2.0 {
            self.blocked += 1;
        } else if self.obstacle.is_none_or(|obstacle| obstacle.lets_go(&short)) {
            self.blocked = 0;
        }
        let (position, limit) = limits.envelope.nearest(&short);
        match obstacle {
            Some(_) => {
                (ToolPose { position, ..ToolPose::from_isometry(&short) }, Some(Limit::Contact))
            }
            None => (ToolPose { position, ..asked }, limit),
        }
    }

    fn leg_along(&mut self, segment: Segment, limits: &Limits) -> Result<(), Limit> {
        let progress = segment.progress + DT / segment.seconds;
        let progress = if progress > 1.0 - 1e-9 { 1.0 } else { progress };
        let joints = match segment.shape {
            Shape::Joints { from, to, is_route: true } => between(&from, &to, progress),
            Shape::Joints { from, to, .. } => self.admit(between(&from, &to, progress), limits)?,
            Shape::Tool { from, to, .. } => {
                let mut pose = from.try_lerp_slerp(&to, progress, 1e-12).unwrap_or(to);
                // A hand that turns as it goes dips a corner below both ends of its line.
                let depth = |pose| limits.envelope.depth_in_table(pose).max(0.0);
                pose.translation.z += (depth(&pose) - depth(&from).max(depth(&to))).max(0.0);
                let joints =
                    inverse_along_path(&pose, &self.at.joints).map_err(|why| match why {
                        Unreachable::WristFlip => Limit::WristFlip,
                        _ => Limit::Reach,
                    })?;
                self.admit(joints, limits)?
            }
        };
        let is_action = matches!(segment.shape, Shape::Tool { outcome: Some(_), .. });
        let is_route = matches!(segment.shape, Shape::Joints { is_route: true, .. });
        if !is_action && !is_route && self.pushes_on(&joints) {
            return Err(Limit::Contact);
        }

        let from = self.at;
        let (gently, clearance) =
            if is_route { (0.0, f64::MAX) } else { pace::approach(&from.joints, &joints, limits) };
        let least = pace::least_seconds(&from.joints, &joints, limits)
            .max(gently)
            .max(pace::least_seconds_near_walls(&from.joints, &joints, clearance));
        let due = (progress - segment.progress) * segment.seconds;
        let end =
            self.sag.step(&from, joints, self.queue.is_empty().then_some(due.max(least)), limits);
        let for_goals =
            |to: &SetPoint| {
                pace::least_seconds_for_goals(&from, to, limits)
                    .max(pace::least_seconds_near_walls(&from.goal(), &to.goal(), clearance))
            };
        if pace::sweep(&from.correction, &end.correction, &joints) > TAKE_UP {
            let taken_up = SetPoint { joints: from.joints, ..end };
            self.leg = (taken_up, for_goals(&taken_up));
            self.behind = (self.behind + self.leg.1).min(MAX_BEHIND);
            return Ok(());
        }
        let made_up = if is_action { self.behind.min(due / 2.0) } else { 0.0 };
        let seconds = (due - made_up).max(least).max(for_goals(&end));
        self.behind = (self.behind + seconds - due.max(least)).clamp(0.0, MAX_BEHIND);
        (self.leg, self.segment) = ((end, seconds), Some(Segment { progress, ..segment }));
        Ok(())
    }

    fn pushes_on(&self, next: &Joints) -> bool {
        self.obstacle.is_some_and(|obstacle| {
            obstacle.depth(&forward(next))
                > obstacle.depth(&forward(&self.at.joints)).max(LEAST_PUSH)
        })
    }

    /// Passes the next small step, unless it goes farther past a limit than the arm already is.
    fn admit(&self, next: Joints, limits: &Limits) -> Result<Joints, Limit> {
        let now = &self.at.joints;
        let wrist_is_straight = now[4].abs().max(next[4].abs()) < STRAIGHT_WRIST;
        for (joint, (low, high)) in limits.joint_range.iter().enumerate() {
            if (next[joint] - now[joint]).abs() > BRANCH_JUMP && !(joint >= 3 && wrist_is_straight)
            {
                return Err(Limit::Reach);
            }
            if next[joint] < (low + JOINT_MARGIN).min(now[joint] - 1e-9)
                || next[joint] > (high - JOINT_MARGIN).max(now[joint] + 1e-9)
            {
                return Err(Limit::Joint(joint));
            }
        }
        let excess = |joints| limits.envelope.excess(joints, Zone::Task);
        excess(&next).beyond(&excess(now), 1e-9).map_or(Ok(next), Err)
    }
}
