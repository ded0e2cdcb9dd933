//! What can be played of a recording.

use std::path::Path;

use anyhow::{Context, ensure};
use tendon_motion::kinematics::RotationRule;
use tendon_record::recording::{self, Entry, NoteKind, Order, Setup};
use tendon_types::BridgeEpisode;

use crate::Rig;

/// The parts of a recording that move an arm.
#[derive(Default)]
pub struct Playback {
    /// What the recorded run used.
    pub setup: Setup,
    /// Every input of the control loop, in order.
    pub commands: Vec<recording::Command>,
    /// How many ticks it ran for.
    pub ticks: u64,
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
        let mut playback = Self::default();
        let mut is_first_stretch = true;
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
    pub fn episode(&self) -> anyhow::Result<(BridgeEpisode, RotationRule)> {
        let first = self.first_stretch.first();
        let first =
            first.context("the recorded arm finished no action, so there is nothing to play")?;
        if self.first_stretch.len() < self.actions_done {
            tracing::info!(
                "Only the actions before the recording's first stop or second instruction are played."
            );
        }
        let actions = self.first_stretch.iter().map(|done| done.action.into()).collect();
        let mut orders = self.commands.iter().map(|command| &command.order);
        let composes = orders.any(|order| matches!(order, Order::Act { compose: true, .. }));
        let states = vec![first.origin];
        Ok((BridgeEpisode { states, actions, ..BridgeEpisode::default() }, rule(composes)))
    }

    /// The recorded rig. A real arm must keep its own limits instead.
    pub fn rig(&self) -> anyhow::Result<Rig> {
        let text = &self.setup.rig_text;
        let pace = self.setup.limits.pace;
        ensure!((0.1..=1.0).contains(&pace), "the recording's speed is not from 0.1 to 1");
        let rig = match text.is_empty() {
            true => Rig::default(),
            false => Rig::parse(text).context("in the recording's rig file")?,
        };
        Ok(Rig { limits: rig.limits.slowed(pace), ..rig })
    }
}

/// The rule that a recorded chunk names.
pub fn rule(compose: bool) -> RotationRule {
    if compose { RotationRule::Compose } else { RotationRule::Add }
}
