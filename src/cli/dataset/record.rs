//! `tendon dataset record`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::json;
use tendon::dataset::expert::{FIRST_SEED, Lesson};
use tendon::dataset::{Dataset, in_parallel};
use tendon_tabletop::Challenge;

use super::{Exit, Output, conclude};
use crate::cli::options::challenge;

#[derive(clap::Args)]
pub struct Args {
    /// A dataset's folder, new or not
    dataset: PathBuf,
    /// Use the simulator
    #[arg(long, required = true)]
    sim: bool,
    /// How many. Those that the dataset has already are not made again
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    episodes: u64,
    /// The first episode's scene. The default is far from those that `eval` uses
    #[arg(long, value_name = "N", default_value_t = FIRST_SEED)]
    seed: u64,
    /// One task of the simulated suite [default: each seed's own]
    #[arg(long, value_name = "NAME", value_parser = challenge)]
    task: Option<Challenge>,
    /// Vary the light, colours and camera pose of every other episode
    #[arg(long)]
    vary: bool,
    /// Word three instructions in four loosely, with synonyms and stray words
    #[arg(long, conflicts_with = "task")]
    reword: bool,
    /// Draw only the most telling steps of each episode, to get more scenes for the time and space
    #[arg(long, value_name = "N")]
    pictures: Option<NonZeroUsize>,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let dataset = Dataset::open_or_create(&args.dataset)?;
    let Args { task, vary, reword, .. } = args;
    let lesson = Lesson { task, vary, reword, pictures: args.pictures.map(Into::into) };
    let seeds: Vec<u64> = (0..args.episodes).map(|index| args.seed.wrapping_add(index)).collect();
    let tally = in_parallel(&seeds, |&seed| lesson.record(seed, &dataset))?;
    conclude("Recorded", &tally, json!({}), "", output)
}
