//! `tendon dataset import` and `export`

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use tendon::dataset::{Dataset, Imported, bridge, lerobot};
use tendon_record::text::count;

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
    let Imported { tally, without_pictures } = match &args.sources[..] {
        [folder] if lerobot::is_dataset(folder) && args.frames.is_none() => {
            lerobot::import(folder, args.camera.as_deref(), &args.out)?
        }
        sources => import_bridge(sources, args.frames.as_deref(), &args.out)?,
    };
    if without_pictures > 0 {
        output.note(format_args!(
            "No pictures came with {}, and training needs them. A Bridge episode gets its own if you import it again with --frames, or with a video or folder of its name beside it.",
            count(without_pictures, "episode")
        ));
    }
    conclude("Imported", &tally, json!({ "without_pictures": without_pictures }), "", output)
}

fn import_bridge(
    sources: &[PathBuf],
    frames: Option<&Path>,
    out: &Path,
) -> anyhow::Result<Imported> {
    let mut files = Vec::new();
    for source in sources {
        ensure!(!lerobot::is_dataset(source), "import a LeRobot dataset alone, without --frames");
        ensure!(source.exists(), "there is no {}; check the path", source.display());
        files.extend(bridge::files_in(source)?);
    }
    ensure!(frames.is_none() || files.len() == 1, "--frames is for one episode; import each alone");
    bridge::import(&files, frames, out)
}

pub fn export(args: Export, output: &Output) -> anyhow::Result<Exit> {
    let tally = lerobot::export(&Dataset::open(&args.dataset)?.episodes()?, &args.out)?;
    conclude("Exported", &tally, json!({}), "", output)
}
