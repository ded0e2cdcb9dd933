//! A file that is written whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Kind, WriteError, partial};

const ANY_FILE: Kind = Kind { name: "a file", extensions: &[], recognise: |_, _| true };

/// Replaces any file at `path`, whole or not at all. For names that Tendon chooses and files that
/// it has just read. A name that a user gives needs an [`OutputFile`].
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), WriteError> {
    OutputFile { path: path.into(), kind: ANY_FILE }.write(bytes)
}

/// Checks before the work that [`write()`] will be able to.
pub fn check_writable(path: &Path) -> Result<(), WriteError> {
    OutputFile::check(path, ANY_FILE).map(drop)
}

/// A destination that has been checked. Make it before the work, so that a slip costs nothing.
#[derive(Clone, Debug)]
pub struct OutputFile {
    path: PathBuf,
    kind: Kind,
}

impl OutputFile {
    /// Checks the name, what is there, and that the folder can be written or made.
    pub fn check(path: &Path, kind: Kind) -> Result<Self, WriteError> {
        kind.check_replaceable(path)?;
        kind.check_extension(path)?;
        let try_folder = || {
            if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            let target = partial::resolve(path)?;
            let folder = partial::parent(&target);
            partial::clear_abandoned(folder);
            tempfile::tempfile_in(folder.ancestors().find(|up| up.exists()).unwrap_or(folder))
        };
        try_folder().map_err(WriteError::at(path))?;
        Ok(Self { path: path.into(), kind })
    }

    /// As it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes all of `bytes`, or nothing.
    pub fn write(&self, bytes: &[u8]) -> Result<(), WriteError> {
        let mut partial = self.begin()?;
        partial.file().write_all(bytes).map_err(WriteError::at(&self.path))?;
        partial.commit()
    }

    /// Starts a file that is too large to hold in memory, and makes its folder if need be.
    pub fn begin(&self) -> Result<PartialFile, WriteError> {
        let begin = || {
            let target = partial::resolve(&self.path)?;
            let folder = partial::parent(&target);
            let (file, lock) = partial::create(folder, 0o666, |new| new.tempfile_in(folder))?;
            if let Some(old) = target.metadata().ok().filter(|old| old.is_file()) {
                // A file system without permissions, such as a memory card's, refuses this.
                let _ = file.as_file().set_permissions(old.permissions());
            }
            Ok(PartialFile { output: self.clone(), target, file, _lock: lock })
        };
        begin().map_err(WriteError::at(&self.path))
    }
}

/// A file being written. Dropping it leaves the destination as it was.
pub struct PartialFile {
    output: OutputFile,
    target: PathBuf,
    file: NamedTempFile,
    _lock: File,
}

impl PartialFile {
    /// Where to write.
    pub fn file(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    /// Gives it its name.
    pub fn commit(self) -> Result<(), WriteError> {
        let OutputFile { path, kind } = &self.output;
        self.file.as_file().sync_all().map_err(WriteError::at(path))?;
        // Something else may have taken the name during the work.
        kind.check_replaceable(path)?;
        self.file.persist(&self.target).map_err(|failure| WriteError::at(path)(failure.error))?;
        partial::sync_names(partial::parent(&self.target));
        Ok(())
    }
}
