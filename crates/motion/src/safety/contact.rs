//! Tells a touch, which ends a move, from a hit or a jam, which stop the arm.

use nalgebra::Vector3;

use super::stall::Stall;
use super::streak::Streak;
use super::{Gate, Limits, TorqueBand, Zone};
use crate::DT;
use crate::arm::{JOINTS, Joints, Readings};
use crate::kinematics::tool_position;

/// A move ends at this share of the contact force. The rest is for braking, and for the friction
/// that hides some of the force.
const TOUCH_SHARE: f64 = 0.3;
/// Against something rigid the force climbs so fast that this share of a touch must count as one.
const RIGID_SHARE: f64 = 0.4;
/// Where a touch would stop the arm, it takes this share.
const RIGID_HIT_SHARE: f64 = 0.7;
/// That holds for a stalled joint that is asked for more than this at the tool, m/s.
const RIGID_SPEED: f64 = 0.02;
/// No part of the hand is nearer to a joint's axis than its own size, in metres.
const LEAST_LEVER: f64 = 0.12;
/// Contact above this speed is a hit, m/s: the impact alone is then several times the contact force.
const HIT_SPEED: f64 = 0.14;
/// Easing off takes less time than this.
const EASING_TICKS: u32 = 60;
/// This many allowances are a jam at once.
const JAM_ALLOWANCES: f64 = 2.0;
/// At long reach, weight and friction can explain all that a servo has. A joint that gives this share
/// of its stall torque, and still leaves the tool this many metres behind, is jammed after this long.
/// Otherwise its servos would shut down, and drop the arm.
const LABOUR_SHARE: f64 = 0.75;
const LABOUR_LAG: f64 = 0.008;
const LABOUR_TICKS: u32 = 120;
/// Radians between a joint and its set-point. Lag at full speed is 0.15 at most.
const FOLLOWING_ERROR: f64 = 0.25;
/// How far a stalled joint may leave the tool from the line that it was sent along, in metres.
const STRAY: f64 = 0.015;
/// The line is remembered as this many points, this far apart.
const TRAIL: usize = 24;
const TRAIL_SPACING: f64 = 0.003;

#[derive(Clone, Copy, Debug, Default)]
struct JointWatch {
    touching: Streak,
    trailing: Streak,
    pushing: Streak,
    straining: Streak,
    overloaded: Streak,
    labouring: Streak,
    is_struck: bool,
    is_pressing: bool,
    seems_pressing: bool,
    /// Its torque when it collided, and for how many more ticks that bounds it.
    relief: (f64, u32),
}

/// The state of the watch for contact.
#[derive(Clone, Debug, Default)]
pub(super) struct Contact {
    pub band: TorqueBand,
    joints: [JointWatch; 6],
    stall: Stall,
    /// The set-point's last places, newest first.
    trail: Option<[Vector3<f64>; TRAIL]>,
    intended: Option<Joints>,
    /// A touch now would be a hit.
    is_careless: bool,
}

impl Contact {
    pub fn update(&mut self, gate: &Gate, readings: &Readings, pause: bool) {
        let (limits, measured, intended) =
            (gate.limits(), readings.joints(), gate.set_point().joints);
        let before = self.intended.replace(intended).unwrap_or(intended);
        let speeds = std::array::from_fn(|joint| (intended[joint] - before[joint]) / DT);
        self.band.update(limits, &measured, &speeds, pause);
        let is_fresh = !pause && readings.servos.iter().all(|servo| servo.missed == 0);
        self.stall.update(is_fresh.then_some(measured), &speeds);
        let levers: Joints = std::array::from_fn(|joint| self.band.lever(joint).max(LEAST_LEVER));
        let is_fast = (0..6).any(|joint| self.band.recent_speed(joint) * levers[joint] > HIT_SPEED);
        // A route is no part of a task, so nothing on it is meant to be touched.
        self.is_careless = is_fast || gate.zone() == Zone::Transit;
        let rigid_share = if self.is_careless { RIGID_HIT_SHARE } else { RIGID_SHARE };
        // A soft servo presses harder only by falling farther behind.
        let give = limits.force_scale().clamp(1.0, 2.0);
        let (stray, following_error) = (STRAY * give, FOLLOWING_ERROR * give);
        let is_astray =
            self.distance_from_line(&intended, &measured) > stray && gate.zone() == Zone::Task;

        for (joint, watch) in self.joints.iter_mut().enumerate() {
            watch.relief.1 = watch.relief.1.saturating_sub(1);
            let Some(torque) = readings.joint_torque(joint) else {
                // A limp joint has its own cause, and must not stop the rest from being parked.
                if !JOINTS[joint].servos.iter().all(|&servo| readings.servos[servo].is_working()) {
                    *watch = JointWatch::default();
                }
                continue;
            };
            let (speed, goal_speed, lever) = (speeds[joint], gate.speed()[joint], levers[joint]);
            let (push, allowance) = (self.band.unexplained(joint, torque), limits.allowance(joint));
            let lag = (intended[joint] - measured[joint]).abs();
            let is_stalled = self.stall.is_stalled(joint);
            // A joint that lifts may stall by itself, until it breaks loose.
            let is_rigid = is_stalled
                && !self.band.is_lifting(joint, speed)
                && speed * goal_speed > 0.0
                && speed.abs() * lever > RIGID_SPEED;
            let touch = allowance.min(TOUCH_SHARE * limits.contact_force * lever);
            let threshold = if is_rigid { rigid_share * touch } else { touch };
            let is_held = is_stalled && is_astray && lag * lever > stray;
            let likely_push = self.band.likely_push(joint, torque);
            let drives_into = |push: f64, least: f64| push.abs() > least && push * goal_speed > 0.0;
            // Worn gears can hold a joint that bears no weight, so that alone only ends the move.
            let is_dragged_down = is_held && self.band.is_lifting(joint, torque);
            let is_pushing = drives_into(push, if is_dragged_down { 0.0 } else { threshold });
            watch.pushing.note(is_pushing && !self.stall.is_catching_up(joint, speed));
            // At speed a likely push must wait to be a sure one, or a hit would pass for a touch.
            let may_guess = !self.is_careless || is_held;
            let least = if is_held { 0.0 } else { threshold };
            watch.touching.note(may_guess && drives_into(likely_push, least));
            // With no torque to show for it, a joint may only be slow to move a payload that is new.
            watch.trailing.note(is_held && lag * lever > 2.0 * stray);
            watch.straining.note(push.abs() > allowance);
            watch.overloaded.note(push.abs() > JAM_ALLOWANCES * allowance || lag > following_error);
            let stall_torque =
                JOINTS[joint].master().model.stall_torque * JOINTS[joint].servos.len() as f64;
            watch
                .labouring
                .note(torque.abs() > LABOUR_SHARE * stall_torque && lag * lever > LABOUR_LAG);
            // A goal that crosses the friction can run ahead of its set-point, or against it.
            let asked = if goal_speed / speed < 1.0 { goal_speed } else { speed };
            watch.is_struck = self.stall.impact_speed(joint, asked) * lever > HIT_SPEED;
            watch.is_pressing = push.abs() > RIGID_SHARE * touch;
            watch.seems_pressing = likely_push.abs() > RIGID_SHARE * touch / 2.0;
        }
        if self.collision().is_some() && gate.cause().is_none() {
            for (joint, watch) in self.joints.iter_mut().enumerate() {
                if let Some(torque) = readings.joint_torque(joint)
                    && (watch.is_struck || watch.is_pressing)
                {
                    watch.relief = (torque, EASING_TICKS);
                }
            }
        }
    }

    /// The joint that is surely being driven into something.
    pub fn push(&self) -> Option<usize> {
        self.joints.iter().position(|watch| watch.pushing.is_confirmed())
    }

    /// The joint that seems to be. That is enough to end a move, but not to stop the arm.
    pub fn touch(&self) -> Option<usize> {
        self.joints
            .iter()
            .position(|watch| watch.touching.is_confirmed() || watch.trailing.is_confirmed())
    }

    /// The joint that has hit something or is jammed.
    pub fn collision(&self) -> Option<usize> {
        self.joints.iter().position(|watch| {
            watch.is_struck
                || (watch.pushing.is_confirmed() && self.is_careless)
                || watch.overloaded.is_confirmed()
                || watch.straining.0 >= EASING_TICKS
                || watch.labouring.0 >= LABOUR_TICKS
        })
    }

    /// Whether something other than gravity pushes on the arm, or it is still giving way to what did.
    pub fn is_pressing(&self) -> bool {
        self.joints.iter().any(|watch| watch.is_pressing || watch.relief.1 > 0)
    }

    /// Whether something may.
    pub fn seems_pressing(&self) -> bool {
        self.joints.iter().any(|watch| watch.seems_pressing)
    }

    /// The goals need time to brake and ease off, so after a collision the cap gives way first.
    pub fn pwm_cap(&self, limits: &Limits, joint: usize, working: usize) -> i32 {
        match self.joints[joint].relief {
            (_, 0) => self.band.pwm_cap(limits, joint, working),
            (torque, _) => self.band.pwm_to_hold(joint, torque, working),
        }
    }

    /// A joint that is held leaves the others to carry the tool sideways, long before its torque shows.
    fn distance_from_line(&mut self, intended: &Joints, measured: &Joints) -> f64 {
        let (place, tool) = (tool_position(intended), tool_position(measured));
        let trail = self.trail.get_or_insert([place; TRAIL]);
        if (place - trail[0]).norm() >= TRAIL_SPACING {
            trail.rotate_right(1);
            trail[0] = place;
        }
        trail.iter().map(|point| (point - tool).norm()).fold((place - tool).norm(), f64::min)
    }
}
