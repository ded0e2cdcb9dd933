//! The unsmoothed path: queued moves, followed at bounded speed and ended at the first limit.

use std::collections::VecDeque;

use nalgebra::{Isometry3, Translation3, UnitQuaternion, Vector3};

use super::HEADROOM;
use super::messages::{Finished, Jog, MAX_CHUNK};
use crate::DT;
use crate::arm::{Joints, between, largest_difference};
use crate::kinematics::{Action, RotationRule, ToolPose, forward, inverse, tool_position};
use crate::safety::{Limit, Limits, Zone};

const CAPACITY: usize = 2 * MAX_CHUNK;
/// A jog is followed in pieces this long.
const JOG_SECONDS: f64 = 0.03;
/// A joint that has to move this far for one small step of the tool is changing branch.
const BRANCH_JUMP: f64 = 0.35;
/// With the wrist this straight, its two rolls can swap any amount while the tool barely moves.
const STRAIGHT_WRIST: f64 = 0.08;
/// The path stays this far inside each joint's range, which leaves room for a stop's overshoot.
const JOINT_MARGIN: f64 = 0.02;
/// Legs are cut to a tick's worth, so a tick spans two; a few more cover the ends of moves.
const LEGS_PER_TICK: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Move {
    /// With the seconds that it takes.
    Action(Action, RotationRule, f64),
    Joints(Joints),
    Jog(Jog),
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
    queue: VecDeque<Move>,
    segment: Option<Segment>,
    joints: Joints,
    /// The next checked point, and the time left to reach it.
    leg: (Joints, f64),
    /// Kept as angles, not derived from the joints, so that added angles sum exactly.
    target: ToolPose,
}

impl Path {
    pub fn new(joints: &Joints) -> Self {
        Self {
            queue: VecDeque::with_capacity(CAPACITY),
            segment: None,
            joints: *joints,
            leg: (*joints, 0.0),
            target: pose_of(joints),
        }
    }

    pub fn joints(&self) -> &Joints {
        &self.joints
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn has_room_for_a_chunk(&self) -> bool {
        self.queue.len() + MAX_CHUNK <= CAPACITY
    }

    pub fn is_idle(&self) -> bool {
        self.segment.is_none() && self.queue.is_empty()
    }

    pub fn extend(&mut self, moves: impl Iterator<Item = Move>) {
        let room = CAPACITY - self.queue.len();
        self.queue.extend(moves.take(room));
    }

    pub fn clear_queue(&mut self) {
        self.queue.clear();
    }

    /// Gives up the present move, and goes on from `joints`. Returns the action that this cuts short.
    pub fn restart_at(&mut self, joints: &Joints) -> Option<Finished> {
        (self.joints, self.leg, self.target) = (*joints, (*joints, 0.0), pose_of(joints));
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
                self.joints = between(&self.joints, &end, time_left / seconds);
                self.leg.1 -= time_left;
                break;
            }
            (self.joints, self.leg.1) = (end, 0.0);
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
                (self.target, self.segment) = (pose_of(&self.joints), None)
            }
            Some(segment) => match self.leg_along(segment, limits) {
                Ok(()) => {}
                Err(_) if just_finished => return false,
                Err(limit) => {
                    let here = self.joints;
                    milestones.refused = Some(limit);
                    milestones.finished =
                        self.restart_at(&here).map(|cut| Finished { limit: Some(limit), ..cut });
                }
            },
            None => {
                let Some(next) = self.queue.pop_front() else { return false };
                self.segment = Some(self.segment_for(next, limits, measured_tool));
                if let Move::Action([.., opening], ..) = next {
                    milestones.opening = Some(opening);
                }
            }
        }
        true
    }

    fn segment_for(&self, next: Move, limits: &Limits, measured_tool: &Vector3<f64>) -> Segment {
        let (shape, seconds) = match next {
            Move::Joints(to) => (
                Shape::Joints { from: self.joints, to, is_route: true },
                largest_difference(&self.joints, &to) / limits.joint_speed,
            ),
            Move::Jog(Jog::Joints(speeds)) => {
                let to =
                    std::array::from_fn(|joint| self.joints[joint] + speeds[joint] * JOG_SECONDS);
                (
                    Shape::Joints { from: self.joints, to, is_route: false },
                    JOG_SECONDS / limits.pace,
                )
            }
            Move::Jog(Jog::Tool(velocity)) => {
                let ([x, y, z, about_x, about_y, about_z], from) =
                    (velocity.map(|speed| speed * JOG_SECONDS), forward(&self.joints));
                let mut to = Translation3::new(x, y, z) * from;
                to.append_rotation_wrt_center_mut(&UnitQuaternion::new(Vector3::new(
                    about_x, about_y, about_z,
                )));
                (Shape::Tool { from, to, outcome: None }, JOG_SECONDS / limits.pace)
            }
            Move::Action(action, rule, seconds) => {
                let asked = self.target.step(&action, rule, measured_tool);
                let (position, limit) = limits.envelope.nearest(&asked.isometry());
                let target = ToolPose { position, ..asked };
                let outcome = Finished { target, opening: action[6].clamp(0.0, 1.0), limit };
                (
                    Shape::Tool {
                        from: forward(&self.joints),
                        to: target.isometry(),
                        outcome: Some(outcome),
                    },
                    seconds / limits.pace,
                )
            }
        };
        Segment { shape, seconds: seconds.max(DT), progress: 0.0 }
    }

    fn leg_along(&mut self, segment: Segment, limits: &Limits) -> Result<(), Limit> {
        let progress = segment.progress + DT / segment.seconds;
        let progress = if progress > 1.0 - 1e-9 { 1.0 } else { progress };
        let end = match segment.shape {
            Shape::Joints { from, to, is_route: true } => between(&from, &to, progress),
            Shape::Joints { from, to, .. } => self.admit(between(&from, &to, progress), limits)?,
            Shape::Tool { from, to, .. } => {
                let pose = from.try_lerp_slerp(&to, progress, 1e-12).unwrap_or(to);
                self.admit(inverse(&pose, &self.joints).map_err(|_| Limit::Reach)?, limits)?
            }
        };
        let seconds = ((progress - segment.progress) * segment.seconds)
            .max(largest_difference(&self.joints, &end) / (limits.joint_speed * HEADROOM))
            .max(
                (tool_position(&end) - tool_position(&self.joints)).norm()
                    / (limits.tool_speed * HEADROOM),
            );
        (self.leg, self.segment) = ((end, seconds), Some(Segment { progress, ..segment }));
        Ok(())
    }

    /// Passes the next small step, unless it goes farther past a limit than the arm already is.
    fn admit(&self, next: Joints, limits: &Limits) -> Result<Joints, Limit> {
        let now = &self.joints;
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

fn pose_of(joints: &Joints) -> ToolPose {
    ToolPose::from_isometry(&forward(joints))
}
