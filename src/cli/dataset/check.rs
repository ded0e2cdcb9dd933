//! `tendon dataset check`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::json;
use tendon::dataset::check::{Findings, examine};
use tendon::dataset::label::Labels;
use tendon::dataset::segment::{self, Distance};
use tendon::dataset::{Dataset, Episode, Stored, in_parallel, plot};
use tendon_host::{Kind, OutputFile};
use tendon_record::text::count;

use super::{Exit, Output, ScaleArgs, conclude};

const MAX_PLOTTED: usize = 100;
const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    dataset: PathBuf,
    /// Draw up to 100 episodes with their segments, those with findings first
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    scale: ScaleArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let out = args.plot.as_deref().map(|path| OutputFile::check(path, Kind::PLOT)).transpose()?;
    let episodes = Dataset::open(&args.dataset)?.episodes()?;
    let scale = args.scale.statistics(&episodes)?;
    let gathered = Mutex::new((Vec::new(), BTreeMap::new()));
    let tally = in_parallel(&episodes, |stored| {
        let episode = stored.episode()?;
        let findings = examine(stored, &episode, &scale)?;
        let strip = args.plot.is_some().then(|| strip(stored, &episode, &findings)).transpose()?;
        let (found, strips) = &mut *gathered.lock().expect("gathering does not panic");
        strips.extend(strip.map(|strip| ((findings.is_clean(), findings.episode.clone()), strip)));
        if strips.len() > MAX_PLOTTED {
            strips.pop_last();
        }
        found.extend((!findings.is_clean()).then_some(findings));
        Ok(true)
    })?;
    let (mut found, strips) = gathered.into_inner().expect("gathering does not panic");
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
    conclude("Checked", &tally, json!({ "findings": found }), &words, output)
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
