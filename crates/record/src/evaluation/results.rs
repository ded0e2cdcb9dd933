//! What was planned, and each trial so far.

use serde::{Deserialize, Serialize};

/// Goes up whenever an older Tendon would misread newer results.
pub const VERSION: u32 = 1;
/// In an evaluation's folder.
pub const RESULTS_FILE: &str = "results.json";

/// An evaluation, finished or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    /// [`VERSION`].
    pub version: u32,
    /// It is resumed only with the same plan.
    pub plan: Plan,
    /// Shuffles the models.
    pub shuffle: u32,
    /// In the order in which they ran, voided ones included.
    pub trials: Vec<Trial>,
}

/// Everything that the numbers depend on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Plan {
    pub suite: String,
    pub tasks: Vec<Task>,
    pub trials_per_task: usize,
    pub models: Vec<Contender>,
    /// The first trial's seed in the simulator. `None` for an arm on a port.
    pub first_seed: Option<u64>,
    /// The options that change what the arm does, in words.
    pub settings: String,
}

/// One row of a suite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Task {
    pub instruction: String,
    pub category: String,
    /// What earns 0.5.
    pub half_credit: String,
    /// In place of `--max-steps`.
    pub max_steps: Option<usize>,
}

/// A model under test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Contender {
    pub name: String,
    pub fingerprint: String,
}

/// One model's turn at one task. All count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Slot {
    pub task: usize,
    pub round: usize,
    pub model: usize,
}

/// One attempt at a slot.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Trial {
    #[serde(flatten)]
    pub slot: Slot,
    /// As the model was given it.
    pub instruction: String,
    /// 0, 0.5 or 1. `None` if it is void, and its slot is run again.
    pub score: Option<f64>,
    pub void_reason: Option<String>,
    /// The name of a safety stop.
    pub cause: Option<String>,
    pub steps: usize,
    /// A file in the evaluation's folder.
    pub recording: Option<String>,
}

impl Results {
    /// Reads `results.json`, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let damaged = |cause: &dyn std::fmt::Display| {
            format!("it is not an evaluation's results, or is damaged ({cause})")
        };
        let fields: serde_json::Value = serde_json::from_str(text).map_err(|e| damaged(&e))?;
        if let Some(version) = fields.get("version").filter(|version| **version != VERSION) {
            return Err(format!(
                "it is version {version}, and this Tendon reads {VERSION}; upgrade Tendon"
            ));
        }
        let results = Self::deserialize(fields).map_err(|error| damaged(&error))?;
        let (plan, mut scored) = (&results.plan, std::collections::HashSet::new());
        let mut is_sound = |Trial { slot, score, recording, .. }: &Trial| {
            slot.task < plan.tasks.len()
                && slot.round < plan.trials_per_task
                && slot.model < plan.models.len()
                && score
                    .is_none_or(|score| [0.0, 0.5, 1.0].contains(&score) && scored.insert(*slot))
                && recording.as_ref().is_none_or(|name| !name.contains('/'))
        };
        match results.trials.iter().position(|trial| !is_sound(trial)) {
            Some(index) => Err(damaged(&format_args!("trial {} does not fit the plan", index + 1))),
            None => Ok(results),
        }
    }

    /// How many trials have a score.
    pub fn scored(&self) -> usize {
        self.trials.iter().filter(|trial| trial.score.is_some()).count()
    }

    /// How many should.
    pub fn planned(&self) -> usize {
        let Plan { tasks, trials_per_task, models, .. } = &self.plan;
        trials_per_task.saturating_mul(tasks.len() * models.len())
    }
}
