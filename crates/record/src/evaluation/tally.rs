//! Counts, rates and their 95% intervals.

use serde::Serialize;

use super::{Results, Task};

pub(super) const Z_95: f64 = 1.959_963_984_540_054;

/// What a row sums over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Level {
    Task,
    Category,
    All,
}

/// A line of the table.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Row {
    pub level: Level,
    pub category: String,
    pub task: String,
    /// One for each model.
    pub tallies: Vec<Tally>,
}

/// One model's trials. Each rate is its value, then its interval, and is `None` with no trials.
#[derive(Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct Tally {
    /// Those with a score.
    pub trials: usize,
    pub successes: usize,
    pub halves: usize,
    /// Scored trials that ended in a safety stop.
    pub stops: usize,
    pub voided: usize,
    pub success_rate: Option<[f64; 3]>,
    /// The paper's "half success rate".
    pub mean_score: Option<[f64; 3]>,
    /// The median of its trials' mean seconds for an answer, on the wall's clock.
    pub seconds_per_answer: Option<f64>,
    /// The size of a local model's file.
    pub model_bytes: Option<u64>,
}

/// Each category followed by its tasks, and then all together.
pub fn rows(results: &Results) -> Vec<Row> {
    let tasks = &results.plan.tasks;
    let row = |level, category: &str, task: &str, includes: &dyn Fn(usize) -> bool| Row {
        level,
        category: category.into(),
        task: task.into(),
        tallies: (0..results.plan.models.len())
            .map(|model| tally(results, model, includes))
            .collect(),
    };
    let mut rows: Vec<Row> = Vec::new();
    for Task { category, .. } in tasks {
        if rows.iter().all(|row| row.category != *category) {
            let is_member = |index: usize| tasks[index].category == *category;
            rows.push(row(Level::Category, category, "", &is_member));
            rows.extend((0..tasks.len()).filter(|&index| is_member(index)).map(|own| {
                row(Level::Task, category, &tasks[own].instruction, &|index| index == own)
            }));
        }
    }
    rows.push(row(Level::All, "", "", &|_| true));
    rows
}

fn tally(results: &Results, model: usize, includes: &dyn Fn(usize) -> bool) -> Tally {
    let (mut tally, mut seconds) = (Tally::default(), Vec::new());
    for trial in &results.trials {
        if trial.slot.model == model && includes(trial.slot.task) {
            seconds.extend(trial.cost.seconds_per_answer);
            tally.model_bytes = tally.model_bytes.or(trial.cost.model_bytes);
            tally.voided += usize::from(trial.score.is_none());
            tally.trials += usize::from(trial.score.is_some());
            tally.successes += usize::from(trial.score == Some(1.0));
            tally.halves += usize::from(trial.score == Some(0.5));
            tally.stops += usize::from(trial.score.is_some() && trial.cause.is_some());
        }
    }
    seconds.sort_by(f64::total_cmp);
    tally.seconds_per_answer = seconds.get(seconds.len() / 2).copied();
    tally.success_rate = wilson(tally.successes as f64, tally.trials);
    // No score in 0..1 varies more than a coin of the same mean, so this errs on the wide side.
    tally.mean_score = wilson(tally.successes as f64 + tally.halves as f64 / 2.0, tally.trials);
    tally
}

/// A rate, then its 95% Wilson interval. `None` with no trials.
pub fn wilson(total: f64, trials: usize) -> Option<[f64; 3]> {
    let (count, z_squared) = (trials as f64, Z_95 * Z_95);
    let centre = (total + z_squared / 2.0) / (count + z_squared);
    let half =
        Z_95 * (total * (count - total) / count + z_squared / 4.0).sqrt() / (count + z_squared);
    (trials > 0).then(|| [total / count, (centre - half).max(0.0), (centre + half).min(1.0)])
}
