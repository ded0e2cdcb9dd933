//! What can be played of a recording: its actions on any arm, or its every command in the simulator.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tendon_motion::control::{ACTION_SECONDS, Chunk, Command, Jog, Route};
use tendon_motion::kinematics::RotationRule;
use tendon_motion::realtime::StopHandle;
use tendon_record::recording::{self, Entry, NoteKind, Order, Setup};
use tendon_sim::Fault;

use super::episode_file::EpisodeFile;
use super::events::Observer;
use super::replay::Replay;
use super::rig::Rig;
use super::station::Station;

/// The parts of a recording that move an arm.
#[derive(Default)]
pub struct Playback {
    /// What the recorded run used.
    pub setup: Setup,
    commands: Vec<recording::Command>,
    ticks: u64,
    /// The actions done in the first episode, up to any stop. Later ones began somewhere else.
    first_stretch: Vec<recording::Done>,
    /// How many actions were done in all.
    pub actions_done: usize,
    /// It ends before its run did.
    pub is_cut: bool,
}

impl Playback {
    /// Reads a recording, which must have no gap.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let (mut playback, mut is_first_stretch) = (Self::default(), true);
        let is_closed = recording::read(path, |_, entry| {
            match entry {
                Entry::Setup(setup) => playback.setup = *setup,
                Entry::Tick(_) => playback.ticks += 1,
                Entry::Command(command) => {
                    let goes_elsewhere =
                        matches!(command.order, Order::Travel { .. } | Order::Recover { .. });
                    is_first_stretch &= !goes_elsewhere || playback.actions_done == 0;
                    playback.commands.push(command);
                }
                Entry::Done(done) => {
                    playback.actions_done += 1;
                    playback.first_stretch.extend(is_first_stretch.then_some(done));
                }
                Entry::Note(note) if note.kind == NoteKind::Gap => {
                    return Err(format!("{}, so it cannot be played", note.message).into());
                }
                Entry::Note(note) if note.kind == NoteKind::Stop => {
                    is_first_stretch &= playback.actions_done == 0;
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self { is_cut: !is_closed, ..playback })
    }

    /// The first episode's finished actions, for an arm that is not the recorded one.
    pub fn episode(&self) -> anyhow::Result<(EpisodeFile, RotationRule)> {
        let Some(first) = self.first_stretch.first() else {
            bail!("the recorded arm finished no action, so there is nothing to play")
        };
        let actions = self.first_stretch.iter().map(|done| done.action.into()).collect();
        let composes = |command: &recording::Command| {
            matches!(command.order, Order::Act { compose: true, .. })
        };
        let rule = rule(self.commands.iter().any(composes));
        Ok((EpisodeFile { states: vec![first.origin], actions, ..EpisodeFile::default() }, rule))
    }

    /// The recorded rig. It is for the simulator: a real arm keeps its own limits.
    pub fn rig(&self) -> anyhow::Result<Rig> {
        let (text, pace) = (&self.setup.rig_text, self.setup.limits.pace);
        ensure!((0.1..=1.0).contains(&pace), "the recording's speed is not from 0.1 to 1");
        let rig = match text.is_empty() {
            true => Rig::default(),
            false => Rig::parse(text).context("in the recording's rig file")?,
        };
        Ok(Rig { limits: rig.limits.slowed(pace), ..rig })
    }

    /// Gives a simulated arm each command, stop and fault in the tick that it came in.
    pub fn repeat(&self, station: &mut Station, observer: Observer) -> anyhow::Result<Replay> {
        ensure!(station.simulation().is_some(), "only the simulator repeats commands");
        let (mut replay, mut commands) = (Replay::default(), self.commands.iter().peekable());
        // A recording from another release was made on an arm that took other times. Where a command
        // finds this one still busy, the rest of the recording waits.
        let (mut tick, mut is_on_route) = (1, false);
        while tick <= self.ticks
            || (replay.targets.len() < self.actions_done && !station.is_settled())
        {
            let interruption = station.pilot.stop_handle().pending();
            if let Some(cause) = interruption {
                replay.cause = Some(station.stop(cause));
                break;
            }
            let must_wait = |command: &recording::Command, station: &Station, is_on_route| {
                command.obeyed && needs_rest(&command.order, is_on_route) && !station.is_settled()
            };
            while let Some(command) = commands.next_if(|command| {
                command.tick <= tick && !must_wait(command, station, is_on_route)
            }) {
                is_on_route = matches!(command.order, Order::Travel { .. } | Order::Recover { .. });
                give(station, command).context("the recording holds an unknown command")?;
            }
            tick += u64::from(commands.peek().is_none_or(|command| command.tick > tick));
            replay.cause = station.tick(observer).err();
            let report = station.pilot.latest();
            if report.finished.is_some() {
                replay.reached.resize(replay.targets.len(), report.measured_state());
            }
            replay.note(report);
            if report.settled {
                replay.reached.resize(replay.targets.len(), report.measured_state());
            }
        }
        // A loop that died wrote no last tick, so what killed it comes after them all.
        if commands.filter_map(|command| give(station, command)).count() > 0 {
            replay.cause = station.tick(observer).err();
        }
        replay.reached.resize(replay.targets.len(), station.pilot.latest().measured_state());
        Ok(replay)
    }
}

fn needs_rest(order: &Order, is_on_route: bool) -> bool {
    match order {
        Order::Travel { .. } | Order::Recover { .. } | Order::Release => true,
        Order::Act { .. } => is_on_route,
        _ => false,
    }
}

fn rule(compose: bool) -> RotationRule {
    if compose { RotationRule::Compose } else { RotationRule::Add }
}

fn give(station: &mut Station, recorded: &recording::Command) -> Option<()> {
    let route = |joints: &[f64]| Route::new(joints.as_chunks().0);
    let command = match &recorded.order {
        Order::Act { actions, compose, step_s } => {
            let actions: Vec<[f64; 7]> = actions.iter().map(|&action| action.into()).collect();
            // Seen at time zero, a chunk is stale, and is discarded as it was then.
            let observed_at = if recorded.obeyed { station.pilot.now() } else { Duration::ZERO };
            let chunk = Chunk::new(&actions, rule(*compose), observed_at)?;
            Command::Act(chunk.with_step(step_s.unwrap_or(ACTION_SECONDS))?)
        }
        Order::Travel { joints } => Command::Travel(route(joints)?),
        Order::Recover { joints } => Command::Recover(route(joints)?),
        Order::Jog { velocity, of_joints: true } => Command::Jog(Jog::Joints(*velocity)),
        Order::Jog { velocity, .. } => Command::Jog(Jog::Tool(*velocity)),
        Order::Grip { opening } => Command::Grip(*opening),
        Order::Reset => Command::Reset,
        Order::Release => Command::Release,
        Order::Stop { name } => {
            station.pilot.stop_handle().stop(StopHandle::cause_named(name)?);
            return Some(());
        }
        Order::Fault { name } => {
            station.inject(name.parse::<Fault>().ok()?);
            return Some(());
        }
    };
    if recorded.obeyed {
        station.pilot.acknowledge_stop();
    }
    station.pilot.try_send(command);
    Some(())
}
