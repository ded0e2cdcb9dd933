//! Adds recorded runs, and the trials of evaluations, to a dataset.

mod reader;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde_json::json;
use tendon_record::evaluation::{RESULTS_FILE, Results};
use tendon_record::recording::is_recording;
use tendon_record::text::count;

use crate::{BatchReport, Dataset, Tally};
use reader::Recorded;

const MAX_RESULTS_BYTES: u64 = 32 << 20;

/// Which parts of runs to take.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    /// Without it: every episode of a recording, and the successes of an evaluation.
    pub min_score: Option<f64>,
    /// Take just what the operator did by hand, each takeover as an episode.
    pub only_takeovers: bool,
}

/// Whether `source` is a recording or an evaluation's folder.
pub fn is_run(source: &Path) -> bool {
    is_recording(source)
        || tendon_host::has_extension(source, "mcap")
        || source.join(RESULTS_FILE).is_file()
}

/// Also tells how many episodes were passed over, for their score or for having no takeover.
pub fn import(sources: &[PathBuf], choice: Choice, into: &Path) -> anyhow::Result<BatchReport> {
    let dataset = Dataset::open_or_create(into)?;
    let (mut tally, mut passed_over) = (Tally::default(), 0);
    for source in sources {
        let (recordings, usual_score) = match source.is_dir() {
            true => (trials(source)?, Some(1.0)),
            false => (vec![(source.into(), None)], None),
        };
        let least = choice.min_score.or(usual_score.filter(|_| !choice.only_takeovers));
        let is_good = |score: Option<f64>| least.is_none_or(|least| score.unwrap_or(0.0) >= least);
        for (path, score) in recordings {
            if score.is_some() && !is_good(score) {
                passed_over += 1;
                continue;
            }
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let add = |mut run: Recorded| {
                run.episode.score = score.or(run.episode.score);
                let is_taken = is_good(run.episode.score);
                let parts = if choice.only_takeovers { run.takeovers() } else { vec![run] };
                passed_over += usize::from(!is_taken || parts.is_empty());
                let mut parts = parts.into_iter().filter(|_| is_taken);
                parts.try_for_each(|part| tally.count(path.display(), part.add_to(&dataset, &stem)))
            };
            reader::read(&path, add).or_else(|cause| tally.count(path.display(), Err(cause)))?;
        }
    }
    let why =
        if choice.only_takeovers { "no takeover, or too low a score" } else { "too low a score" };
    let words = (passed_over > 0).then(|| format!("{} had {why}.", count(passed_over, "other")));
    tally.conclude("Imported", json!({ "passed_over": passed_over }), &words.unwrap_or_default())
}

/// Each scored trial's recording, with its score.
fn trials(folder: &Path) -> anyhow::Result<Vec<(PathBuf, Option<f64>)>> {
    let path = folder.join(RESULTS_FILE);
    let results = Results::parse(&tendon_host::read_text(&path, MAX_RESULTS_BYTES)?)
        .map_err(|cause| anyhow!("cannot use {}: {cause}", path.display()))?;
    let scored = results.trials.into_iter().filter(|trial| trial.score.is_some());
    let recorded = scored.map(|trial| Some((folder.join(trial.recording?), trial.score)));
    recorded.collect::<Option<_>>().with_context(|| {
        format!("{} has no recordings; evaluate without --no-record", folder.display())
    })
}
