//! Arguments that several commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tendon::runner::doctor::stop_button;
use tendon::runner::episode;
use tendon::runner::policy_source::PolicySource;
use tendon::runner::rig::Rig;
use tendon::runner::scene::{Scene, Table};
use tendon::runner::station::Arm;
use tendon_motion::kinematics::RotationRule;
use tendon_motion::realtime::Scheduling;
use tendon_policy::LocalOptions;
use tendon_sim::{Fault, PlannedFault};
use tendon_tabletop::{Challenge, Tabletop};
use tracing::{info, warn};

use super::model::dialect::DialectArgs;
use super::remote::RemoteArgs;
use super::rig_choice;

#[derive(clap::Args)]
#[command(next_help_heading = "Arm", group(clap::ArgGroup::new("arm").required(true).args(["sim", "port"])))]
pub struct ArmArgs {
    /// Use the simulator
    #[arg(long)]
    pub sim: bool,
    /// The simulator's scene and task
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "port")]
    pub seed: u64,
    /// Vary the simulator's light, colours and camera pose with the seed
    #[arg(long, conflicts_with = "port")]
    pub vary: bool,
    /// Inject a fault into the simulator at a step (from 1), or before attaching (0)
    #[arg(long, value_name = "NAME@STEP", conflicts_with = "port")]
    pub fault: Vec<PlannedFault>,
    /// The arm's serial port, such as /dev/ttyUSB0
    #[arg(long, value_name = "DEVICE")]
    pub port: Option<PathBuf>,
    /// Limits and keep-out boxes [default with --port: ~/.config/tendon/rig.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    pub rig: Option<PathBuf>,
    /// Drive a real arm even without real-time scheduling and locked memory
    #[arg(long)]
    allow_no_realtime: bool,
    /// Slow every move to this share of its speed, from 0.1 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = speed_share)]
    pub speed: f64,
}

fn speed_share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.1..=1.0).contains(share))
        .ok_or("expected a number from 0.1 to 1, such as 0.5 for half speed")
}

/// For a command that stores something in the rig file.
#[derive(clap::Args)]
pub struct NewRigArgs {
    /// Start the file that --rig names, if it does not exist
    #[arg(long, requires = "rig", help_heading = "Arm")]
    pub new_rig: bool,
}

impl ArmArgs {
    /// Loads the rig, and says which it is.
    pub fn rig(&self) -> anyhow::Result<Rig> {
        let path = match &self.rig {
            Some(named) => Some(named.clone()),
            None if self.sim => None,
            None => Some(rig_choice::usual_path()?).filter(|path| rig_choice::is_there(path)),
        };
        match &path {
            Some(path) => info!("Rig: {}", path.display()),
            None if self.sim => info!("Rig: none, so only built-in limits apply"),
            None => info!("Rig: {}", rig_choice::describe_none()),
        }
        self.load(path.as_deref())
    }

    /// The file that [`Self::rig`] has loaded.
    pub fn rig_path(&self) -> Option<PathBuf> {
        let usual =
            Some(Rig::default_path()).filter(|path| !self.sim && rig_choice::is_there(path));
        self.rig.clone().or(usual)
    }

    /// The rig for a command that writes to its file, and that file. If one that was named does
    /// not exist, the user is asked, unless the command `may_start` it.
    pub fn rig_to_update(&self, may_start: bool) -> anyhow::Result<(Rig, PathBuf)> {
        anyhow::ensure!(
            !self.sim || self.rig.is_some(),
            "with --sim, name a file with --rig, so that your real arm's rig file is left alone"
        );
        let path = self.rig.clone().map_or_else(rig_choice::usual_path, Ok)?;
        rig_choice::check_updatable(&path)?;
        if rig_choice::is_there(&path) {
            return Ok((self.rig()?, path));
        }
        if self.rig.is_some() && !may_start {
            rig_choice::confirm_new(&path)?;
        }
        info!("Rig: none yet, so only built-in limits apply. Starting {}", path.display());
        Ok((self.load(None)?, path))
    }

    fn load(&self, path: Option<&Path>) -> anyhow::Result<Rig> {
        let rig = path.map_or_else(|| Ok(Rig::default()), Rig::load)?;
        let rig = if self.sim { rig } else { rig.for_port() };
        if !self.sim && rig.stop_button.as_ref().is_some_and(|at| !stop_button::is_tested(at)) {
            warn!(
                "Warning: no press of the stop button has been seen yet, so do not count on it. Test it with `tendon doctor`."
            );
        }
        Ok(Rig { limits: rig.limits.slowed(self.speed), ..rig })
    }

    /// The simulator's starting state.
    pub fn scene(&self, table: Table) -> Scene {
        Scene { seed: self.seed, table, faults: self.fault.clone(), varied: self.vary }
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
    model: Option<PathBuf>,
    #[command(flatten)]
    dialect: DialectArgs,
    /// Threads for inference [default: as many as help]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Decode with verified drafts
    #[arg(long, value_enum, default_value = "on")]
    draft: Switch,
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
    /// How long an answer takes on the simulator's clock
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

    /// The policy that was asked for.
    pub fn source(&self, arm: &ArmArgs) -> anyhow::Result<PolicySource> {
        let Some(remote) = self.remote.options(!arm.sim)? else {
            return Ok(PolicySource::Local(self.local(self.model.clone(), arm.sim)));
        };
        let harms_process = |planned: &PlannedFault| {
            matches!(planned.fault, Fault::PolicyCrashed | Fault::PolicyTimeout)
        };
        anyhow::ensure!(
            !arm.fault.iter().any(harms_process),
            "that fault happens to a local model's process; with --policy, end or pause the server yourself"
        );
        Ok(PolicySource::Remote(Box::new(remote)))
    }

    pub fn local(&self, model: Option<PathBuf>, reproducible: bool) -> LocalOptions {
        LocalOptions {
            model,
            dialect: self.dialect.choice(),
            threads: self.threads.map(NonZeroUsize::get),
            draft: self.draft == Switch::On,
            beside_arm: !reproducible,
            reproducible,
        }
    }

    pub fn episode(&self) -> episode::Options {
        episode::Options {
            max_steps: self.max_steps.unwrap_or(100),
            rotation: self.rotation.into(),
            think_every: self.think_every.get(),
            overlap: self.overlap,
            simulated_thinking: Duration::from_millis(self.think_ms),
            dry_run: false,
        }
    }
}

/// Parses the name of a task of the simulated suite.
pub fn challenge(name: &str) -> Result<Challenge, String> {
    name.to_lowercase().replace('-', "_").parse().map_err(|_| {
        let names: Vec<_> = Challenge::ALL.iter().map(Challenge::to_string).collect();
        format!("choose from {}", names.join(", "))
    })
}

/// Parses a finite number. One pasted from a document may have a true minus sign, or a dash.
pub fn number(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().replace(['−', '–'], "-").parse::<f64>();
    number.ok().filter(|number| number.is_finite()).ok_or("expected a number such as -0.25")
}

/// Parses `N` finite numbers with commas between.
pub fn numbers<const N: usize>(text: &str) -> Result<[f64; N], String> {
    let parsed: Result<Vec<f64>, _> = text.split(',').map(number).collect();
    (parsed.ok().and_then(|numbers| numbers.try_into().ok()))
        .ok_or_else(|| format!("expected {N} numbers with commas between"))
}
