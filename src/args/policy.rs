//! The arguments that choose a policy, and how its episodes run.

use std::iter::once;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tendon_motion::kinematics::RotationRule;
use tendon_policy::{Head, LocalOptions};
use tendon_runtime::{EpisodeOptions, PolicySource};
use tendon_sim::{Table, frames_per_plan};

use super::remote::RemoteArgs;
use super::{ArmArgs, RunningArgs, ShapeArgs};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Rotation {
    /// Add an action's angles to the target's, as in Emma-X's training data
    #[default]
    Add,
    /// Clip the action and turn about base axes, as Bridge's controller does
    Compose,
}

impl From<Rotation> for RotationRule {
    fn from(rotation: Rotation) -> Self {
        match rotation {
            Rotation::Add => Self::Add,
            Rotation::Compose => Self::Compose,
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Switch {
    On,
    Off,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// A GGUF made by `model convert` [default with --sim: the built-in demo model]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[command(flatten)]
    running: RunningArgs,
    /// Decode with verified drafts
    #[arg(long, value_enum, default_value = "on")]
    draft: Switch,
    #[command(flatten)]
    shapes: ShapeArgs,
    /// End after this many answers [default: 100; with a plan, --answers-per-step bounds a run]
    #[arg(long, value_name = "N")]
    pub max_steps: Option<usize>,
    /// How an action's angles turn the tool
    #[arg(long, value_enum, default_value_t)]
    rotation: Rotation,
    /// Reason afresh only every N steps. Faster, and may change what the arm does
    #[arg(long, value_name = "N", default_value = "1")]
    think_every: NonZeroUsize,
    /// Think about the next step while moving. Faster, and may change what the arm does
    #[arg(long)]
    overlap: bool,
    /// How long a written answer takes on the simulator's clock. A head takes its share of that
    #[arg(long, value_name = "MS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(..=600_000))]
    think_ms: u64,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl PolicyArgs {
    /// For a real arm.
    pub fn require_named_model(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.model.is_some() || self.remote.url.is_some(),
            "the built-in demo model knows only the simulator; name a model with --model (models/demo.gguf, for `sim serve`), or a server with --policy"
        );
        Ok(())
    }

    /// The policy that was asked for, and then its `rivals`.
    pub fn sources(&self, rivals: &[PathBuf], arm: &ArmArgs) -> anyhow::Result<Vec<PolicySource>> {
        let rivals = rivals.iter().map(|named| self.rival(named, arm));
        let sources: Vec<_> = once(self.first(arm)).chain(rivals).collect::<Result<_, _>>()?;
        let has_server = sources.iter().any(|source| matches!(source, PolicySource::Remote(_)));
        let has_head = sources.iter().any(
            |source| matches!(source, PolicySource::Local(local) if local.head != Head::Tokens),
        );
        anyhow::ensure!(
            !(has_head || has_server) || (!self.overlap && self.think_every.get() == 1),
            "a head or a server already acts while the model works; leave out --overlap and --think-every"
        );
        anyhow::ensure!(
            !has_head || self.rotation == Rotation::Add,
            "a head's angles are always added; leave out --rotation"
        );
        if let Some(flag) = self.remote.setting().filter(|_| !has_server) {
            anyhow::bail!("{flag} is for a policy server; give its URL with --policy");
        }
        Ok(sources)
    }

    fn first(&self, arm: &ArmArgs) -> anyhow::Result<PolicySource> {
        let Some(url) = &self.remote.url else {
            return Ok(PolicySource::Local(self.local(self.model.clone(), arm.sim)));
        };
        let remote = self.remote.options(url, !arm.sim)?;
        anyhow::ensure!(
            !arm.scene(Table::Empty).harms_policy(),
            "that fault happens to a local model's process; with --policy, end or pause the server yourself"
        );
        Ok(PolicySource::Remote(Box::new(remote)))
    }

    /// Another to compare it with: a server's URL, a model's file, or a head of this model.
    fn rival(&self, named: &Path, arm: &ArmArgs) -> anyhow::Result<PolicySource> {
        let text = named.to_string_lossy();
        if text.contains("://") {
            return Ok(PolicySource::Remote(self.remote.options(&text, !arm.sim)?.into()));
        }
        let Some(head) = text.parse().ok().filter(|_| !named.is_file()) else {
            return Ok(PolicySource::Local(self.local(Some(named.into()), arm.sim)));
        };
        anyhow::ensure!(
            self.remote.url.is_none(),
            "a server has no head to choose; give the model with --model, and the URL with --against"
        );
        Ok(PolicySource::Local(LocalOptions { head, ..self.local(self.model.clone(), arm.sim) }))
    }

    pub fn local(&self, model: Option<PathBuf>, reproducible: bool) -> LocalOptions {
        LocalOptions {
            draft: self.draft == Switch::On,
            beside_arm: !reproducible,
            reproducible,
            shapes: self.shapes.shapes(),
            plan_frames: reproducible.then(|| frames_per_plan(self.thinking())),
            ..self.running.options(model)
        }
    }

    pub fn episode(&self) -> EpisodeOptions {
        EpisodeOptions {
            max_steps: self.max_steps.unwrap_or(EpisodeOptions::default().max_steps),
            rotation: self.rotation.into(),
            think_every: self.think_every.get(),
            overlap: self.overlap,
        }
    }

    /// What an answer takes on the simulator's clock.
    pub fn thinking(&self) -> Duration {
        Duration::from_millis(self.think_ms)
    }
}
