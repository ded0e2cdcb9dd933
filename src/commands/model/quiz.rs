//! `tendon model quiz`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tendon_dataset::Dataset;
use tendon_eval::quiz;

use crate::args::PlannerArgs;
use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A dataset after `dataset vqa`. To be fair, one that the model was not trained on
    dataset: PathBuf,
    /// A model file [default: the rig's, or else the demo model]
    #[arg(long, value_name = "FILE", conflicts_with = "planner")]
    model: Option<PathBuf>,
    /// The most questions of each kind, from episodes in a fixed, shuffled order
    #[arg(long, value_name = "N", default_value = "50")]
    per_kind: NonZeroUsize,
    #[command(flatten)]
    planner: PlannerArgs,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let episodes = Dataset::open(&arguments.dataset)?.episodes()?;
    let answerer = match arguments.planner.open()? {
        Some(model) => quiz::general(model),
        None => quiz::policy(arguments.model)?,
    };
    output.show(&quiz::run(episodes, answerer, arguments.per_kind.get())?)
}
