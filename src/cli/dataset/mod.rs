//! `tendon dataset`

mod check;
mod exchange;
mod label;
mod record;
mod segment;
mod vqa;

use std::path::PathBuf;

use serde::Serialize;
use tendon::dataset::{Stored, Tally};
use tendon_model::ActionStatistics;
use tendon_record::text::count;

use super::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Record the simulator's expert. To record yourself, use `jog --demonstrate`
    Record(record::Args),
    /// Add Bridge episodes or a LeRobot dataset
    Import(exchange::Import),
    /// Show where an episode's segments start
    Segment(segment::Args),
    /// Find idle steps, dropped frames and actions out of range, and plot the segments
    Check(check::Args),
    /// Make training samples, with subtasks, reasoning and look-ahead targets
    Label(label::Args),
    /// Make questions and answers about the frames
    Vqa(vqa::Args),
    /// Write a LeRobot v3.0 dataset
    Export(exchange::Export),
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Record(args) => record::run(args, output),
        Command::Import(args) => exchange::import(args, output),
        Command::Segment(args) => segment::run(args, output),
        Command::Check(args) => check::run(args, output),
        Command::Label(args) => label::run(args, output),
        Command::Vqa(args) => vqa::run(args, output),
        Command::Export(args) => exchange::export(args, output),
    }
}

#[derive(clap::Args)]
struct ScaleArgs {
    /// Use this model's range of actions, as for fine-tuning it [default: the dataset's own]
    #[arg(long, value_name = "GGUF")]
    scale_of: Option<PathBuf>,
}

impl ScaleArgs {
    fn statistics(&self, episodes: &[Stored]) -> anyhow::Result<ActionStatistics> {
        match &self.scale_of {
            Some(model) => Ok(tendon_policy::local::open_model(Some(model))?.card.statistics),
            None => tendon::dataset::scale::statistics(episodes),
        }
    }
}

#[derive(Serialize)]
struct BatchReport<'a, T> {
    #[serde(flatten)]
    fields: T,
    #[serde(flatten)]
    tally: &'a Tally,
}

/// Reports a batch, with `fields` and `words` of the command's own. It fails if all was skipped.
pub fn conclude(
    verb: &str,
    tally: &Tally,
    fields: impl Serialize,
    words: &str,
    output: &Output,
) -> anyhow::Result<Exit> {
    let Tally { done, unchanged, skipped, .. } = tally;
    if let Some(first) = skipped.first().filter(|_| done + unchanged == 0) {
        anyhow::bail!("no episode could be used. {}: {}", first.episode, first.cause);
    }
    let mut line = format!("{verb} {}", count(*done, "episode"));
    line.extend((*unchanged > 0).then(|| format!("; {unchanged} done before")));
    line.extend((!skipped.is_empty()).then(|| format!("; {} skipped", skipped.len())));
    let words = format!("{line}.\n{}{words}", tally.skips_summary());
    output.report(&BatchReport { fields, tally }, words.trim_end())?;
    Ok(Exit::Normal)
}
