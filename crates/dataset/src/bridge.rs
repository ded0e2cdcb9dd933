//! Bridge episodes as JSON files, with their pictures in a folder or a video.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tendon_host::has_extension;
use tendon_runtime::episode_file;
use tendon_types::BridgeEpisode;

use super::folder::{listed, name};
use super::{Dataset, Episode, Tally, meaning, pictures, video};

const VIDEOS: [&str; 12] =
    ["mp4", "mkv", "avi", "mov", "webm", "m4v", "mpg", "mpeg", "ogv", "wmv", "flv", "ts"];

/// Reads one. Keys may be in any letter case, and unknown ones are ignored.
pub fn read(path: &Path) -> anyhow::Result<Episode> {
    let BridgeEpisode { instruction, source, states, actions } = episode_file::load(path)?;
    let episode = Episode { instruction, source, states, actions, ..Episode::default() };
    episode.check_motion().with_context(|| format!("in the episode {}", path.display()))?;
    Ok(episode)
}

/// `source` itself, or the JSON files in it.
pub fn files_in(source: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !source.is_dir() {
        return Ok(vec![source.into()]);
    }
    let mut files = listed(source)?;
    files.retain(|file| has_extension(file, "json"));
    ensure!(!files.is_empty(), "{} has no JSON files; check the path", source.display());
    Ok(files)
}

/// Adds each. Without `frames`, its pictures are in the folder or video of the same name, if any.
/// Also returns how many new ones came with no pictures.
pub fn import(
    files: &[PathBuf],
    frames: Option<&Path>,
    into: &Path,
) -> anyhow::Result<(Tally, usize)> {
    let dataset = Dataset::open_or_create(into)?;
    let frames_of = |file: &Path| frames.map(Path::to_owned).or_else(|| frames_beside(file));
    let bare = files.iter().filter(|file| frames_of(file).is_none());
    let present = dataset.bare_names(bare.map(|file| stem(file)));
    let mut without_pictures = 0;
    let mut add = |file: &Path| {
        let episode = read(file)?;
        meaning::check_states(&episode)?;
        meaning::check_steps(&episode)?;
        match frames_of(file) {
            Some(frames) => add_with_pictures(&stem(file), episode, &frames, &dataset),
            None if present.contains(&name(&stem(file), &episode, &[])?) => Ok(false),
            None => (dataset.add_once(&stem(file), episode, &[], || Ok(Vec::new())))
                .inspect(|&is_new| without_pictures += usize::from(is_new)),
        }
    };
    let mut tally = Tally::default();
    files.iter().try_for_each(|file| tally.count(file.display(), add(file)))?;
    Ok((tally, without_pictures))
}

fn frames_beside(path: &Path) -> Option<PathBuf> {
    let folder = Some(path.with_extension("")).filter(|folder| folder.is_dir());
    let videos = VIDEOS.iter().flat_map(|kind| [kind.to_string(), kind.to_uppercase()]);
    folder.or_else(|| videos.map(|kind| path.with_extension(kind)).find(|video| video.is_file()))
}

fn add_with_pictures(
    stem: &str,
    episode: Episode,
    frames: &Path,
    dataset: &Dataset,
) -> anyhow::Result<bool> {
    let states = episode.states.len();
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
        let pictures = counted(pictures::read_folder(frames)?)?;
        let view = pictures.concat();
        let upright = || pictures.into_iter().map(pictures::upright).collect();
        return dataset.add_once(stem, episode, &view, upright);
    }
    let missing = || format!("cannot read {}; check the path", frames.display());
    let size = frames.metadata().with_context(missing)?.len().to_le_bytes();
    dataset.add_once(stem, episode, &size, || counted(video::frames(frames, 0.0, states + 1)?))
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}
