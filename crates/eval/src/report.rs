//! What an evaluation says at its end.

use serde::Serialize;
use tendon_motion::safety::Cause;
use tendon_policy::Token;
use tendon_record::evaluation::{
    Contender, Cost, Level, Paired, markdown_table, paired, rows, summary_csv, trials_csv,
};
use tendon_record::text::count;

use crate::ledger::Ledger;

/// How one seed went.
#[derive(Serialize, derive_more::Display)]
#[display(
    "seed {seed}: {score:.1} in {}{}: {instruction}",
    count(*steps, "step"),
    cause.map(|cause| format!(", stopped by {cause}")).unwrap_or_default()
)]
pub struct Trial {
    /// It fixes the scene and the task.
    pub seed: u64,
    /// The task.
    pub instruction: String,
    /// 1 for success, 0.5 if the right block was grasped, else 0.
    pub score: f64,
    /// The judge called it done.
    pub success: bool,
    /// Why it gave that score.
    pub reason: &'static str,
    /// The cause of a safety stop.
    pub cause: Option<Cause>,
    /// Answers acted on.
    pub steps: usize,
    /// The language model's passes over all answers.
    pub forward_passes: usize,
    /// On the simulated clock, from the cradle to the end.
    pub seconds: f64,
    #[serde(skip)]
    pub cost: Cost,
    /// Each answer's tokens.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Vec<Token>>,
}

/// How a run of seeds went.
#[derive(Serialize, derive_more::Display)]
#[display("{successes} of {trials} simulated trials succeeded; mean score {mean_score:.2}.")]
pub struct SeedsReport {
    trials: usize,
    successes: usize,
    mean_score: f64,
    forward_passes: usize,
    results: Vec<Trial>,
}

impl From<Vec<Trial>> for SeedsReport {
    fn from(results: Vec<Trial>) -> Self {
        Self {
            trials: results.len(),
            successes: results.iter().filter(|trial| trial.success).count(),
            mean_score: results.iter().map(|trial| trial.score).sum::<f64>() / results.len() as f64,
            forward_passes: results.iter().map(|trial| trial.forward_passes).sum(),
            results,
        }
    }
}

/// How far a suite has got.
#[derive(Serialize, derive_more::Display)]
#[display("{words}")]
#[allow(missing_docs)]
pub struct SuiteReport {
    pub folder: String,
    trials: usize,
    planned: usize,
    pub finished: bool,
    /// Before the end, these would tell the operator which model is which.
    #[serde(flatten)]
    scores: Option<Scores>,
    #[serde(skip)]
    words: String,
    /// The stop in which an unfinished suite has left the arm.
    #[serde(skip)]
    pub cause: Option<Cause>,
}

#[derive(Serialize)]
struct Scores {
    successes: usize,
    mean_score: f64,
    models: Vec<Contender>,
    rows: serde_json::Value,
    paired: Vec<Paired>,
}

impl SuiteReport {
    /// Also writes a finished suite's tables. `latched` is how the arm was left.
    pub(crate) fn new(ledger: &Ledger, latched: Option<Cause>) -> anyhow::Result<Self> {
        let results = &ledger.results;
        let (trials, planned) = (results.scored(), results.planned());
        let mut report = Self {
            folder: ledger.folder.display().to_string(),
            trials,
            planned,
            finished: trials == planned,
            scores: None,
            words: format!(
                "{trials} of {planned} trials are scored. Run the same command to go on."
            ),
            cause: latched.filter(|_| trials < planned),
        };
        if report.finished {
            report.words = markdown_table(results);
            ledger.write("table.md", &report.words)?;
            ledger.write("table.csv", &summary_csv(results))?;
            ledger.write("trials.csv", &trials_csv(results))?;
            let rows = rows(results);
            let totals =
                rows.iter().filter(|row| row.level == Level::All).flat_map(|row| &row.tallies);
            let total_score: f64 = results.trials.iter().filter_map(|trial| trial.score).sum();
            report.scores = Some(Scores {
                successes: totals.map(|tally| tally.successes).sum(),
                mean_score: total_score / trials as f64,
                models: results.plan.models.clone(),
                rows: serde_json::to_value(&rows)?,
                paired: paired(results),
            });
        }
        Ok(report)
    }
}
