//! Tells one file of weights from another, and notices when an open one is overwritten.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
};

/// Reading all of a 15 GB model would hold up every run. Training changes every layer.
const SAMPLES: u64 = 256;
const SAMPLE_BYTES: u64 = 16 << 10;

/// An open file, and what it held when it was opened.
pub struct WatchedFile {
    pub file: File,
    pub then: Metadata,
    /// Its size, and the CRC-32 of evenly spaced pieces of it.
    pub fingerprint: String,
}

impl WatchedFile {
    pub fn new(file: File) -> io::Result<Self> {
        let then = file.metadata()?;
        Ok(Self { fingerprint: fingerprint(&file, then.len())?, then, file })
    }

    /// Whether it still holds the same. One that is renamed, replaced by a rename or deleted does.
    pub fn is_unchanged(&self) -> bool {
        let Ok(now) = self.file.metadata() else { return false };
        let written = |at: &Metadata| (at.len(), at.mtime(), at.mtime_nsec());
        let touched = |at: &Metadata| (at.ctime(), at.ctime_nsec());
        // A copy can put the time of writing back, but not the time of the inode's last change.
        written(&now) == written(&self.then)
            && (touched(&now) == touched(&self.then)
                || fingerprint(&self.file, now.len()).is_ok_and(|now| now == self.fingerprint))
    }
}

fn fingerprint(file: &File, size: u64) -> io::Result<String> {
    let mut sum = crc32fast::Hasher::new();
    let mut piece = vec![0; SAMPLE_BYTES as usize];
    for offset in (0..size).step_by((size / SAMPLES).max(SAMPLE_BYTES) as usize) {
        let piece = &mut piece[..(size - offset).min(SAMPLE_BYTES) as usize];
        file.read_exact_at(piece, offset)?;
        sum.update(piece);
    }
    Ok(format!("{size}-{:08x}", sum.finalize()))
}

#[cfg(test)]
mod tests {
    use std::{fs, thread, time::Duration};

    use super::*;

    #[test]
    fn only_new_contents_are_a_change() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["a", "b"].map(|name| folder.path().join(name));
        fs::write(&first, "123456789").unwrap();
        let watched = WatchedFile::new(File::open(&first).unwrap()).unwrap();
        assert_eq!(watched.fingerprint, "9-cbf43926");

        // The kernel's file times advance once a tick.
        thread::sleep(Duration::from_millis(20));
        fs::rename(&first, &second).unwrap();
        assert!(watched.is_unchanged());
        fs::write(&second, "987654321").unwrap();
        assert!(!watched.is_unchanged());
        watched.file.set_modified(watched.then.modified().unwrap()).unwrap();
        assert!(!watched.is_unchanged());
    }
}
