//! Adds foreign episodes to a dataset.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use tendon_record::text::count;

use crate::runs::{self, Choice};
use crate::{BatchReport, Imported, Tally, bridge, lerobot};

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
        ensure!(
            sources.iter().all(|source| runs::is_run(source))
                && frames.is_none()
                && camera.is_none(),
            "import recordings and evaluations apart from other episodes, without --frames or --camera"
        );
        return import_runs(sources, choice, out);
    }
    ensure!(
        choice.min_score.is_none() && !choice.only_takeovers,
        "--min-score and --only-takeovers are for recordings and evaluations; leave them out"
    );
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

fn import_runs(sources: &[PathBuf], choice: Choice, out: &Path) -> anyhow::Result<BatchReport> {
    let (mut tally, mut passed_over) = (Tally::default(), 0);
    for source in sources {
        passed_over += runs::import(source, choice, out, &mut tally)?;
    }
    let why =
        if choice.only_takeovers { "no takeover, or too low a score" } else { "too low a score" };
    let words = (passed_over > 0).then(|| format!("{} had {why}.", count(passed_over, "other")));
    tally.conclude("Imported", json!({ "passed_over": passed_over }), &words.unwrap_or_default())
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
