//! Looks through a whole dataset, and changes nothing.

use std::collections::BTreeMap;

use serde_json::json;
use tendon_host::OutputFile;
use tendon_model::ActionStatistics;
use tendon_record::text::count;

use crate::batch::gather;
use crate::check::{Findings, examine};
use crate::label::Labels;
use crate::segment::{self, Distance};
use crate::{BatchReport, Episode, Stored, plot};

const MAX_PLOTTED: usize = 100;
const MAX_LISTED: usize = 20;

/// Where each episode's segments start.
pub fn segments(episodes: &[Stored], distance: Distance) -> anyhow::Result<BatchReport> {
    let mut all = BTreeMap::new();
    let cut =
        |stored: &Stored| Ok((stored.to_string(), segment::starts(&stored.episode()?, distance)));
    let tally = gather(episodes, cut, |(name, starts)| {
        all.insert(name, starts);
        true
    })?;
    let lines: String = all.iter().map(|(name, starts)| format!("{name}: {starts:?}\n")).collect();
    tally.conclude("Segmented", json!({ "episodes": all }), &lines)
}

/// Each episode's findings. The plot in `out` has those with findings first.
pub fn flaws(
    episodes: &[Stored],
    scale: &ActionStatistics,
    out: Option<OutputFile>,
) -> anyhow::Result<BatchReport> {
    let look = |stored: &Stored| {
        let episode = stored.episode()?;
        let findings = examine(stored, &episode, scale)?;
        let strip = out.is_some().then(|| strip(stored, &episode, &findings)).transpose()?;
        Ok((findings, strip))
    };
    let (mut found, mut strips) = (Vec::new(), BTreeMap::new());
    let tally = gather(episodes, look, |(findings, strip)| {
        strips.extend(strip.map(|strip| ((findings.is_clean(), findings.episode.clone()), strip)));
        if strips.len() > MAX_PLOTTED {
            strips.pop_last();
        }
        found.extend((!findings.is_clean()).then_some(findings));
        true
    })?;
    found.sort_by(|a, b| a.episode.cmp(&b.episode));
    if let Some(out) = out.filter(|_| tally.done > 0) {
        let strips: Vec<_> = strips.into_values().collect();
        out.write(plot::page(&strips)?.as_bytes())?;
    }
    let mut words: String = found.iter().take(MAX_LISTED).map(describe).collect();
    words += &match found.len() {
        0 => "Nothing was found.".into(),
        flawed => format!("Findings in {}; --json lists every step.", count(flawed, "episode")),
    };
    tally.conclude("Checked", json!({ "findings": found }), &words)
}

fn strip(stored: &Stored, episode: &Episode, findings: &Findings) -> anyhow::Result<String> {
    let starts = match Labels::read(stored, episode)? {
        Some(labels) => labels.notes.segments.iter().map(|note| note.start).collect(),
        None => segment::starts(episode, Distance::default()),
    };
    Ok(plot::strip(episode, &starts, findings)?)
}

fn describe(Findings { episode, idle, dropped, out_of_range }: &Findings) -> String {
    format!(
        "{episode}: {}, {}, {} out of range\n",
        count(idle.len(), "idle step"),
        count(dropped.len(), "dropped frame"),
        count(out_of_range.len(), "action")
    )
}
