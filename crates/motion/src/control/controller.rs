//! One tick: monitors, then the command, then the planner, then the gate.

use std::time::Duration;

use super::grip::Grip;
use super::messages::{Chunk, Command, CommandId, Finished, Jog, Report, Route};
use super::obstacle::Obstacle;
use super::path::Move;
use super::planner::Planner;
use super::stillness::Stillness;
use crate::arm::{Attached, Joints, MAX_SAG, Purpose, Readings, largest_difference, poses};
use crate::kinematics::forward;
use crate::safety::{
    Approved, Cause, Gate, Limit, Limits, Monitors, SetPoint, Zone, check_actions,
};

/// A policy that asks this many times in a row to go where something is in the way is stuck.
const BLOCKED_MOVES: u32 = 10;
/// Hold-to-run: long enough to bridge a keyboard's repeats, and under the 0.2 s allowed for lost input.
const JOG_LEASE: Duration = Duration::from_millis(150);

/// What a tick is told.
pub struct Inputs<'a> {
    /// When the tick began.
    pub now: Duration,
    /// Cycles that went by without a tick since the last one.
    pub missed_cycles: u32,
    /// What the servos say.
    pub readings: &'a Readings,
    /// A stop called from outside the loop since the last tick.
    pub stop: Option<Cause>,
    /// The stop button's circuit is open.
    pub button_down: bool,
    /// At most one command, and only when [`Controller::has_room`].
    pub command: Option<&'a Command>,
    /// A stop has come since the command was decided on.
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    /// The planner drives.
    Following,
    /// The gate brakes for a limit, or at the end of a jog. The queue goes on afterwards.
    Braking(Option<Limit>),
    /// The gate brakes for a stop. After a collision, the arm then eases off.
    Stopping {
        then_ease: bool,
    },
    Easing,
    Recovering,
    Holding,
    Released,
}

/// The control loop's state. It allocates only when made.
pub struct Controller {
    gate: Gate,
    monitors: Monitors,
    planner: Planner,
    grip: Grip,
    activity: Activity,
    /// Nothing is sent to the arm, so nothing about it is a reason to stop.
    only_watching: bool,
    /// The jog in force, and when it lapses.
    jog: Option<(Jog, Duration)>,
    /// Chunks whose [`Chunk::place`] is at or before this are stale.
    newest_chunk: Option<(Duration, u32)>,
    /// The ends of the set-point's last step, and the joint that last touched something.
    last_step: [Joints; 2],
    touched_with: usize,
    stillness: Stillness,
    settled: bool,
    last_taken: CommandId,
    commands_discarded: u64,
}

impl Controller {
    /// Takes over from `attached`, without moving it.
    pub fn new(limits: Limits, attached: &Attached) -> Self {
        let measured = attached.readings.joints();
        let correction: Joints = std::array::from_fn(|joint| {
            (attached.goals[joint] - measured[joint]).clamp(-MAX_SAG, MAX_SAG)
        });
        let held = SetPoint {
            joints: std::array::from_fn(|joint| attached.goals[joint] - correction[joint]),
            correction,
        };
        Self {
            planner: Planner::new(&limits, &held, &attached.readings),
            gate: Gate::new(limits, &held),
            monitors: Monitors::new(attached.temperature_limits),
            grip: Grip::new(attached.gripper_pwm),
            activity: Activity::Following,
            only_watching: attached.purpose == Purpose::Watch,
            jog: None,
            newest_chunk: None,
            last_step: [held.joints; 2],
            touched_with: 0,
            stillness: Stillness::default(),
            settled: false,
            last_taken: CommandId::default(),
            commands_discarded: 0,
        }
    }

    /// Whether the next tick can take a command.
    pub fn has_room(&self) -> bool {
        self.planner.path.has_room_for_a_chunk() && !self.monitors.is_waiting()
    }

    /// How many ticks after an action is reported finished the goals pass its target.
    pub fn blend_delay_ticks(&self) -> usize {
        self.planner.delay_ticks()
    }

    /// The goals to send, or `None` once torque is to be off, and the state for the outside.
    pub fn tick(&mut self, inputs: &Inputs) -> (Option<Approved>, Report) {
        let readings = inputs.readings;
        self.newest_chunk.get_or_insert((inputs.now, u32::MAX));
        self.monitors.update(&self.gate, readings, inputs.missed_cycles);
        let is_free = !self.monitors.in_contact()
            && matches!(self.activity, Activity::Following | Activity::Recovering);
        let estimator = &mut self.planner.path.sag.estimator;
        estimator.observe(readings, &self.gate.set_point().goal(), &self.gate.speed(), is_free);
        self.monitors.narrow_band(estimator.lowering(&readings.joints()));
        let called = inputs.stop.or(inputs.button_down.then_some(Cause::StopButton));
        let fault = called.or(self.monitors.fault().filter(|_| !self.only_watching));
        let reason_to_stop = match self.activity {
            Activity::Following | Activity::Braking(_) => fault.or(self.stuck()),
            Activity::Recovering => called.or(self.monitors.bar_to_parking()),
            Activity::Easing | Activity::Stopping { .. } | Activity::Holding => inputs.stop,
            Activity::Released => None,
        };
        if let Some(cause) = reason_to_stop {
            self.stop(cause, readings);
            if called.is_some() {
                self.activity = Activity::Stopping { then_ease: false };
            }
        }
        if let Some(command) = inputs.command {
            self.last_taken.0 += 1;
            self.commands_discarded +=
                u64::from(inputs.is_cancelled || !self.obey(command, inputs, fault));
            self.unsettle();
        }

        let mut report =
            Report { time: inputs.now, readings: *readings, fault, ..Report::default() };
        if let Some(joint) = self.monitors.touch().filter(|_| self.activity == Activity::Following)
        {
            self.touched_with = joint;
            self.brake(Some(Limit::Contact));
        }
        self.follow_jog(inputs.now);
        self.drive(readings, &mut report);
        self.settle(readings);

        let approved = self.gate.approve(
            self.monitors.pwm_caps(&self.gate),
            self.grip.pwm(readings),
            readings.twin_gaps(),
        );
        let released = self.activity == Activity::Released;
        let report = Report {
            intended: self.gate.set_point().joints,
            goals: approved.goals(),
            gripper_pwm: approved.gripper_pwm(),
            cause: self.gate.cause(),
            queued: self.planner.path.queued(),
            settled: self.settled,
            released,
            last_taken: self.last_taken,
            commands_discarded: self.commands_discarded,
            ..report
        };
        ((!released).then_some(approved), report)
    }

    fn stuck(&self) -> Option<Cause> {
        (self.planner.path.blocked_moves() >= BLOCKED_MOVES)
            .then_some(Cause::Collision { joint: self.touched_with })
    }

    fn unsettle(&mut self) {
        self.settled = false;
        self.stillness.begin_again();
    }

    fn stop(&mut self, cause: Cause, readings: &Readings) {
        self.gate.stop(cause);
        self.planner.path.abandon();
        self.jog = None;
        self.grip.keep(readings);
        self.activity = Activity::Stopping { then_ease: matches!(cause, Cause::Collision { .. }) };
        self.unsettle();
    }

    /// Returns whether the command was obeyed.
    fn obey(&mut self, command: &Command, inputs: &Inputs, fault: Option<Cause>) -> bool {
        let resting = self.gate.is_at_rest() && self.planner.path.is_idle();
        let (working, holding) =
            (self.activity == Activity::Following, self.activity == Activity::Holding);
        match command {
            Command::Act(_)
            | Command::Travel(_)
            | Command::Recover(_)
            | Command::Jog(_)
            | Command::Release
                if self.only_watching =>
            {
                return false;
            }
            Command::Act(chunk)
                if self.gate.cause().is_none()
                    && self.activity != Activity::Released
                    && (resting || self.gate.zone() == Zone::Task) =>
            {
                return self.queue_chunk(chunk, inputs.readings);
            }
            Command::Travel(route) | Command::Recover(route) if working && resting => {
                self.follow(route)
            }
            Command::Recover(route) if holding && !inputs.button_down => {
                self.gate.allow_recovery();
                self.activity = Activity::Recovering;
                self.follow(route);
            }
            Command::Jog(jog @ (Jog::Tool(speeds) | Jog::Joints(speeds)))
                if speeds.iter().all(|speed| {
                    speed.abs() <= self.gate.limits().joint_speed / self.gate.limits().pace
                }) =>
            {
                if self.jog.is_none() {
                    if !resting || !(working || (holding && !inputs.button_down)) {
                        return false;
                    }
                    self.gate.enter(Zone::Task);
                    self.gate.allow_recovery();
                    self.activity =
                        if holding { Activity::Recovering } else { Activity::Following };
                }
                self.jog = Some((*jog, inputs.now + JOG_LEASE));
            }
            Command::Grip(opening) if opening.is_finite() => self.grip.aim_for(*opening),
            Command::Reset if holding && fault.is_none() => {
                self.gate.reset();
                self.planner.path.abandon();
                self.activity = Activity::Following;
                self.newest_chunk = Some((inputs.now, u32::MAX));
            }
            Command::Release
                if (working || holding)
                    && resting
                    && poses::is_on_cradle(&inputs.readings.joints()) =>
            {
                self.activity = Activity::Released
            }
            _ => return false,
        }
        true
    }

    fn queue_chunk(&mut self, chunk: &Chunk, readings: &Readings) -> bool {
        if self.newest_chunk.is_some_and(|newest| chunk.place() <= newest) {
            return false;
        }
        if let Err(cause) = check_actions(chunk.actions()) {
            self.stop(cause, readings);
            return false;
        }
        self.newest_chunk = Some(chunk.place());
        if self.gate.is_at_rest() {
            self.gate.enter(Zone::Task);
        }
        let (command, seconds) = (self.last_taken, chunk.step_seconds());
        let step = |&action| Move::Action { command, action, rule: chunk.rule, seconds };
        self.planner.path.extend(chunk.actions().iter().map(step));
        true
    }

    fn follow(&mut self, route: &Route) {
        self.gate.enter(Zone::Transit);
        self.planner.path.extend(route.points().iter().copied().map(Move::Joints));
    }

    fn follow_jog(&mut self, now: Duration) {
        match self.jog {
            Some((_, lapses_at)) if now >= lapses_at => self.brake(None),
            Some((jog, _)) if self.planner.path.queued() == 0 => {
                self.planner.path.extend(std::iter::once(Move::Jog(jog)))
            }
            _ => {}
        }
    }

    /// Comes to rest with no new stop. A latched arm goes back to holding.
    fn brake(&mut self, limit: Option<Limit>) {
        // The rest of a route was checked from points that the arm has not reached.
        if self.jog.take().is_some()
            || self.gate.zone() == Zone::Transit
            || self.gate.cause().is_some()
        {
            self.planner.path.clear_queue();
        }
        self.gate.brake();
        self.activity = match self.gate.cause() {
            Some(cause) => {
                self.gate.stop(cause);
                Activity::Stopping { then_ease: false }
            }
            None => Activity::Braking(limit),
        };
    }

    fn drive(&mut self, readings: &Readings, report: &mut Report) {
        let mut set_point = self.gate.set_point();
        let planning =
            matches!(self.activity, Activity::Following | Activity::Easing | Activity::Recovering);
        if planning {
            let milestones;
            (set_point, milestones) = self.planner.advance(self.gate.limits(), &readings.joints());
            (report.finished, report.refused) = (milestones.finished, milestones.refused);
            if let Some(opening) = milestones.opening {
                self.grip.aim_for(opening);
            }
        }
        if self.activity == Activity::Released || (!planning && self.gate.is_at_rest()) {
            return self.after_braking(readings, report);
        }
        if planning && largest_difference(&self.last_step[1], &set_point.joints) > 1e-5 {
            self.last_step = [self.last_step[1], set_point.joints];
        }
        if let Err(limit) = self.gate.advance(&set_point) {
            report.refused = Some(limit);
            self.brake(Some(limit));
        }
    }

    fn after_braking(&mut self, readings: &Readings, report: &mut Report) {
        match self.activity {
            Activity::Braking(Some(Limit::Contact)) => {
                let measured = readings.joints();
                let [from, to] = self.last_step.each_ref().map(forward);
                let obstacle = Obstacle::new(forward(&measured), &from, &to);
                obstacle.inspect(|obstacle| self.planner.path.put_aside(obstacle));
                let cut = self.planner.restart_at(&self.gate.set_point());
                let target = self.planner.path.back_off(measured, obstacle);
                report.refused = Some(Limit::Contact);
                report.finished = cut.map(|cut| Finished { target, limit: report.refused, ..cut });
                self.activity = Activity::Following;
            }
            Activity::Braking(limit) => {
                let cut = self.planner.restart_at(&self.gate.set_point());
                report.finished = cut.map(|cut| Finished { limit, ..cut });
                self.activity = Activity::Following;
            }
            Activity::Stopping { then_ease } => {
                self.planner.restart_at(&self.gate.set_point());
                self.activity = if then_ease { Activity::Easing } else { Activity::Holding };
                if then_ease {
                    self.gate.allow_recovery();
                    self.planner.path.extend(std::iter::once(Move::Joints(readings.joints())));
                }
            }
            _ => {}
        }
    }

    fn settle(&mut self, readings: &Readings) {
        let braking = matches!(self.activity, Activity::Braking(_) | Activity::Stopping { .. });
        if braking || self.jog.is_some() || !self.gate.is_at_rest() || !self.planner.path.is_idle()
        {
            self.unsettle();
            return;
        }
        if self.settled || self.monitors.is_waiting() || !self.stillness.is_still(readings) {
            return;
        }
        let may_correct = self.activity == Activity::Following
            && !self.only_watching
            && !self.monitors.may_be_in_contact();
        if matches!(self.activity, Activity::Easing | Activity::Recovering) {
            self.brake(None);
        } else if may_correct && self.planner.path.trim(readings, self.gate.limits()) {
            self.unsettle();
        } else {
            self.settled = true;
        }
    }
}
