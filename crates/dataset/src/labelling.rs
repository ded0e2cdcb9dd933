//! Labels a whole dataset, and sums up what it holds.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::json;
use tendon_model::ActionStatistics;
use tendon_record::text::count;
use tendon_runtime::locator::DetectorChoice;

use crate::batch::gather;
use crate::label::Labeller;
use crate::narrate::Narrator;
use crate::segment::Distance;
use crate::{BatchReport, Stored, scale};

/// Makes every episode's training samples, with actions on the scale of `statistics`.
pub fn label(
    episodes: &[Stored],
    statistics: ActionStatistics,
    distance: Distance,
    choice: &DetectorChoice,
    narrator: Option<Narrator>,
) -> anyhow::Result<BatchReport> {
    let (actions, clipped) = scale::clipping(episodes, &statistics)?;
    let labeller = Labeller { distance, statistics, narrator, choice, network: Mutex::default() };
    let (mut segments, mut samples) = (0, 0);
    // Episodes, by what wrote their subtasks.
    let mut labelled_by = BTreeMap::new();
    let label = |stored: &Stored| labeller.label(stored);
    let tally = gather(episodes, label, |(labels, is_new)| {
        segments += labels.notes.segments.len();
        samples += labels.steps.iter().filter(|step| step.sample.is_some()).count();
        *labelled_by.entry(labels.notes.labelled_by).or_default() += 1;
        is_new
    })?;
    let mut words = format!("{} in {}.", count(samples, "sample"), count(segments, "segment"));
    if samples == 0 {
        words += " A sample needs a picture; import the episodes with theirs.";
    }
    words += &format!("\nClipped to the tokens' range: {clipped} of {}.", count(actions, "action"));
    for (by, &episodes) in &labelled_by {
        words += &format!("\n{}: {by}.", count(episodes, "episode"));
    }
    let fields = json!({
        "segments": segments, "samples": samples, "labelled_by": labelled_by,
        "statistics": labeller.statistics, "actions": actions, "clipped": clipped,
    });
    tally.conclude("Labelled", fields, &words)
}
