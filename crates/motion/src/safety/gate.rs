//! The one place where servo goals are made, and the stop latch.
//!
//! The gate takes a set-point only if it, and every tick of a stop begun right after it, is within
//! every limit. It keeps that stop, and runs it when the next set-point fails or a stop is called.
//! So the arm always has room to stop, whatever the planner does.

use std::iter::Zip;

use firmware_bridge::control_table::FULL_PWM;

use super::motion::{Brake, Motion};
use super::{Cause, Excess, Limit, Limits, WALL_TOLERANCE, Zone};
use crate::DT;
use crate::arm::{Joints, MAX_SAG, TWIN_TOLERANCE, Ticks, gripper, ticks_of};
use crate::kinematics::tool_position;

/// Radians. A stop may leave a correction beyond its bound, and it must be able to stay there.
const ROUNDING: f64 = 1e-12;
/// Ticks: a horn that is mounted one hole off.
const MAX_SHADOW_OFFSET: i32 = 512;

/// What the planner asks for in one tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SetPoint {
    /// Where the joints should be. The envelope applies to this.
    pub joints: Joints,
    /// What to add to the goals so that gravity leaves the joints there.
    pub correction: Joints,
}

impl SetPoint {
    /// What the servos are sent.
    pub fn goal(&self) -> Joints {
        std::array::from_fn(|joint| self.joints[joint] + self.correction[joint])
    }
}

/// One tick's output. Only the gate makes one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Approved {
    goals: [Ticks; 6],
    shadow_offsets: [i32; 6],
    pwm_caps: [i32; 6],
    gripper_pwm: i32,
}

impl Approved {
    /// Each joint's goal.
    pub fn goals(&self) -> [Ticks; 6] {
        self.goals
    }

    /// How many ticks beyond that each joint's shadow is sent.
    pub fn shadow_offsets(&self) -> [i32; 6] {
        self.shadow_offsets
    }

    /// Each joint's PWM cap.
    pub fn pwm_caps(&self) -> [i32; 6] {
        self.pwm_caps
    }

    /// The drive on the gripper.
    pub fn gripper_pwm(&self) -> i32 {
        self.gripper_pwm
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Latch {
    Clear,
    Stopped(Cause),
    /// Still latched, but moving at the operator's request or to ease off a contact.
    Recovering(Cause),
}

/// See the module's description.
#[derive(Clone, Debug)]
pub struct Gate {
    limits: Limits,
    /// The goals, and the joints that they are meant to give.
    motion: Motion,
    intended: Motion,
    correction: Joints,
    brake: Zip<Brake, Brake>,
    braking: bool,
    latch: Latch,
    zone: Zone,
    /// An arm found outside a boundary may move, as long as it gets no farther out.
    allowed_excess: Excess,
}

impl Gate {
    /// A gate for an arm at rest on `held`.
    pub fn new(limits: Limits, held: &SetPoint) -> Self {
        let goal = held.goal();
        Self {
            motion: Motion::at_rest(goal),
            correction: held.correction,
            intended: Motion::at_rest(held.joints),
            brake: Brake::finished(goal).zip(Brake::finished(held.joints)),
            braking: false,
            latch: Latch::Clear,
            zone: Zone::Transit,
            allowed_excess: limits.envelope.excess(&held.joints, Zone::Transit),
            limits,
        }
    }

    /// Runs one tick: to `set_point` if the gate is open and it is safe, otherwise towards rest.
    pub fn advance(&mut self, set_point: &SetPoint) -> Result<(), Limit> {
        let verdict = if self.is_open() { self.take(set_point) } else { Ok(()) };
        self.braking |= verdict.is_err();
        if self.braking {
            (self.motion, self.intended) =
                self.brake.next().unwrap_or((self.motion, self.intended));
            self.correction = less(&self.motion.goal, &self.intended.goal);
            self.braking = !self.is_at_rest();
        }
        verdict
    }

    /// The output for this tick. On a latched arm, a shadow that reads too far from its twin gets a
    /// goal as far from the twin's, so that the two stop fighting.
    pub fn approve(&self, pwm_caps: [i32; 6], gripper_pwm: i32, twin_gaps: [i32; 6]) -> Approved {
        let offset = |gap: i32| match self.cause() {
            Some(_) if gap.saturating_abs() > TWIN_TOLERANCE => {
                gap.clamp(-MAX_SHADOW_OFFSET, MAX_SHADOW_OFFSET)
            }
            _ => 0,
        };
        Approved {
            goals: self.motion.goal.map(ticks_of),
            shadow_offsets: twin_gaps.map(offset),
            pwm_caps: pwm_caps.map(|cap| cap.clamp(0, FULL_PWM)),
            gripper_pwm: gripper_pwm.clamp(-gripper::MAX_PWM, gripper::MAX_PWM),
        }
    }

    /// Brakes, holds and latches. The first cause stays.
    pub fn stop(&mut self, cause: Cause) {
        self.latch = Latch::Stopped(self.cause().unwrap_or(cause));
        self.brake();
    }

    /// Brakes without latching.
    pub fn brake(&mut self) {
        self.braking = !self.is_at_rest();
    }

    /// Lets a latched arm move, until the next [`Gate::stop`]. The cause stays.
    pub fn allow_recovery(&mut self) {
        self.latch = self.cause().map_or(Latch::Clear, Latch::Recovering);
    }

    /// Clears the latch.
    pub fn reset(&mut self) {
        self.latch = Latch::Clear;
    }

    /// Changes the box that holds the fingers. In the same zone it can only tighten what is allowed.
    pub fn enter(&mut self, zone: Zone) {
        let excess = self.limits.envelope.excess(&self.set_point().joints, zone);
        self.allowed_excess =
            if zone == self.zone { self.allowed_excess.min(&excess) } else { excess };
        self.zone = zone;
    }

    /// The boundary that `joints` is past by more than `tolerance`.
    pub fn breach(&self, joints: &Joints, tolerance: f64) -> Option<Limit> {
        self.limits.envelope.excess(joints, self.zone).beyond(&self.allowed_excess, tolerance)
    }

    /// Whether set-points are being taken.
    pub fn is_open(&self) -> bool {
        !self.braking && !matches!(self.latch, Latch::Stopped(_))
    }

    /// Whether the goals have stopped changing.
    pub fn is_at_rest(&self) -> bool {
        self.motion.is_at_rest() && self.intended.is_at_rest()
    }

    /// The latched cause.
    pub fn cause(&self) -> Option<Cause> {
        match self.latch {
            Latch::Clear => None,
            Latch::Stopped(cause) | Latch::Recovering(cause) => Some(cause),
        }
    }

    /// Where the gate has the arm now.
    pub fn set_point(&self) -> SetPoint {
        SetPoint { joints: self.intended.goal, correction: self.correction }
    }

    /// The goals' speed, rad/s.
    pub fn speed(&self) -> Joints {
        self.motion.step.map(|step| step / DT)
    }

    /// The zone in force.
    pub fn zone(&self) -> Zone {
        self.zone
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    fn take(&mut self, set_point: &SetPoint) -> Result<(), Limit> {
        // NaN would pass through every clamp and become tick 0, which is a valid goal.
        if !set_point.joints.iter().all(|angle| angle.is_finite())
            || !(set_point.correction.iter().zip(self.correction))
                .all(|(angle, now)| angle.abs() <= MAX_SAG.max(now.abs()) + ROUNDING)
        {
            return Err(Limit::Invalid);
        }
        let next = self.motion.to(set_point.goal());
        if !self.motion.may_precede(&next, &self.limits) {
            return Err(Limit::Speed);
        }
        let intended = self.intended.to(set_point.joints);
        let brake = Brake::quickest(&next, &self.limits).ok_or(Limit::Speed)?;
        // A correction that is changing comes to rest with the goals, and takes the joints nowhere.
        let brake = brake.zip(brake.alongside(intended));
        let mut tool = tool_position(&self.motion.goal);
        for (Motion { goal, .. }, Motion { goal: joints, .. }) in
            std::iter::once((next, intended)).chain(brake.clone())
        {
            let before = std::mem::replace(&mut tool, tool_position(&goal));
            if (tool - before).norm() > self.limits.tool_speed * DT {
                return Err(Limit::Speed);
            }
            if let Some(limit) =
                self.joint_out_of_range(&goal).or_else(|| self.breach(&joints, WALL_TOLERANCE))
            {
                return Err(limit);
            }
        }
        (self.motion, self.intended, self.brake) = (next, intended, brake);
        self.correction = set_point.correction;
        Ok(())
    }

    /// A joint found outside its range may come back, but not go farther.
    fn joint_out_of_range(&self, goal: &Joints) -> Option<Limit> {
        let outside = |joint: &usize| {
            let ((low, high), now) = (self.limits.joint_range[*joint], self.motion.goal[*joint]);
            !(low.min(now)..=high.max(now)).contains(&goal[*joint])
        };
        (0..6).find(outside).map(Limit::Joint)
    }
}

fn less(goal: &Joints, correction: &Joints) -> Joints {
    std::array::from_fn(|joint| goal[joint] - correction[joint])
}
