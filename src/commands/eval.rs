//! `tendon eval`

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tendon_eval::Evaluation;
use tendon_eval::suite::{OWN_TASK, PAPER, Suite, TABLETOP};
use tendon_runtime::camera;
use tendon_sim::Table;
use tracing::info;

use crate::args::{ArmArgs, DetectorArgs, PolicyArgs, USUAL_VIEW, ViewArgs, WristArgs, challenge};
use crate::terminal::{Exit, Output, Terminal};

const USUAL_SEEDS: usize = 50;
/// As in the paper.
const USUAL_TRIALS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file of tasks, or `paper` (the default with --port), or with --sim `tabletop`. With
    /// --sim and no suite, each seed's own task is run
    suite: Option<PathBuf>,
    /// Trials of each task [default: 10, or 50 seeds with no suite]
    #[arg(long, value_name = "N")]
    trials: Option<std::num::NonZeroUsize>,
    /// With --sim, try one task: an instruction, or the name of one in the simulated suite
    #[arg(long, value_name = "TASK", conflicts_with_all = ["suite", "port"])]
    task: Option<String>,
    /// A further model file, a server's URL, or another head of this model. On an arm, they take
    /// turns in a hidden order
    #[arg(long, value_name = "FILE|URL|HEAD")]
    against: Vec<PathBuf>,
    /// Take back the last score in --out, and run that trial again
    #[arg(long, requires = "out")]
    undo: bool,
    /// A shell command that sets the scene before each trial on an arm
    #[arg(long, value_name = "COMMAND", conflicts_with = "sim")]
    reset_command: Option<String>,
    /// One that prints each trial's score. With both, trials follow each other without a key
    #[arg(long, value_name = "COMMAND", conflicts_with = "sim")]
    score_command: Option<String>,
    /// A suite's folder, to begin or resume [default: in ~/.local/share/tendon/evaluations]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Keep a suite's scores, but no recordings
    #[arg(long)]
    no_record: bool,
    /// A V4L2 device, or an MJPEG stream over HTTP
    #[arg(long, value_name = "DEVICE|URL", conflicts_with = "sim")]
    camera: Option<String>,
    /// With --json and no suite, include every answer's token ids
    #[arg(long, conflicts_with_all = ["suite", "port", "out", "against"])]
    answers: bool,
    #[command(flatten)]
    wrist: WristArgs,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    arm: ArmArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    detector: DetectorArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    ensure!(
        !args.arm.sim || args.view.view.is_none(),
        "a simulated evaluation has no live page; watch one task with `tendon run --sim --view`"
    );
    let evaluation = args.evaluation()?;
    let Some(suite) = args.suite()? else {
        let trials = args.trials.map_or(USUAL_SEEDS, Into::into);
        return output.show(&evaluation.run_seeds(trials, args.answers)?);
    };
    ensure!(
        !args.answers,
        "a worded --task is run as a suite, so leave out --answers; its recordings have them"
    );
    let trials = args.trials.map_or(USUAL_TRIALS, Into::into);
    let plan = evaluation.plan(suite, trials)?;
    let report = if args.arm.sim {
        evaluation.run_judged(plan)?
    } else {
        args.policy.require_named_model()?;
        let terminal = Terminal::watch(true)?;
        let source = args.camera.as_deref().context(camera::NEEDED)?;
        let mut hardware = args.arm.open_bare(&evaluation.rig)?;
        hardware.camera = args.wrist.add_to(camera::open(source)?)?;
        let address = args.view.view.unwrap_or(USUAL_VIEW.parse()?);
        evaluation.run_guided(plan, hardware, terminal, address)?
    };
    output.show(&report)?;
    if report.finished {
        let folder = &report.folder;
        info!("The tables are in {folder}. See the trials with `tendon report` on that folder.");
    }
    Ok(Exit::after(report.cause))
}

impl Args {
    fn challenge(&self) -> Option<tendon_tabletop::Challenge> {
        challenge(self.task.as_deref()?).ok()
    }

    fn suite(&self) -> anyhow::Result<Option<Suite>> {
        let named = self.suite.as_deref();
        let is_tabletop = named.is_some_and(|name| name.as_os_str().eq_ignore_ascii_case(TABLETOP));
        let is_plain = self.out.is_none() && self.against.is_empty();
        match (self.arm.sim, named) {
            (true, None) if is_plain && self.task.is_some() == self.challenge().is_some() => {
                Ok(None)
            }
            (true, None) => Ok(Some(Suite::single(self.task.as_deref().unwrap_or(OWN_TASK)))),
            (true, _) if is_tabletop => Ok(Some(Suite::tabletop())),
            (false, _) if is_tabletop => {
                bail!("the suite `{TABLETOP}` needs --sim; on an arm, give `{PAPER}` or a file")
            }
            _ => Suite::load(named.unwrap_or(Path::new(PAPER))).map(Some),
        }
    }

    fn evaluation(&self) -> anyhow::Result<Evaluation> {
        Ok(Evaluation {
            rig: self.arm.rig()?,
            models: self.policy.sources(&self.against, &self.arm)?,
            local: self.policy.local(None, self.arm.sim),
            options: self.policy.episode(),
            detector: self.detector.choice(),
            out: self.out.clone(),
            is_recorded: !self.no_record,
            undoes: self.undo,
            reset_command: self.reset_command.clone(),
            score_command: self.score_command.clone(),
            is_simulated: self.arm.sim,
            scene: self.arm.scene(self.challenge().map_or(Table::Seeded, Table::Staged)),
            thinking: self.policy.thinking(),
        })
    }
}
