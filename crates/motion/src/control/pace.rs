//! How fast the path may go from one set-point to the next.

use super::{GOAL_HEADROOM, HEADROOM};
use crate::arm::{Joints, largest_difference};
use crate::kinematics::{loads, tool_position};
use crate::safety::{Limits, SetPoint};

/// With one joint held from outside, the others go on for about this many seconds.
const RUN_ON_SECONDS: f64 = 0.13;
/// How far past a boundary that may carry the tool, in metres.
const RUN_ON_METRES: f64 = 0.012;
/// The arm meets a boundary at this many m/s, and farther off may add its distance over this time.
const ARRIVAL_SPEED: f64 = 0.05;
const ARRIVAL_SECONDS: f64 = 0.3;

/// The least time for a step of the joints, in seconds.
pub(super) fn least_seconds(from: &Joints, to: &Joints, limits: &Limits) -> f64 {
    at_full_speed(from, to, limits) / HEADROOM
}

/// The same for their goals, which also have the correction to make.
pub(super) fn least_seconds_for_goals(from: &SetPoint, to: &SetPoint, limits: &Limits) -> f64 {
    at_full_speed(&from.goal(), &to.goal(), limits) / GOAL_HEADROOM
}

fn at_full_speed(from: &Joints, to: &Joints, limits: &Limits) -> f64 {
    let tool = (tool_position(to) - tool_position(from)).norm();
    (largest_difference(from, to) / limits.joint_speed).max(tool / limits.tool_speed)
}

/// Soft servos overshoot a quick stop, so the arm comes up to a boundary gently. Returns the least
/// time for that, and the distance to the nearest boundary.
pub(super) fn approach(from: &Joints, to: &Joints, limits: &Limits) -> (f64, f64) {
    let clearances = limits.envelope.clearances(from).zip(limits.envelope.clearances(to));
    clearances.fold((0.0, f64::MAX), |(seconds, nearest), (before, after)| {
        let needed = (before - after) / (ARRIVAL_SPEED + after / ARRIVAL_SECONDS);
        (needed.max(seconds), after.min(nearest))
    })
}

/// Joints can turn fast while they cancel at the tool. At `clearance` from a boundary none may do so
/// much that the others would carry the tool through it, if that one were held or slow to break loose.
pub(super) fn least_seconds_near_walls(from: &Joints, to: &Joints, clearance: f64) -> f64 {
    sweep(from, to, to) * RUN_ON_SECONDS / (RUN_ON_METRES + clearance)
}

/// The farthest that any one joint moves the tool in going from `from` to `to`, with the arm at `pose`.
pub(super) fn sweep(from: &Joints, to: &Joints, pose: &Joints) -> f64 {
    let levers = loads(pose).levers;
    (0..6).map(|joint| (to[joint] - from[joint]).abs() * levers[joint]).fold(0.0, f64::max)
}
