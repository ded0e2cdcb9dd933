//! Plays recorded actions through the gate.

use std::collections::VecDeque;

use tendon_motion::arm::poses;
use tendon_motion::control::Report;
use tendon_motion::kinematics::{Action, RotationRule, ToolPose};
use tendon_motion::safety::{Cause, Limit};

use super::episode::damage_actions;
use super::episode_file::EpisodeFile;
use super::events::Observer;
use super::station::Station;

/// The servos trail their goals by about this many ticks.
pub(super) const SERVO_LAG_TICKS: usize = 4;

/// What came of each action that was played.
#[derive(Debug, Default)]
pub struct Replay {
    /// The Bridge state aimed for, after any limit.
    pub targets: Vec<[f64; 7]>,
    /// The one measured: at rest, or in passing if the actions ran as one chunk.
    pub reached: Vec<[f64; 7]>,
    /// The steps, from 1, that a limit held back.
    pub limited: Vec<(usize, Limit)>,
    /// The cause of a safety stop.
    pub cause: Option<Cause>,
}

/// The pose in a Bridge state.
pub fn pose_of([x, y, z, roll, pitch, yaw, _]: [f64; 7]) -> ToolPose {
    ToolPose::from_array([x, y, z, roll, pitch, yaw])
}

/// Goes to the first state, then plays the actions: resting after each, unless `continuous`.
pub fn replay(
    station: &mut Station,
    episode: &EpisodeFile,
    rule: RotationRule,
    continuous: bool,
    observer: Observer,
) -> anyhow::Result<Replay> {
    let mut replay = Replay::default();
    let arrived = station.go_to(
        &pose_of(episode.states[0]),
        &poses::START,
        episode.states[0][6],
        observer,
    )?;
    let chunk_length = if continuous { episode.actions.len().max(1) } else { 1 };
    let played = arrived.and_then(|()| {
        episode
            .actions
            .chunks(chunk_length)
            .try_for_each(|actions| replay.play(station, actions, rule, observer))
    });
    replay.cause = played.err().map(|cause| station.stop(cause));
    replay.reached.resize(replay.targets.len(), station.pilot.latest().measured_state());
    Ok(replay)
}

impl Replay {
    /// Adds the action that ended in this tick, and the limit that the last one met.
    pub(super) fn note(&mut self, report: &Report) {
        self.targets
            .extend(report.finished.map(|finished| finished.target.state(finished.opening)));
        let (Some(limit), step) = (report.limited(), self.targets.len()) else { return };
        if let Some(target) = self.targets.last_mut().filter(|_| report.finished.is_none()) {
            *target = report.measured_pose().state(target[6]);
        }
        self.limited.pop_if(|(last, _)| *last == step);
        self.limited.push((step, limit));
    }

    fn play(
        &mut self,
        station: &mut Station,
        actions: &[Action],
        rule: RotationRule,
        observer: Observer,
    ) -> Result<(), Cause> {
        let (mut actions, last) = (actions.to_vec(), self.targets.len() + actions.len());
        damage_actions(&station.inject_faults(self.targets.len() + 1), &mut actions);
        station.send(&actions, rule, station.pilot.now())?;
        let delay = station.pilot.blend_delay_ticks() + SERVO_LAG_TICKS;
        let mut passing_at = VecDeque::new();
        for tick in 0.. {
            let report = station.tick(observer)?;
            self.note(&report);
            if report.finished.is_some() && self.targets.len() < last {
                passing_at.push_back(tick + delay);
                station.inject_faults(self.targets.len() + 1);
            }
            if passing_at.front() == Some(&tick) {
                passing_at.pop_front();
                self.reached.push(report.measured_state());
            }
            if station.is_settled() {
                break;
            }
        }
        self.reached.resize(self.targets.len(), station.pilot.latest().measured_state());
        Ok(())
    }
}
