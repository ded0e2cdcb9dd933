//! `tendon dataset vqa`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::json;
use tendon::dataset::{Dataset, questions};

use super::{Exit, Output, conclude};

#[derive(clap::Args)]
pub struct Args {
    /// A labelled dataset
    dataset: PathBuf,
    /// The most questions of each kind for each episode
    #[arg(long, value_name = "N", default_value = "2")]
    per_kind: NonZeroUsize,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let episodes = Dataset::open(&args.dataset)?.episodes()?;
    let (tally, kinds) = questions::write_all(&episodes, args.per_kind.get())?;
    let words: String = kinds.iter().map(|(kind, count)| format!("{count:>7} {kind}\n")).collect();
    let fields = json!({ "questions": kinds.values().sum::<usize>(), "kinds": kinds });
    conclude("Made questions for", &tally, fields, &words, output)
}
