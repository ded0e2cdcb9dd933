//! Reading what users save, and writing without risk to what is there.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// A text file of at most `limit` bytes, without its byte-order mark.
pub fn read_text(path: &Path, limit: u64) -> anyhow::Result<String> {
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
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Replaces `path` with `bytes`, whole or not at all.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    tendon_record::files::replace(path, bytes).with_context(|| {
        format!("cannot write {}; check the folder's permissions and free space", path.display())
    })
}

/// Tendon's folder under an XDG base directory, whose default is `under_home`.
pub fn user_folder(variable: &str, under_home: &str) -> PathBuf {
    let base = std::env::var_os(variable).filter(|base| !base.is_empty()).map(PathBuf::from);
    base.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(under_home)).join("tendon")
}
