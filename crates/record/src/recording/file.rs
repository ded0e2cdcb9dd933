//! A file that is a whole MCAP after every flush, so that a killed run needs no repair.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use mcap::records::op;

/// What recordings leave free. It holds a hundred stop reports, and any evaluation's scores.
const RESERVED_BYTES: u64 = 64 << 20;

/// Where a recording's bytes go.
pub trait Disk: Send + Sync + 'static {
    /// Writes all of `bytes` at `offset`, and ends the file after them.
    fn end_with(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Waits until what was written would outlast a power cut.
    fn sync(&self) -> io::Result<()>;
    /// Its free and total bytes, if it knows them.
    fn space(&self) -> Option<[u64; 2]>;
}

/// Fails if `bytes` more would leave too little for what matters more than a recording.
pub fn check_room(disk: &dyn Disk, bytes: u64) -> io::Result<()> {
    match disk.space() {
        Some([free, total]) if free < bytes + RESERVED_BYTES.min(total / 4) => Err(io::Error::new(
            io::ErrorKind::StorageFull,
            "the disk is nearly full, and the rest is kept for stop reports and scores",
        )),
        _ => Ok(()),
    }
}

impl Disk for File {
    fn end_with(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)?;
        self.set_len(offset + bytes.len() as u64)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn space(&self) -> Option<[u64; 2]> {
        let disk = rustix::fs::fstatvfs(self).ok()?;
        Some([disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize)))
    }
}

/// Holds records until a flush, which writes them over the last ending and adds a new one.
pub struct SealedFile {
    disk: Arc<dyn Disk>,
    /// Where the ending on disk begins.
    offset: u64,
    pending: Vec<u8>,
    failed: bool,
}

impl SealedFile {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, offset: 0, pending: Vec::new(), failed: false }
    }
}

impl Write for SealedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut bytes = std::mem::take(&mut self.pending);
        if bytes.is_empty() || self.failed {
            return Ok(());
        }
        let length = bytes.len() as u64;
        if !has_own_ending(&bytes) {
            bytes.extend(ending());
        }
        let written =
            check_room(&*self.disk, length).and_then(|()| self.disk.end_with(&bytes, self.offset));
        self.failed = written.is_err();
        if self.failed {
            // The last ending's space is still ours, even on a full disk.
            let _ = self.disk.end_with(&ending(), self.offset);
        }
        self.offset += length;
        written
    }
}

const FOOTER_BODY: usize = 20;

/// The records that close a file with no summary and no checksum.
fn ending() -> Vec<u8> {
    let zeros =
        |opcode, length| [&[opcode][..], &(length as u64).to_le_bytes(), &vec![0; length]].concat();
    [&zeros(op::DATA_END, 4), &zeros(op::FOOTER, FOOTER_BODY), mcap::MAGIC].concat()
}

fn has_own_ending(bytes: &[u8]) -> bool {
    let footer =
        bytes.strip_suffix(mcap::MAGIC).and_then(<[u8]>::last_chunk::<{ 9 + FOOTER_BODY }>);
    footer.is_some_and(|footer| footer[0] == op::FOOTER)
}
