//! A new folder that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{WriteError, partial};

/// A folder being filled. Dropping it removes what was put there.
pub struct OutputFolder {
    path: PathBuf,
    target: PathBuf,
    folder: TempDir,
    _lock: File,
}

impl OutputFolder {
    /// Starts a folder that is to be `path`, which must be new or an empty folder.
    pub fn begin(path: &Path) -> Result<Self, WriteError> {
        if path.exists() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(WriteError::Taken(path.into()));
        }
        let begin = || {
            let target = partial::resolve(path)?;
            let parent = partial::parent(&target);
            partial::clear_abandoned(parent);
            let (folder, lock) = partial::create(parent, 0o777, |new| new.tempdir_in(parent))?;
            Ok(Self { path: path.into(), target, folder, _lock: lock })
        };
        begin().map_err(WriteError::at(path))
    }

    /// Where to put its files. Plain writes will do, because [`Self::commit`] syncs them.
    pub fn partial(&self) -> &Path {
        self.folder.path()
    }

    /// Gives it its name. Fails with [`WriteError::Taken`] if another writer was first.
    pub fn commit(mut self) -> Result<(), WriteError> {
        sync_tree(self.partial()).map_err(WriteError::at(&self.path))?;
        fs::rename(self.partial(), &self.target).map_err(|cause| match cause.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
                WriteError::Taken(self.path.clone())
            }
            _ => WriteError::at(&self.path)(cause),
        })?;
        self.folder.disable_cleanup(true);
        partial::sync_names(partial::parent(&self.target));
        Ok(())
    }
}

fn sync_tree(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            sync_tree(&entry.path())?;
        } else {
            File::open(entry.path())?.sync_all()?;
        }
    }
    partial::sync_names(folder);
    Ok(())
}
