//! `tendon eval`

mod guided;
mod judged;
mod seeds;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use serde_json::json;
use tendon::runner::camera::NoCamera;
use tendon::runner::evaluation::Ledger;
use tendon::runner::evaluation::suite::{PAPER, Suite, TABLETOP};
use tendon::runner::policy_source::PolicySource;
use tendon::runner::rig::Rig;
use tendon::runner::sight::Sight;
use tendon_policy::{LocalOptions, Policy};
use tendon_record::evaluation::{Contender, Level, Plan, markdown_table, rows};
use tendon_record::text::count;
use tracing::info;

use super::detector::DetectorArgs;
use super::keeping::{Recording, ViewArgs};
use super::options::{ArmArgs, PolicyArgs};
use super::{Exit, Output};

const USUAL_SEEDS: usize = 50;
/// As in the paper.
const USUAL_TRIALS: usize = 10;
const MAX_SUITE_TRIALS: usize = 20_000;

#[derive(clap::Args)]
pub struct Args {
    /// With --port: `paper` (the default), or a TOML file of tasks. With --sim: `tabletop`, or
    /// nothing to run each seed's own task
    suite: Option<PathBuf>,
    /// Trials of each task [default: 10, or 50 seeds with no suite]
    #[arg(long, value_name = "N")]
    trials: Option<std::num::NonZeroUsize>,
    /// With --sim and no suite, try this one task of the simulated suite on each seed
    #[arg(long, value_name = "NAME", value_parser = super::options::challenge, conflicts_with_all = ["suite", "port"])]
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
    let rig = args.arm.rig()?;
    let Some(suite) = args.suite()? else { return seeds::run(&args, &rig, output) };
    let plan = args.plan(suite, &rig)?;
    let (ledger, exit) = match args.arm.sim {
        true => (judged::run(&args, &rig, plan)?, Exit::Normal),
        false => guided::run(&args, &rig, plan)?,
    };
    conclude(&ledger, output)?;
    Ok(exit)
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

    fn models(&self) -> anyhow::Result<Vec<PolicySource>> {
        let local = |path: &PathBuf| self.policy.local(Some(path.clone()), self.arm.sim);
        let others = self.against.iter().map(local).map(PolicySource::Local);
        Ok([self.policy.source(&self.arm)?].into_iter().chain(others).collect())
    }

    /// Checks every model against every instruction now, and not in the fortieth trial.
    fn plan(&self, suite: Suite, rig: &Rig) -> anyhow::Result<Plan> {
        let mut models: Vec<Contender> = Vec::new();
        for source in self.models()? {
            source.check_tasks(suite.tasks.iter().map(|task| task.instruction.as_str()))?;
            let mut name = source.name();
            if models.iter().any(|other| other.name == name) {
                name += &format!(" ({})", models.len() + 1);
            }
            models.push(Contender { name, fingerprint: source.fingerprint()? });
        }
        let trials_per_task = self.trials.map_or(USUAL_TRIALS, Into::into);
        ensure!(
            trials_per_task.saturating_mul(suite.tasks.len() * models.len()) <= MAX_SUITE_TRIALS,
            "that makes over {MAX_SUITE_TRIALS} trials; lower --trials"
        );
        let first_seed = self.arm.sim.then_some(self.arm.seed);
        let settings = self.settings(rig);
        Ok(Plan {
            suite: suite.name,
            tasks: suite.tasks,
            trials_per_task,
            models,
            first_seed,
            settings,
            conditions: self.conditions(rig)?,
        })
    }

    fn conditions(&self, rig: &Rig) -> anyhow::Result<BTreeMap<String, String>> {
        let detector = self.detector.chosen().or(self.arm.sim.then_some("marker"));
        let LocalOptions { draft, dialect, .. } = self.policy.local(None, false);
        let draft = if draft { "on" } else { "off" };
        Ok(BTreeMap::from([
            ("rig".into(), fingerprint_rig(rig)?),
            ("detector".into(), detector.unwrap_or("default").into()),
            ("draft".into(), draft.into()),
            ("answer-layout".into(), name_of(dialect.answer_layout)?),
            ("gripper-point".into(), name_of(dialect.gripper_point)?),
        ]))
    }

    fn settings(&self, rig: &Rig) -> String {
        let options = self.policy.episode();
        let mut settings = vec![
            format!("at most {}", count(options.max_steps, "step")),
            format!("tool speed {} m/s", rig.limits.tool_speed),
            format!("rotation {:?}", options.rotation).to_lowercase(),
        ];
        settings.extend(
            (options.think_every > 1)
                .then(|| format!("reasoning every {} steps", options.think_every)),
        );
        settings.extend(options.overlap.then(|| "overlapped".into()));
        if self.arm.sim {
            let thinking = options.simulated_thinking.as_millis();
            settings.push(format!("{thinking} ms to think, seeds from {}", self.arm.seed));
            settings.extend(self.arm.vary.then(|| "varied scenes".into()));
            settings.extend(
                self.arm
                    .fault
                    .iter()
                    .map(|planned| format!("{} at step {}", planned.fault, planned.at)),
            );
        }
        settings.join(", ")
    }

    /// Loads a model and starts its detector, for the simulator.
    fn start_simulated(
        &self,
        source: &PolicySource,
        rig: &Rig,
    ) -> anyhow::Result<(Box<dyn Policy>, Sight)> {
        let policy = source.start()?;
        info!("Model: {}", policy.description());
        let sight = self.detector.sight_for(&self.arm, rig, &mut NoCamera, policy.as_ref())?;
        Ok((policy, sight))
    }

    fn recording(&self, path: &Path) -> Recording {
        if self.no_record { Recording::default() } else { Recording::create_or_warn(path) }
    }

    fn open_ledger(&self, plan: Plan) -> anyhow::Result<Ledger> {
        let ledger = Ledger::open(self.out.as_deref(), plan)?;
        let (scored, planned) = (ledger.results().scored(), ledger.results().planned());
        info!("Results: {} ({scored} of {planned} trials are scored)", ledger.folder().display());
        Ok(ledger)
    }
}

fn name_of(choice: Option<impl serde::Serialize>) -> anyhow::Result<String> {
    Ok(serde_json::to_value(choice)?.as_str().unwrap_or("default").into())
}

/// The same for any two files that differ only in comments, order, or poses that no trial uses.
fn fingerprint_rig(rig: &Rig) -> anyhow::Result<String> {
    if rig.text.is_empty() {
        return Ok("none".into());
    }
    let mut tables: toml::Table = rig.text.parse()?;
    tables.retain(|name, _| !name.eq_ignore_ascii_case("poses"));
    let settings = serde_json::to_vec(&(tables, rig.poses.get("start")))?;
    Ok(format!("{:08x}", crc32fast::hash(&settings)))
}

fn conclude(ledger: &Ledger, output: &Output) -> anyhow::Result<()> {
    let (results, folder) = (ledger.results(), ledger.folder().display().to_string());
    let (scored, planned) = (results.scored(), results.planned());
    let mut fields = json!({ "folder": folder, "trials": scored, "planned": planned, "finished": scored == planned });
    if scored < planned {
        // A table now would tell the operator which model is which.
        let words =
            format!("{scored} of {planned} trials are scored. Run the same command to go on.");
        return output.report(&fields, words);
    }
    ledger.write_tables()?;
    let rows = rows(results);
    let totals = || rows.iter().filter(|row| row.level == Level::All).flat_map(|row| &row.tallies);
    let total_score: f64 = results.trials.iter().filter_map(|trial| trial.score).sum();
    fields["successes"] = totals().map(|tally| tally.successes).sum::<usize>().into();
    fields["mean_score"] = (total_score / scored as f64).into();
    (fields["models"], fields["rows"]) = (json!(results.plan.models), json!(rows));
    output.report(&fields, markdown_table(results))?;
    info!("The tables are in {folder}. See the trials with `tendon report` on that folder.");
    Ok(())
}
