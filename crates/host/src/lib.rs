//! Writes files and folders without risk to what is there.
//!
//! Work goes into a hidden partial file or folder beside its destination, which takes its name
//! only once it is whole and on the disk. Each writer has a partial of its own.

#![forbid(unsafe_code)]

mod error;
mod file;
mod folder;
mod kind;
mod partial;

use std::path::{Path, PathBuf};

pub use error::WriteError;
pub use file::{OutputFile, PartialFile, check_writable, write};
pub use folder::OutputFolder;
pub use kind::Kind;

/// `path` with a leading `~` as the home folder. A shell leaves it in `--out=~/x` and in quotes.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
