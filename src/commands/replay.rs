//! `tendon replay`

use std::path::PathBuf;

use anyhow::Context;
use tendon_motion::arm::{Purpose, poses};
use tendon_motion::kinematics::RotationRule;
use tendon_record::recording::is_recording;
use tendon_runtime::playback::Playback;
use tendon_runtime::replay::{ReplayReport, replay};
use tendon_runtime::{Hardware, Rig, Session, episode_file};
use tendon_sim::{Scene, Simulator, Table};

use crate::args::{ArmArgs, RecordArgs, Rotation};
use crate::terminal::{Exit, Output, Terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A recording, or a Bridge episode: JSON with `states` and `actions`
    file: PathBuf,
    /// Play the actions as one chunk, without resting after each
    #[arg(long)]
    continuous: bool,
    /// How an action's angles turn the tool [default: as recorded, or add]
    #[arg(long, value_enum)]
    rotation: Option<Rotation>,
    #[command(flatten)]
    record: RecordArgs,
    #[command(flatten)]
    arm: ArmArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let playback = is_recording(&args.file).then(|| Playback::load(&args.file)).transpose()?;
    let recorded = playback.as_ref().and_then(|playback| playback.setup.scene.as_ref());
    let recorded = recorded.filter(|_| args.arm.sim).map(Scene::recall).transpose()?;
    let report = match (&playback, recorded) {
        (Some(playback), Some(scene)) if args.changes_nothing() => args.repeat(playback, scene)?,
        (playback, recorded) => args.play_actions(playback.as_ref(), recorded)?,
    };
    output.show(&report)?;
    Ok(Exit::after(report.cause))
}

impl Args {
    fn changes_nothing(&self) -> bool {
        let ArmArgs { rig, speed, fault, .. } = &self.arm;
        !self.continuous
            && self.rotation.is_none()
            && rig.is_none()
            && *speed == 1.0
            && fault.is_empty()
    }

    /// A simulated run again, tick for tick.
    fn repeat(&self, playback: &Playback, scene: Scene) -> anyhow::Result<ReplayReport> {
        let simulator = Simulator::new(scene);
        // A dry run's arm was only watched.
        let purpose = if playback.setup.dry_run { Purpose::Watch } else { Purpose::Work };
        let mut session = self.open(simulator.hardware(), playback.rig()?, purpose)?;
        let _log = session.robot.log_progress();
        let played = simulator.repeat(playback, &mut session.robot)?;
        Ok(played.conclude(session, playback.actions_done, playback.is_cut))
    }

    fn play_actions(
        &self,
        playback: Option<&Playback>,
        recorded: Option<Scene>,
    ) -> anyhow::Result<ReplayReport> {
        let (episode, usual_rule) = match playback {
            Some(playback) => playback.episode()?,
            None => (episode_file::load(&self.file)?, RotationRule::default()),
        };
        let rig = self.arm.rig()?;
        rig.joints_for(&episode.states[0].into(), &poses::START)
            .context("the episode's first state cannot be reached")?;
        let asked = self.arm.scene(Table::Empty);
        let scene = Scene { faults: asked.faults.clone(), ..recorded.unwrap_or(asked) };
        let mut session = self.open(self.arm.open(scene, &rig)?.0, rig, Purpose::Work)?;
        let _log = session.robot.log_progress();
        let rule = self.rotation.map_or(usual_rule, Into::into);
        let played = replay(&mut session.robot, &episode, rule, self.continuous)?;
        let is_cut = playback.is_some_and(|playback| playback.is_cut);
        Ok(played.conclude(session, episode.actions.len(), is_cut))
    }

    fn open(&self, hardware: Hardware, rig: Rig, purpose: Purpose) -> anyhow::Result<Session> {
        let recording = self.record.create()?;
        let terminal = Terminal::watch(!self.arm.sim)?;
        let mut session = Session::open(hardware, rig, purpose, terminal)?;
        session.record(recording, None, None);
        Ok(session)
    }
}
