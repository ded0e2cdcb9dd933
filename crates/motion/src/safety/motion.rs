//! The goals' speed, acceleration and jerk, and the quickest stop within their limits.

use super::Limits;
use crate::DT;
use crate::arm::Joints;

/// The longest stop, in ticks. A rig's limits are refused if they would need more.
const MAX_BRAKE_TICKS: u32 = 150;

/// The goals, and the last two steps that led to them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Motion {
    pub goal: Joints,
    pub step: Joints,
    pub previous_step: Joints,
}

impl Motion {
    pub fn at_rest(goal: Joints) -> Self {
        Self { goal, step: [0.0; 6], previous_step: [0.0; 6] }
    }

    pub fn is_at_rest(&self) -> bool {
        *self == Self::at_rest(self.goal)
    }

    /// One tick later, at `goal`.
    pub fn to(&self, goal: Joints) -> Self {
        Self {
            goal,
            step: std::array::from_fn(|joint| goal[joint] - self.goal[joint]),
            previous_step: self.step,
        }
    }

    /// Whether going on to `next` keeps every joint within its speed, acceleration and jerk.
    pub fn may_precede(&self, next: &Self, limits: &Limits) -> bool {
        (0..6).all(|joint| {
            let change = next.step[joint] - self.step[joint];
            let previous_change = self.step[joint] - self.previous_step[joint];
            next.step[joint].abs() <= limits.joint_speed * DT
                && change.abs() <= limits.joint_acceleration * DT.powi(2)
                && (change - previous_change).abs() <= limits.joint_jerk * DT.powi(3)
        })
    }
}

/// The ticks of a stop. Every joint's speed follows a cubic to zero over the same time, so the tool
/// stays close to the line that it was on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Brake {
    start: Motion,
    current: Motion,
    ticks: u32,
    elapsed: u32,
}

impl Brake {
    /// A stop with nothing left to do.
    pub fn finished(goal: Joints) -> Self {
        Self::lasting(Motion::at_rest(goal), 1)
    }

    /// The shortest stop from `motion` within the joints' limits.
    pub fn quickest(motion: &Motion, limits: &Limits) -> Option<Self> {
        (1..=MAX_BRAKE_TICKS).map(|ticks| Self::lasting(*motion, ticks)).find(|brake| {
            let before = std::iter::once(*motion).chain(*brake);
            before.zip(*brake).all(|(before, after)| before.may_precede(&after, limits))
        })
    }

    /// The stop from `motion` that takes as long as this one.
    pub fn alongside(&self, motion: Motion) -> Self {
        Self::lasting(motion, self.ticks)
    }

    fn lasting(start: Motion, ticks: u32) -> Self {
        Self { start, current: start, ticks, elapsed: 0 }
    }
}

impl Iterator for Brake {
    type Item = Motion;

    fn next(&mut self) -> Option<Motion> {
        if self.elapsed > self.ticks {
            return None;
        }
        self.elapsed += 1;
        // The cubic passes through the last two steps (k = −1 and 0) and is zero at n and n + 1.
        let (n, k) = (f64::from(self.ticks), f64::from(self.elapsed));
        self.current = self.current.to(std::array::from_fn(|joint| {
            let at_zero = self.start.step[joint] / (n * (n + 1.0));
            let slope = at_zero - self.start.previous_step[joint] / ((n + 1.0) * (n + 2.0));
            self.current.goal[joint] + (n - k) * (n + 1.0 - k) * (at_zero + slope * k)
        }));
        Some(self.current)
    }
}
