//! Unfinished files and folders. Each is locked by its writer, so an unlocked one is abandoned.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

const PREFIX: &str = ".tendon-";
const SUFFIX: &str = ".partial";

/// Where `path` leads, so that a link is written through and not replaced by a copy.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => match fs::read_link(path) {
            Ok(target) => resolve(&path.with_file_name("").join(target)),
            Err(_) => std::path::absolute(path),
        },
        resolved => resolved,
    }
}

/// The folder that a resolved path is in.
pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Makes a partial in `folder` with `make`, and returns it with its lock. It gets what the umask
/// allows of `mode`.
pub fn create<T: AsRef<Path>>(
    folder: &Path,
    mode: u32,
    make: impl Fn(&tempfile::Builder) -> io::Result<T>,
) -> io::Result<(T, File)> {
    fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX).permissions(Permissions::from_mode(mode));
    loop {
        let partial = make(&builder)?;
        // Where a file system has no locks, nobody can take one to clear this away either.
        let lock = File::open(&partial).inspect(|lock| drop(lock.lock()));
        // Another process may have cleared it away just before it was locked.
        if partial.as_ref().exists() {
            return Ok((partial, lock?));
        }
    }
}

/// Removes what killed writers left in `folder`. It looks only once, so that filling a folder
/// takes linear time.
pub fn clear_abandoned(folder: &Path) {
    static CLEARED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if !CLEARED.lock().unwrap_or_else(PoisonError::into_inner).insert(folder.into()) {
        return;
    }
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_partial =
            name.to_str().is_some_and(|n| n.starts_with(PREFIX) && n.ends_with(SUFFIX));
        let path = entry.path();
        if is_partial
            && let Ok(lock) = File::open(&path)
            && lock.try_lock().is_ok()
        {
            let _ = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        }
    }
}

/// Makes a new name in `folder` outlast a power cut.
pub fn sync_names(folder: &Path) {
    // The file is already in place, and some network file systems cannot sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
