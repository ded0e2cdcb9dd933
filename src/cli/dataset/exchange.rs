//! `tendon dataset import` and `export`

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use tendon::dataset::{Dataset, Tally, bridge, lerobot};

use super::{Exit, Output, conclude};

#[derive(clap::Args)]
pub struct Import {
    /// Bridge episodes as JSON files or folders of them, or one LeRobot dataset's folder
    #[arg(required = true)]
    sources: Vec<PathBuf>,
    /// The dataset to add to, new or not
    #[arg(long, value_name = "DATASET")]
    out: PathBuf,
    /// One Bridge episode's pictures [default: the folder or video with the episode's name]
    #[arg(long, value_name = "FOLDER|VIDEO")]
    frames: Option<PathBuf>,
    /// Which of a LeRobot dataset's cameras to take
    #[arg(long, value_name = "NAME", conflicts_with = "frames")]
    camera: Option<String>,
}

#[derive(clap::Args)]
pub struct Export {
    dataset: PathBuf,
    /// A new folder
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
}

pub fn import(args: Import, output: &Output) -> anyhow::Result<Exit> {
    let tally = match &args.sources[..] {
        [folder] if lerobot::is_dataset(folder) && args.frames.is_none() => {
            lerobot::import(folder, args.camera.as_deref(), &args.out)?
        }
        sources => import_bridge(sources, args.frames.as_deref(), &args.out)?,
    };
    conclude("Imported", &tally, json!({}), "", output)
}

fn import_bridge(sources: &[PathBuf], frames: Option<&Path>, out: &Path) -> anyhow::Result<Tally> {
    let mut files = Vec::new();
    for source in sources {
        ensure!(!lerobot::is_dataset(source), "import a LeRobot dataset alone, without --frames");
        ensure!(source.exists(), "there is no {}; check the path", source.display());
        files.extend(bridge::files_in(source)?);
    }
    ensure!(frames.is_none() || files.len() == 1, "--frames is for one episode; import each alone");
    let (dataset, mut tally) = (Dataset::open_or_create(out)?, Tally::default());
    for file in files {
        tally.count(file.display(), bridge::import(&file, frames, &dataset))?;
    }
    Ok(tally)
}

pub fn export(args: Export, output: &Output) -> anyhow::Result<Exit> {
    let tally = lerobot::export(&Dataset::open(&args.dataset)?.episodes()?, &args.out)?;
    conclude("Exported", &tally, json!({}), "", output)
}
