//! `tendon dataset segment`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::json;
use tendon::dataset::segment::{Distance, starts};
use tendon::dataset::{Dataset, bridge, in_parallel};

use super::{Exit, Output, conclude};

#[derive(clap::Args)]
pub struct Args {
    /// An episode's JSON file, or a dataset
    #[arg(value_name = "EPISODE|DATASET")]
    source: PathBuf,
    /// How far apart two steps are
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    distance: Distance,
}

pub fn run(Args { source, distance }: Args, output: &Output) -> anyhow::Result<Exit> {
    if !source.is_dir() {
        let starts = starts(&bridge::read(&source)?, distance);
        output
            .report(&json!({ "starts": starts }), format_args!("Segments start at {starts:?}."))?;
        return Ok(Exit::Normal);
    }
    let all = Mutex::new(BTreeMap::new());
    let tally = in_parallel(&Dataset::open(&source)?.episodes()?, |stored| {
        let starts = starts(&stored.episode()?, distance);
        all.lock().expect("inserting does not panic").insert(stored.to_string(), starts);
        Ok(true)
    })?;
    let all = all.into_inner().expect("inserting does not panic");
    let lines: String = all.iter().map(|(name, starts)| format!("{name}: {starts:?}\n")).collect();
    conclude("Segmented", &tally, json!({ "episodes": all }), &lines, output)
}
