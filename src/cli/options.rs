//! Arguments that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use tendon::runner::episode;
use tendon::runner::rig::Rig;
use tendon::runner::station::Arm;
use tendon_motion::kinematics::RotationRule;
use tendon_motion::realtime::Scheduling;
use tendon_policy::LocalOptions;
use tendon_sim::PlannedFault;
use tendon_tabletop::Tabletop;

#[derive(clap::Args)]
#[command(next_help_heading = "Arm", group(clap::ArgGroup::new("arm").required(true).args(["sim", "port"])))]
pub struct ArmArgs {
    /// Use the simulator
    #[arg(long)]
    pub sim: bool,
    /// The simulator's scene and task
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "port")]
    pub seed: u64,
    /// Inject a fault into the simulator at a step (from 1), or before attaching (0)
    #[arg(long, value_name = "NAME@STEP", conflicts_with = "port")]
    fault: Vec<PlannedFault>,
    /// The arm's serial port, such as /dev/ttyUSB0
    #[arg(long, value_name = "DEVICE")]
    pub port: Option<PathBuf>,
    /// Limits and keep-out boxes [default with --port: ~/.config/tendon/rig.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    /// Drive a real arm even without real-time scheduling and locked memory
    #[arg(long)]
    allow_no_realtime: bool,
}

impl ArmArgs {
    pub fn rig(&self) -> anyhow::Result<Rig> {
        // A link that leads nowhere is an error, and not a reason to go without the user's limits.
        let usual =
            Some(Rig::default_path()).filter(|path| !self.sim && path.symlink_metadata().is_ok());
        let Some(path) = self.rig.clone().or(usual) else { return Ok(Rig::default()) };
        tracing::info!("Rig: {}", path.display());
        Rig::load(&path)
    }

    /// `table` is used only by the simulator.
    pub fn open(&self, table: Tabletop) -> anyhow::Result<Arm> {
        match &self.port {
            Some(port) => Arm::on_port(
                port,
                if self.allow_no_realtime { Scheduling::BestEffort } else { Scheduling::Required },
            ),
            None => Ok(Arm::simulated(table, self.seed, &self.fault)),
        }
    }
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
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
enum Switch {
    On,
    Off,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// A GGUF made by `model convert` [default with --sim: the built-in demo model]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// Threads for inference [default: as many as help]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Decode with verified drafts
    #[arg(long, value_enum, default_value = "on")]
    draft: Switch,
    /// End after this many answers
    #[arg(long, value_name = "N", default_value_t = 100)]
    max_steps: usize,
    /// How an action's angles turn the tool
    #[arg(long, value_enum, default_value_t)]
    rotation: Rotation,
    /// Reason afresh only every N steps. Faster, and may change what the arm does
    #[arg(long, value_name = "N", default_value = "1")]
    think_every: NonZeroUsize,
    /// Think about the next step while moving. Faster, and may change what the arm does
    #[arg(long)]
    overlap: bool,
    /// How long an answer takes on the simulator's clock
    #[arg(long, value_name = "MS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(..=600_000))]
    think_ms: u64,
}

impl PolicyArgs {
    pub fn local(&self, reproducible: bool) -> LocalOptions {
        LocalOptions {
            model: self.model.clone(),
            threads: self.threads.map(NonZeroUsize::get),
            draft: self.draft == Switch::On,
            reproducible,
        }
    }

    pub fn episode(&self) -> episode::Options {
        episode::Options {
            max_steps: self.max_steps,
            rotation: self.rotation.into(),
            think_every: self.think_every.get(),
            overlap: self.overlap,
            simulated_thinking: Duration::from_millis(self.think_ms),
        }
    }
}
