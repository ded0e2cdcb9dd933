//! `tendon eval`

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tendon_eval::suite::{PAPER, Suite, TABLETOP};
use tendon_eval::{Evaluation, Simulated};
use tendon_runtime::{PolicySource, camera};
use tendon_sim::Table;

use crate::args::{ArmArgs, DetectorArgs, PolicyArgs, USUAL_VIEW, ViewArgs, challenge};
use crate::terminal::{Exit, Output, Terminal};

const USUAL_SEEDS: usize = 50;
/// As in the paper.
const USUAL_TRIALS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// With --port: `paper` (the default), or a TOML file of tasks. With --sim: `tabletop`, or
    /// nothing to run each seed's own task
    suite: Option<PathBuf>,
    /// Trials of each task [default: 10, or 50 seeds with no suite]
    #[arg(long, value_name = "N")]
    trials: Option<std::num::NonZeroUsize>,
    /// With --sim and no suite, try this one task of the simulated suite on each seed
    #[arg(long, value_name = "NAME", value_parser = challenge, conflicts_with_all = ["suite", "port"])]
    task: Option<tendon_tabletop::Challenge>,
    /// A further model for a suite. On an arm, the models take turns in a hidden order
    #[arg(long, value_name = "FILE")]
    against: Vec<PathBuf>,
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
    #[arg(long, conflicts_with_all = ["suite", "port"])]
    answers: bool,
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
    let scene = args.arm.scene(args.task.map_or(Table::Seeded, Table::Staged));
    let simulated = Simulated { scene, thinking: args.policy.thinking() };
    let Some(suite) = args.suite()? else {
        let trials = args.trials.map_or(USUAL_SEEDS, Into::into);
        return output.show(&evaluation.run_seeds(&simulated, trials, args.answers)?);
    };
    let trials = args.trials.map_or(USUAL_TRIALS, Into::into);
    let plan = evaluation.plan(suite, trials, args.arm.sim.then_some(&simulated))?;
    let report = if args.arm.sim {
        evaluation.run_judged(&simulated, plan)?
    } else {
        args.policy.require_named_model()?;
        let terminal = Terminal::watch(true)?;
        let source = args.camera.as_deref().context(camera::NEEDED)?;
        let mut hardware = args.arm.open_bare(&evaluation.rig)?;
        hardware.camera = camera::open(source)?;
        evaluation.run_guided(
            plan,
            hardware,
            terminal,
            args.view.view.unwrap_or(USUAL_VIEW.parse()?),
        )?
    };
    output.show(&report)?;
    if report.finished {
        tracing::info!(
            "The tables are in {}. See the trials with `tendon report` on that folder.",
            report.folder
        );
    }
    Ok(Exit::after(report.cause))
}

impl Args {
    fn suite(&self) -> anyhow::Result<Option<Suite>> {
        let named = self.suite.as_deref();
        let is_tabletop = named.is_some_and(|name| name.as_os_str().eq_ignore_ascii_case(TABLETOP));
        match (self.arm.sim, named) {
            (true, None) if self.out.is_some() || !self.against.is_empty() => {
                bail!("--out and --against need a suite; run `tendon eval {TABLETOP} --sim`")
            }
            (true, None) => Ok(None),
            (true, _) if is_tabletop => Ok(Some(Suite::tabletop())),
            (true, _) => bail!(
                "the simulator can score only its own suite; run `tendon eval {TABLETOP} --sim`, or score this one yourself with --port"
            ),
            (false, _) if is_tabletop => {
                bail!("the suite `{TABLETOP}` needs --sim; on an arm, give `{PAPER}` or a file")
            }
            (false, _) => Suite::load(named.unwrap_or(Path::new(PAPER))).map(Some),
        }
    }

    fn evaluation(&self) -> anyhow::Result<Evaluation> {
        let local = |path: &PathBuf| self.policy.local(Some(path.clone()), self.arm.sim);
        let others = self.against.iter().map(local).map(PolicySource::Local);
        Ok(Evaluation {
            rig: self.arm.rig()?,
            models: [self.policy.source(&self.arm)?].into_iter().chain(others).collect(),
            local: self.policy.local(None, self.arm.sim),
            options: self.policy.episode(),
            detector: self.detector.choice(),
            out: self.out.clone(),
            is_recorded: !self.no_record,
        })
    }
}
