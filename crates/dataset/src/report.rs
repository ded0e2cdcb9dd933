//! What a batch says at its end.

use serde::Serialize;
use tendon_record::text::count;

use crate::Tally;

/// A batch's tally, with what its own kind of work has to say.
#[derive(Serialize, derive_more::Display)]
#[display("{}", words.trim_end())]
pub struct BatchReport {
    #[serde(flatten)]
    fields: serde_json::Value,
    #[serde(flatten)]
    tally: Tally,
    #[serde(skip)]
    words: String,
}

impl Tally {
    /// A report with further `fields` and `words`. It fails if all was skipped.
    pub fn conclude(
        self,
        verb: &str,
        fields: serde_json::Value,
        words: &str,
    ) -> anyhow::Result<BatchReport> {
        let Self { done, unchanged, skipped, .. } = &self;
        if let Some(first) = skipped.first().filter(|_| done + unchanged == 0) {
            anyhow::bail!("no episode could be used. {}: {}", first.episode, first.cause);
        }
        let mut line = format!("{verb} {}", count(*done, "episode"));
        line.extend((*unchanged > 0).then(|| format!("; {unchanged} done before")));
        line.extend((!skipped.is_empty()).then(|| format!("; {} skipped", skipped.len())));
        Ok(BatchReport {
            fields,
            words: format!("{line}.\n{}{words}", self.skips_summary()),
            tally: self,
        })
    }
}
