//! What was planned, and each trial so far.

use std::collections::BTreeMap;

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
    /// The same for those that are one word each, by the name of the option. Results from before
    /// a condition was kept lack it.
    #[serde(default)]
    pub conditions: BTreeMap<String, String>,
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
    /// Why the simulator's judge gave that score.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The name of a safety stop.
    pub cause: Option<String>,
    pub steps: usize,
    /// A file in the evaluation's folder.
    pub recording: Option<String>,
    #[serde(flatten)]
    pub cost: Cost,
}

/// What a trial's model took.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    /// The mean, on the wall's clock.
    pub seconds_per_answer: Option<f64>,
    /// The size of a local model's file.
    pub model_bytes: Option<u64>,
}

impl Plan {
    /// What keeps `wanted` from going on with this, as the end of "with other …".
    pub fn difference(&self, wanted: &Self) -> Option<String> {
        let mut conditions = self.conditions.iter();
        if self.models != wanted.models {
            Some("models".into())
        } else if (&self.suite, &self.tasks) != (&wanted.suite, &wanted.tasks) {
            Some("tasks".into())
        } else if self.settings != wanted.settings {
            Some(format!("settings ({})", self.settings))
        } else if (self.trials_per_task, self.first_seed)
            != (wanted.trials_per_task, wanted.first_seed)
        {
            Some(format!("trials ({} of each task) or seeds", self.trials_per_task))
        } else {
            let changed =
                conditions.find(|(name, value)| wanted.conditions.get(*name) != Some(value));
            changed.map(|(name, value)| format!("settings ({name} {value})"))
        }
    }

    /// The settings and conditions, in a line.
    pub fn describe_settings(&self) -> String {
        let conditions = self.conditions.iter().map(|(name, value)| format!(", {name} {value}"));
        self.settings.clone() + &conditions.collect::<String>()
    }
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
        let mut results = Self::deserialize(fields).map_err(|error| damaged(&error))?;
        // Some stored results have this plural, and must still be resumed.
        results.plan.settings = results.plan.settings.replace("at most 1 steps", "at most 1 step");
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

    /// Whether an operator is still scoring models without knowing which is which.
    pub fn is_blind(&self) -> bool {
        self.plan.first_seed.is_none()
            && self.plan.models.len() > 1
            && self.scored() < self.planned()
    }

    /// As if one unnamed model had taken every turn, and nothing had been recorded.
    pub fn pooled(&self) -> Self {
        let mut pooled = self.clone();
        let name = format!(
            "{} models together, hidden until the last trial is scored",
            self.plan.models.len()
        );
        pooled.plan.trials_per_task =
            self.plan.trials_per_task.saturating_mul(self.plan.models.len());
        pooled.plan.models = vec![Contender { name, fingerprint: String::new() }];
        for trial in &mut pooled.trials {
            trial.slot.model = 0;
            trial.recording = None;
            trial.cost = Cost::default();
        }
        pooled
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
