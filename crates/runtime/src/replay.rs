//! Plays recorded actions through the gate.

use std::collections::VecDeque;
use std::fmt;

use serde::Serialize;
use tendon_motion::control::Report;
use tendon_motion::kinematics::{RotationRule, ToolPose};
use tendon_motion::safety::{Cause, Limit};
use tendon_record::text::count;
use tendon_types::{Action, BridgeEpisode, ToolState};

use crate::scheduler::trailing_ticks;
use crate::{Ending, Event, Proposal, Robot, Session, Stop};

/// What came of each action that was played.
#[derive(Debug, Default)]
pub struct Replay {
    /// The state aimed for, after any limit.
    pub targets: Vec<ToolState>,
    /// The one measured: at rest, or in passing if the actions ran as one chunk.
    pub reached: Vec<ToolState>,
    /// The steps, from 1, that a limit held back.
    pub limited: Vec<(usize, Limit)>,
    /// What ended it early.
    pub stop: Option<Stop>,
}

/// A replay, and how it left the arm.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct ReplayReport {
    outcome: &'static str,
    pub cause: Option<Cause>,
    targets: Vec<ToolState>,
    reached: Vec<ToolState>,
    limited: Vec<LimitedStep>,
    torque_on: bool,
    recording: Option<String>,
    /// What was played is a recording that ends before its run did.
    cut: bool,
    #[serde(skip)]
    actions: usize,
}

#[derive(Serialize)]
struct LimitedStep {
    step: usize,
    limit: String,
}

/// Goes to the first state, then plays the actions: resting after each, unless `continuous`.
pub fn replay(
    robot: &mut Robot,
    episode: &BridgeEpisode,
    rule: RotationRule,
    continuous: bool,
) -> anyhow::Result<Replay> {
    let mut replay = Replay::default();
    let mut chunks =
        episode.actions.chunks(if continuous { episode.actions.len().max(1) } else { 1 });
    let played = match robot.go_to(episode.states[0]) {
        Ok(()) => chunks.try_for_each(|actions| replay.play(robot, actions, rule)),
        Err(error) => Err(error.into_stop()?),
    };
    replay.stop = played.err().map(|stop| robot.stop(stop));
    replay.reach(robot.arm.latest());
    Ok(replay)
}

impl Replay {
    /// Adds the action that ended in this tick, and the limit that the last one met.
    pub fn note(&mut self, report: &Report) {
        self.targets.extend(report.finished.map(|finished| finished.state()));
        let Some(limit) = report.limited() else { return };
        if let Some(target) = self.targets.last_mut().filter(|_| report.finished.is_none()) {
            *target = report.measured_pose().state(target.opening());
        }
        let step = self.targets.len();
        self.limited.pop_if(|(last, _)| *last == step);
        self.limited.push((step, limit));
    }

    /// Takes this tick's state as the one reached for every target so far that lacks one.
    pub fn reach(&mut self, report: &Report) {
        self.reached.resize(self.targets.len(), report.measured_state());
    }

    fn play(
        &mut self,
        robot: &mut Robot,
        actions: &[Action],
        rule: RotationRule,
    ) -> Result<(), Stop> {
        let last = self.targets.len() + actions.len();
        robot.begin_step(self.targets.len() + 1);
        let mut proposal = Proposal { actions: actions.to_vec(), observed_at: robot.arm.now() };
        // Nobody is asked about a replay's moves, but a supervisor may change them.
        let _ = robot.supervisors.review(&mut proposal);
        robot.send(&proposal.actions, rule, proposal.observed_at)?;
        let mut passing_at = VecDeque::new();
        for tick in 0.. {
            let report = robot.tick()?;
            self.note(&report);
            if report.finished.is_some() && self.targets.len() < last {
                passing_at.push_back(tick + trailing_ticks(&robot.arm));
                robot.begin_step(self.targets.len() + 1);
            }
            if passing_at.front() == Some(&tick) {
                passing_at.pop_front();
                self.reached.push(report.measured_state());
            }
            if robot.is_settled() {
                break;
            }
        }
        self.reach(robot.arm.latest());
        Ok(())
    }

    /// Reports a stop, offers the operator their choices, and closes the session. There were
    /// `actions` to play.
    pub fn conclude(self, mut session: Session, actions: usize, cut: bool) -> ReplayReport {
        let ending = self.stop.map_or(Ending::Played, Ending::Stopped);
        session.robot.events.emit(Event::Ended { ending: &ending, steps: self.targets.len() });
        if let Ending::Stopped(stop) = &ending {
            session.report_stop(stop);
            session.offer_menu();
        } else {
            session.offer_parking();
        }
        let describe =
            |(step, limit)| LimitedStep { step, limit: session.robot.rig.describe(limit) };
        let limited = self.limited.into_iter().map(describe).collect();
        let closed = session.close();
        ReplayReport {
            outcome: ending.outcome(),
            cause: ending.cause(),
            targets: self.targets,
            reached: self.reached,
            limited,
            torque_on: closed.last.readings.torque_on(),
            recording: closed.recording,
            cut,
            actions,
        }
    }
}

impl fmt::Display for ReplayReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let frame = |state: &ToolState| ToolPose::from(*state).isometry();
        let misses = self
            .targets
            .iter()
            .zip(&self.reached)
            .map(|(target, reached)| frame(target).inv_mul(&frame(reached)));
        write!(
            f,
            "Played {} of {}, with {} held at a boundary or limit. The tool was at most {:.1} mm and {:.1}° from its target.{}",
            self.targets.len(),
            count(self.actions, "action"),
            self.limited.len(),
            misses.clone().map(|miss| miss.translation.vector.norm() * 1e3).fold(0.0, f64::max),
            misses.map(|miss| miss.rotation.angle().to_degrees()).fold(0.0, f64::max),
            if self.cut { " The recording is cut off, so its run may have gone on." } else { "" }
        )
    }
}
