//! Why something was not written.

use std::io;
use std::path::{Path, PathBuf};

/// Nothing was written, and whatever was at the path is untouched.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum WriteError {
    #[error("{} exists and is not {kind}, so it will not be overwritten; choose another name", path.display())]
    OtherKind { path: PathBuf, kind: &'static str },
    #[error("{} would be {kind}, which is not what its name says; end the name with .{extension}", path.display())]
    Extension { path: PathBuf, kind: &'static str, extension: &'static str },
    #[error("{} is read-only, so it will not be overwritten; choose another name", .0.display())]
    ReadOnly(PathBuf),
    /// A folder was there from the start, or another writer finished first.
    #[error("{} exists and is not an empty folder; name a new folder", .0.display())]
    Taken(PathBuf),
    #[error("cannot write {}: {cause}; check the folder's permissions and free space", path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
}

impl WriteError {
    /// For `map_err`.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Unwritable { path: path.to_owned(), cause }
    }
}
