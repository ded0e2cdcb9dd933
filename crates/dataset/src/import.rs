//! Adds foreign episodes to a dataset.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use tendon_record::text::count;

use crate::{BatchReport, Imported, bridge, lerobot};

/// From Bridge episodes, one of which may have its `frames` named, or from one of the `camera`s of
/// a LeRobot dataset.
pub fn import(
    sources: &[PathBuf],
    frames: Option<&Path>,
    camera: Option<&str>,
    out: &Path,
) -> anyhow::Result<BatchReport> {
    let Imported { tally, without_pictures } = match sources {
        [folder] if lerobot::is_dataset(folder) && frames.is_none() => {
            lerobot::import(folder, camera, out)?
        }
        sources => import_bridge(sources, frames, out)?,
    };
    if without_pictures > 0 {
        tracing::info!(
            "No pictures came with {}, and training needs them. A Bridge episode gets its own if you import it again with --frames, or with a video or folder of its name beside it.",
            count(without_pictures, "episode")
        );
    }
    tally.conclude("Imported", json!({ "without_pictures": without_pictures }), "")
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
