//! Bridge episodes as JSON files, with their pictures in a folder or a video.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::pictures::{self, has_extension};
use super::{Dataset, Episode, video};
use crate::runner::episode_file::EpisodeFile;

const VIDEOS: [&str; 4] = ["mp4", "mkv", "avi", "mov"];

/// Reads one. Keys may be in any letter case, and unknown ones are ignored.
pub fn read(path: &Path) -> anyhow::Result<Episode> {
    let EpisodeFile { instruction, source, states, actions } = EpisodeFile::load(path)?;
    let episode = Episode { instruction, source, states, actions, ..Episode::default() };
    episode.check_motion().with_context(|| format!("in the episode {}", path.display()))?;
    Ok(episode)
}

/// `source` itself, or the JSON files in it.
pub fn files_in(source: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !source.is_dir() {
        return Ok(vec![source.into()]);
    }
    let mut files = pictures::listed(source)?;
    files.retain(|file| has_extension(file, "json"));
    ensure!(!files.is_empty(), "{} has no JSON files; check the path", source.display());
    Ok(files)
}

/// Adds one. Without `frames`, its pictures are in the folder or video of the same name, if any.
pub fn import(path: &Path, frames: Option<&Path>, dataset: &Dataset) -> anyhow::Result<bool> {
    let episode = read(path)?;
    let beside = || {
        let folder = Some(path.with_extension("")).filter(|folder| folder.is_dir());
        let videos = VIDEOS.iter().flat_map(|kind| [kind.to_string(), kind.to_uppercase()]);
        folder.or(videos.map(|kind| path.with_extension(kind)).find(|video| video.is_file()))
    };
    let states = episode.states.len();
    let Some(frames) = frames.map(Path::to_owned).or_else(beside) else {
        return dataset.add_once(&stem(path), episode, &[], || Ok(Vec::new()));
    };
    let counted = |pictures: Vec<Vec<u8>>| {
        ensure!(
            pictures.len() == states,
            "{} has {} pictures than the episode's {states} states; give one for each",
            frames.display(),
            if pictures.len() > states { "more" } else { "fewer" }
        );
        Ok(pictures)
    };
    if frames.is_dir() {
        let pictures = counted(pictures::read_folder(&frames)?)?;
        return dataset.add_once(&stem(path), episode, &pictures.concat(), || Ok(pictures));
    }
    let missing = || format!("cannot read {}; check the path", frames.display());
    let size = frames.metadata().with_context(missing)?.len().to_le_bytes();
    dataset
        .add_once(&stem(path), episode, &size, || counted(video::frames(&frames, 0.0, states + 1)?))
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}
