//! Adds foreign episodes to a dataset.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use tendon_record::text::count;

use crate::runs::{self, Choice};
use crate::{BatchReport, bridge, lerobot};

/// From Bridge episodes, one of which may have its `frames` named, from one of the `camera`s of a
/// LeRobot dataset, or from a `choice` of recordings and evaluations.
pub fn import(
    sources: &[PathBuf],
    frames: Option<&Path>,
    camera: Option<&str>,
    choice: Choice,
    out: &Path,
) -> anyhow::Result<BatchReport> {
    if sources.iter().any(|source| runs::is_run(source)) {
        let are_all_runs = sources.iter().all(|source| runs::is_run(source));
        ensure!(
            are_all_runs && frames.is_none() && camera.is_none(),
            "import recordings and evaluations apart from other episodes, without --frames or --camera"
        );
        return runs::import(sources, choice, out);
    }
    ensure!(
        choice.min_score.is_none() && !choice.only_takeovers,
        "--min-score and --only-takeovers are for recordings and evaluations; leave them out"
    );
    let (tally, without_pictures) = match sources {
        [folder] if lerobot::is_dataset(folder) && frames.is_none() => {
            lerobot::import(folder, camera, out)?
        }
        sources => {
            let files = bridge_files(sources, frames)?;
            ensure!(
                camera.is_none(),
                "--camera is for a LeRobot dataset; name a Bridge episode's pictures with --frames"
            );
            bridge::import(&files, frames, out)?
        }
    };
    if without_pictures > 0 {
        tracing::info!(
            "No pictures came with {}, and training needs them. A Bridge episode gets its own if you import it again with --frames, or with a video or folder of its name beside it.",
            count(without_pictures, "episode")
        );
    }
    tally.conclude("Imported", json!({ "without_pictures": without_pictures }), "")
}

fn bridge_files(sources: &[PathBuf], frames: Option<&Path>) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for source in sources {
        ensure!(!lerobot::is_dataset(source), "import a LeRobot dataset alone, without --frames");
        ensure!(source.exists(), "there is no {}; check the path", source.display());
        files.extend(bridge::files_in(source)?);
    }
    ensure!(frames.is_none() || files.len() == 1, "--frames is for one episode; import each alone");
    Ok(files)
}
