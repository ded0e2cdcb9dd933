//! Which models are tried, and under what conditions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use tendon_policy::LocalOptions;
use tendon_record::evaluation::{Contender, Plan, Task};
use tendon_record::text::count;
use tendon_runtime::journal::Recording;
use tendon_runtime::locator::DetectorChoice;
use tendon_runtime::{EpisodeOptions, PolicySource, Rig};
use tendon_sim::Scene;
use tracing::info;

use crate::ledger::Ledger;
use crate::staging::stage;
use crate::suite::Suite;

const MAX_SUITE_TRIALS: usize = 20_000;

/// Everything that all trials share.
#[allow(missing_docs)]
pub struct Evaluation {
    /// At least one.
    pub models: Vec<PolicySource>,
    /// How those that are local are run.
    pub local: LocalOptions,
    pub rig: Rig,
    pub options: EpisodeOptions,
    pub detector: DetectorChoice,
    /// A suite's folder. Without one it is found or made in the user's data folder.
    pub out: Option<PathBuf>,
    pub is_recorded: bool,
    /// Whether to take back the last score before going on.
    pub undoes: bool,
    /// A shell command. It comes from a flag alone, since a suite file may be somebody else's.
    pub reset_command: Option<String>,
    /// Likewise.
    pub score_command: Option<String>,
    pub is_simulated: bool,
    /// The first simulated trial's. Later ones count on from its seed.
    pub scene: Scene,
    /// How long a local model's answer takes in the simulator.
    pub thinking: Duration,
}

impl Evaluation {
    /// Checks every model against every instruction now, and not in the fortieth trial.
    pub fn plan(&self, suite: Suite, trials_per_task: usize) -> anyhow::Result<Plan> {
        if self.is_simulated {
            (0..suite.tasks.len())
                .try_for_each(|task| stage(&suite.tasks, task, &self.scene, 0).map(drop))?;
        }
        let mut models: Vec<Contender> = Vec::new();
        for source in &self.models {
            source.check_tasks(suite.tasks.iter().map(|task| task.instruction.as_str()))?;
            let mut name = source.name();
            if models.iter().any(|other| other.name == name) {
                name += &format!(" ({})", models.len() + 1);
            }
            models.push(Contender { name, fingerprint: source.fingerprint()? });
        }
        ensure!(
            trials_per_task.saturating_mul(suite.tasks.len() * models.len()) <= MAX_SUITE_TRIALS,
            "that makes over {MAX_SUITE_TRIALS} trials; lower --trials"
        );
        Ok(Plan {
            suite: suite.name,
            tasks: suite.tasks,
            trials_per_task,
            models,
            first_seed: self.is_simulated.then_some(self.scene.seed),
            settings: self.settings(),
            conditions: self.conditions()?,
        })
    }

    fn conditions(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let detector = self.detector.name().or(self.is_simulated.then_some("marker"));
        let LocalOptions { draft, dialect, .. } = self.local;
        Ok(BTreeMap::from([
            ("rig".into(), fingerprint_rig(&self.rig)?),
            ("detector".into(), detector.unwrap_or("default").into()),
            ("draft".into(), if draft { "on" } else { "off" }.into()),
            ("answer-layout".into(), name_of(dialect.answer_layout)?),
            ("gripper-point".into(), name_of(dialect.gripper_point)?),
        ]))
    }

    fn settings(&self) -> String {
        let EpisodeOptions { max_steps, rotation, think_every, overlap } = self.options;
        let mut settings = vec![
            format!("at most {}", count(max_steps, "step")),
            format!("tool speed {} m/s", self.rig.limits.tool_speed),
            format!("rotation {rotation:?}").to_lowercase(),
        ];
        settings.extend((think_every > 1).then(|| format!("reasoning every {think_every} steps")));
        settings.extend(overlap.then(|| "overlapped".into()));
        if self.is_simulated {
            let Scene { seed, varied, faults, .. } = &self.scene;
            settings.push(format!("{} ms to think, seeds from {seed}", self.thinking.as_millis()));
            settings.extend(varied.then(|| "varied scenes".into()));
            for planned in faults {
                settings.push(format!("{} at step {}", planned.fault, planned.at));
            }
        }
        settings.join(", ")
    }

    pub(crate) fn options_for(&self, task: &Task) -> EpisodeOptions {
        EpisodeOptions {
            max_steps: task.max_steps.unwrap_or(self.options.max_steps),
            ..self.options
        }
    }

    pub(crate) fn recording(&self, path: &Path) -> Recording {
        if self.is_recorded { Recording::create_or_warn(path) } else { Recording::default() }
    }

    pub(crate) fn open_ledger(&self, plan: Plan) -> anyhow::Result<Ledger> {
        let mut ledger = Ledger::open(self.out.as_deref(), plan)?;
        if self.undoes {
            ledger.undo()?;
        }
        let (scored, planned) = (ledger.results.scored(), ledger.results.planned());
        info!("Results: {} ({scored} of {planned} trials are scored)", ledger.folder.display());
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
