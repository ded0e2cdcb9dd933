//! The named tensors that a graph can use, and their bytes.

use std::{fs::File, io, rc::Rc};

use memmap2::{Mmap, MmapMut};

use crate::gguf::Entry;

/// Tensors in a mapping, which is aligned as ggml wants its buffers.
pub struct Weights {
    pub(crate) bytes: Rc<Mmap>,
    pub(crate) tensors: Vec<Entry>,
}

impl Weights {
    /// Maps a file. Do so only in a child process, and discard what that computes once another
    /// program has written to the file.
    pub fn map(file: &File, tensors: Vec<Entry>) -> io::Result<Self> {
        // SAFETY: nothing can keep other programs from the file; see above. Its bytes are only
        // ever read as numbers.
        Ok(Self { bytes: unsafe { Mmap::map(file) }?.into(), tensors })
    }

    /// Copies tensors that were made in memory.
    pub fn copy(bytes: &[u8], tensors: Vec<Entry>) -> io::Result<Self> {
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(Self { bytes: copy.make_read_only()?.into(), tensors })
    }
}
