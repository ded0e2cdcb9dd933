//! Reading what users save.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use encoding_rs::UTF_8;

/// A text file of at most `limit` bytes, without its byte-order mark.
pub fn read_text(path: &Path, limit: u64) -> anyhow::Result<String> {
    Ok(UTF_8.decode(&read(path, limit)?).0.into_owned())
}

/// As [`read_text`], for text that is written back or given to a model: no letter may be lost.
pub fn read_text_exactly(path: &Path, limit: u64) -> anyhow::Result<String> {
    let bytes = read(path, limit)?;
    let (text, _, is_damaged) = UTF_8.decode(&bytes);
    ensure!(
        !is_damaged,
        "line {} of {} is not UTF-8, so its accents would be lost; save the file as UTF-8",
        text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1,
        path.display()
    );
    Ok(text.into_owned())
}

fn read(path: &Path, limit: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}; check the path", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is over the limit of {} KiB; check that it is the right file",
        path.display(),
        limit / 1024
    );
    Ok(bytes)
}

/// The files in a folder with one of these extensions, in order of name. There must be one.
pub fn files_in(folder: &Path, extensions: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let listing = folder.read_dir().and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut files: Vec<PathBuf> =
        listing.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    files.retain(|file| extensions.iter().any(|extension| has_extension(file, extension)));
    files.sort();
    ensure!(!files.is_empty(), "{} has no .{} files", folder.display(), extensions.join(" or ."));
    Ok(files)
}

/// In any letter case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
