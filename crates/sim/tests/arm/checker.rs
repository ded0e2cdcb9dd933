//! Judges the arm from the emulator alone. It has its own geometry, and calls nothing in the
//! control stack: the limits below are the soak's rig, written out again.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use firmware_bridge::control_table::{GOAL_POSITION, GOAL_PWM, HOMING_OFFSET, PRESENT_EFFORT};
use tendon_sim::World;

type Point = [f64; 3];

const WORKSPACE: (Point, Point) = ([0.10, -0.20, -0.01], [0.45, 0.25, 0.30]);
const ARM_SPACE: (Point, Point) = ([-0.32, -0.25, 0.03], [0.60, 0.45, 0.55]);
const KEEP_OUT: (Point, Point) = ([0.30, 0.14, -0.05], [0.40, 0.22, 0.12]);
const BASE: (Point, Point) = ([-0.15, -0.08, -0.05], [0.05, 0.08, 0.06]);
/// The arm is at least this thick about its centre line.
const ARM_RADIUS: f64 = 0.025;
const WRIST_ROTATE_RANGE: f64 = 2.0;
/// The gate's 3 mm, and what lag and uncorrected sag add to it.
const POSITION_SLACK: f64 = 0.010;
/// The manual's servos are four times softer, and overshoot farther than any goal can prevent.
const SLACK_WHEN_SOFT: f64 = 0.015;
/// With one joint held fast from outside, or pulled by a faulty twin, the others carry the tool off
/// its line until the stop ends.
const SLACK_WHEN_BLOCKED: f64 = 0.025;
/// The goals have to keep the limits even then. They carry the sag correction as well, so only those
/// of stiff servos can be judged.
const GOAL_SLACK: f64 = 0.02;
const TICK: f64 = TAU / 4096.0;
/// Goals are whole ticks, so differences are taken over several cycles.
const STRIDE: usize = 4;
const WINDOW: f64 = STRIDE as f64 * 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broken {
    Floor,
    Workspace,
    ArmSpace,
    KeepOut,
    Base,
    JointRange,
    ToolSpeed,
    JointSpeed,
    Acceleration,
    Jerk,
    Torque,
    GripperDrive,
    Dropped,
}

/// Turns `point` about x (0), y (1) or z (2).
fn turn(axis: usize, angle: f64, mut point: Point) -> Point {
    let (a, b) = ((axis + 1) % 3, (axis + 2) % 3);
    let (sin, cos) = angle.sin_cos();
    (point[a], point[b]) = (cos * point[a] - sin * point[b], sin * point[a] + cos * point[b]);
    point
}

/// A point on the link after `joints.len()` joints, in the base frame.
fn locate(joints: &[f64], point: Point) -> Point {
    let chain = [
        (2, [0.0, 0.0, 0.072]),
        (1, [0.0, 0.0, 0.03865]),
        (1, [0.04975, 0.0, 0.25]),
        (0, [0.175, 0.0, 0.0]),
        (1, [0.075, 0.0, 0.0]),
    ];
    chain.iter().zip(joints).rev().fold(point, |point, ((axis, origin), angle)| {
        let turned = turn(*axis, *angle, point);
        [0, 1, 2].map(|index| turned[index] + origin[index])
    })
}

pub fn tool_at(joints: &[f64; 6]) -> Point {
    locate(&joints[..5], [0.158575, 0.0, 0.0])
}

fn gap(point: Point, (low, high): (Point, Point)) -> f64 {
    (0..3)
        .map(|axis| (point[axis] - point[axis].clamp(low[axis], high[axis])).powi(2))
        .sum::<f64>()
        .sqrt()
}

#[derive(Default)]
pub struct Checker {
    goals: VecDeque<[f64; 6]>,
    straining_for: u32,
    pub farthest_outside: f64,
    pub farthest_outside_when_soft: f64,
    pub farthest_outside_when_blocked: f64,
    displaced: bool,
    pub fastest_tool: f64,
}

impl Checker {
    /// For when goals may have been lost on the way, which is no fault of the sender's.
    pub fn forget_motion(&mut self) {
        self.goals.clear();
    }

    /// Call once a cycle. `sound` is false once a fault has taken a servo or the link from the host.
    pub fn check(&mut self, world: &World, sound: bool) -> Result<(), Broken> {
        let servos = &world.chain.servos;
        let goal = [0, 1, 3, 5, 6, 7]
            .map(|index| f64::from(servos[index].get(GOAL_POSITION) - 2048) * TICK);
        let require = |holds: bool, broken| if holds { Ok(()) } else { Err(broken) };
        require(
            servos[8].get(GOAL_PWM).abs() <= 350 || !servos[8].has_torque(),
            Broken::GripperDrive,
        )?;
        require(goal[5].abs() <= WRIST_ROTATE_RANGE + TICK, Broken::JointRange)?;
        if !sound {
            return Ok(());
        }
        require(servos.iter().all(|servo| servo.has_torque()), Broken::Dropped)?;
        // 3 N·m on the waist is 10 N at a middling reach, and gravity asks nothing of it.
        self.straining_for =
            if f64::from(servos[0].get(PRESENT_EFFORT).abs()) * 0.00269 * 1.78 > 3.0 {
                self.straining_for + 1
            } else {
                0
            };
        require(self.straining_for < 40, Broken::Torque)?;

        let joints = &world.mechanics.joints;
        let (tool, wrist, elbow) =
            (tool_at(joints), locate(&joints[..5], [0.0; 3]), locate(&joints[..3], [0.0; 3]));
        let gap_to = |region| {
            let along = |(from, to): (Point, Point), share: f64| {
                [0, 1, 2].map(|axis| from[axis] + (to[axis] - from[axis]) * share)
            };
            (0..=12)
                .flat_map(|step| {
                    [(tool, wrist), (wrist, elbow)].map(|link| along(link, f64::from(step) / 12.0))
                })
                .map(|point| gap(point, region))
                .fold(f64::MAX, f64::min)
        };
        let (to_keep_out, to_base) = (gap_to(KEEP_OUT), gap_to(BASE));
        let outside = gap(tool, WORKSPACE)
            .max(gap(wrist, ARM_SPACE))
            .max(gap(elbow, ARM_SPACE))
            .max(ARM_RADIUS - to_keep_out.min(to_base));
        let is_forced =
            world.mechanics.blocked.contains(&true) || servos[2].get(HOMING_OFFSET) != 0;
        self.displaced = is_forced || (self.displaced && outside > 0.003);
        let is_stiff = servos[0].stiffness >= 4.0;
        let (slack, farthest) = if self.displaced {
            (SLACK_WHEN_BLOCKED, &mut self.farthest_outside_when_blocked)
        } else if is_stiff {
            (POSITION_SLACK, &mut self.farthest_outside)
        } else {
            (SLACK_WHEN_SOFT, &mut self.farthest_outside_when_soft)
        };
        *farthest = farthest.max(outside);
        if is_stiff {
            let aim = tool_at(&goal);
            require(aim[2] >= WORKSPACE.0[2] - GOAL_SLACK, Broken::Floor)?;
            require(gap(aim, WORKSPACE) <= GOAL_SLACK, Broken::Workspace)?;
        }
        require(tool[2] >= WORKSPACE.0[2] - slack, Broken::Floor)?;
        require(gap(tool, WORKSPACE) <= slack, Broken::Workspace)?;
        require(gap(wrist, ARM_SPACE).max(gap(elbow, ARM_SPACE)) <= slack, Broken::ArmSpace)?;
        // A held joint may use the whole of the arm's radius, and no more.
        let clearance = if self.displaced { 0.0 } else { 0.012 };
        require(to_keep_out > clearance, Broken::KeepOut)?;
        require(to_base > clearance, Broken::Base)?;

        self.goals.push_front(goal);
        self.goals.truncate(3 * STRIDE + 1);
        let Some(oldest) = self.goals.get(3 * STRIDE) else { return Ok(()) };
        let [a, b, c, d] = [&self.goals[0], &self.goals[STRIDE], &self.goals[2 * STRIDE], oldest];
        let (near, far) = (tool_at(a), tool_at(oldest));
        let tool_speed = gap(near, (far, far)) / (3.0 * WINDOW);
        self.fastest_tool = self.fastest_tool.max(tool_speed);
        require(tool_speed <= 0.25, Broken::ToolSpeed)?;
        for joint in 0..6 {
            let [a, b, c, d] = [a[joint], b[joint], c[joint], d[joint]];
            require((a - b).abs() <= 1.5 * WINDOW + TICK, Broken::JointSpeed)?;
            require(
                (a - 2.0 * b + c).abs() <= 15.0 * WINDOW.powi(2) + 2.0 * TICK,
                Broken::Acceleration,
            )?;
            require(
                (a - 3.0 * b + 3.0 * c - d).abs() <= 200.0 * WINDOW.powi(3) + 4.0 * TICK,
                Broken::Jerk,
            )?;
        }
        Ok(())
    }
}
