//! Gets a planner's pair of GGUF files: from the hub as they are, or by converting SmolVLM.

use std::path::{Path, PathBuf};

use super::{
    ConvertError, Monitor,
    files::{CONFIG, file_name, folder_of, names_in},
    foreign,
    hub::{Hub, Snapshot},
    smolvlm, write,
};
use crate::{Level, chat::ChatFiles};

/// The levels to take from a repository, best first, when none is named.
const MODEL_LEVELS: [&str; 4] = ["Q4_K_M", "Q8_0", "F16", "BF16"];
const MMPROJ_LEVELS: [&str; 4] = ["Q8_0", "F16", "BF16", "F32"];
/// Small models lose much at four bits.
const CONVERTED_LEVEL: Level = Level::Q8_0;

/// The cache's files for a hub name such as `ggml-org/SmolVLM-256M-Instruct-GGUF:Q8_0`. The hub is
/// asked only if they are not there yet.
pub fn fetch_chat(name: &str, monitor: &Monitor) -> Result<ChatFiles, ConvertError> {
    let (name, level) = name.split_once(':').map_or((name, None), |(n, level)| (n, Some(level)));
    let hub = Hub::named(name.as_ref())?;
    let pair_in = |folder: &Path, names: &[String]| {
        let [model, mmproj] = choose_pair(names, level)?.map(|name| folder.join(name));
        Some(ChatFiles { model, mmproj })
    };
    let mut folders = [hub.own_folder()].into_iter().chain(hub.cached_folder());
    if let Some(files) = folders.find_map(|folder| pair_in(&folder, &names_in(&folder))) {
        return Ok(files);
    }
    let snapshot = hub.snapshot(None)?;
    let names = &snapshot.names;
    if let Some(files) = pair_in(&snapshot.folder, names) {
        snapshot.fetch(&[file_name(&files.model), file_name(&files.mmproj)], monitor)?;
        return Ok(files);
    }
    let invalid = |problem| ConvertError::invalid(name.as_ref(), problem);
    let ggufs: Vec<_> = names.iter().map(String::as_str).filter(|name| is_gguf(name)).collect();
    if !ggufs.is_empty() {
        let has = ggufs.join(", ");
        return Err(invalid(format!(
            "it needs one model and an mmproj, and has {has}; choose with NAME:LEVEL"
        )));
    }
    let level = level.map_or(Ok(CONVERTED_LEVEL), str::parse).map_err(invalid)?;
    let out = hub.own_folder().join(format!("{}-{level}.gguf", file_name(name.as_ref())));
    let out = with_mmproj(&out);
    let folder = download_checkpoint(snapshot, monitor)?;
    smolvlm::convert(&folder, &out, level, monitor).map(|()| out)
}

/// Converts SmolVLM, from a folder or a hub name, to `out` and an mmproj beside it.
pub fn convert_chat(
    source: &Path,
    out: &Path,
    level: Option<Level>,
    monitor: &Monitor,
) -> Result<ChatFiles, ConvertError> {
    let out = with_mmproj(out);
    [&out.model, &out.mmproj].into_iter().try_for_each(|path| write::check_destination(path))?;
    let folder = if source.is_dir() {
        foreign::check_files(source, &names_in(source))?;
        source.into()
    } else {
        download_checkpoint(Hub::named(source)?.snapshot(None)?, monitor)?
    };
    smolvlm::convert(&folder, &out, level.unwrap_or(CONVERTED_LEVEL), monitor).map(|()| out)
}

/// The mmproj beside a model: the one of its own name, or else the folder's only one.
pub fn mmproj_beside(model: &Path) -> Option<PathBuf> {
    let folder = folder_of(model);
    let mut names = names_in(folder);
    names.retain(|name| is_mmproj(name));
    let only = || (names.len() == 1).then(|| folder.join(&names[0]));
    Some(with_mmproj(model).mmproj).filter(|own| own.exists()).or_else(only)
}

fn download_checkpoint(snapshot: Snapshot, monitor: &Monitor) -> Result<PathBuf, ConvertError> {
    snapshot.fetch(&[CONFIG], monitor)?;
    smolvlm::check_family(&snapshot.folder)?;
    snapshot.fetch(&smolvlm::DESCRIPTIONS, monitor)?;
    snapshot.fetch_weights(monitor).map(|()| snapshot.folder)
}

fn with_mmproj(model: &Path) -> ChatFiles {
    let mmproj = model.with_file_name(format!("mmproj-{}", file_name(model)));
    ChatFiles { model: model.into(), mmproj }
}

/// A name from the hub becomes a path that a download writes to, so it may hold no folder.
fn is_gguf(name: &str) -> bool {
    name.ends_with(".gguf") && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_mmproj(name: &str) -> bool {
    is_gguf(name) && name.to_lowercase().contains("mmproj")
}

/// The model at `level`, and an mmproj for it.
fn choose_pair<'a>(names: &'a [String], level: Option<&str>) -> Option<[&'a str; 2]> {
    let ggufs = names.iter().map(String::as_str).filter(|name| is_gguf(name));
    let (mmprojs, models): (Vec<_>, Vec<_>) = ggufs.partition(|name| is_mmproj(name));
    let at_level = |names: &[&'a str], level: &str| {
        let has_level = |name: &&str| {
            let last_word = name.trim_end_matches(".gguf").rsplit(['-', '.']).next();
            last_word.is_some_and(|word| word.eq_ignore_ascii_case(level))
        };
        names.iter().copied().filter(has_level).min()
    };
    let best = |names: &[&'a str], levels: &[&str]| {
        let only = || (names.len() == 1).then(|| names[0]);
        levels.iter().find_map(|level| at_level(names, level)).or_else(only)
    };
    let model =
        level.map_or_else(|| best(&models, &MODEL_LEVELS), |level| at_level(&models, level));
    let same_level = level.and_then(|level| at_level(&mmprojs, level));
    Some([model?, same_level.or_else(|| best(&mmprojs, &MMPROJ_LEVELS))?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_gives_one_model_and_one_mmproj() {
        let names = ["m-bf16.gguf", "m-f16.gguf", "m-Q8_0.gguf", "../m-Q4_K_M.gguf", "README.md"];
        let mut names = names.map(String::from).to_vec();
        assert_eq!(choose_pair(&names, None), None);
        names.extend(["mmproj-m-f16.gguf", "mmproj-m-Q8_0.gguf"].map(String::from));
        assert_eq!(choose_pair(&names, None), Some(["m-Q8_0.gguf", "mmproj-m-Q8_0.gguf"]));
        assert_eq!(choose_pair(&names, Some("F16")), Some(["m-f16.gguf", "mmproj-m-f16.gguf"]));
        assert_eq!(choose_pair(&names, Some("Q4_K_M")), None);
    }
}
