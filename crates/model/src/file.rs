//! The model file: one GGUF with the towers, projector, language model, vocabulary and card.
//!
//! llama.cpp refuses a file with tensors that it does not know. So the language model's tensors
//! come last, right after a byte tensor that holds a second GGUF header listing only them. From
//! there to its end the file is an ordinary Llama GGUF, and llama.cpp opens it at that offset.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::{Path, PathBuf},
};

use rustix::fs::{MemfdFlags, memfd_create};
use serde::Serialize;
use tendon_ggml::{
    Weights,
    gguf::{Entry, Header},
};

use crate::{
    Card, Device, Dialect, DialectChoice, GripperPoint, Head, HeadShape, ModelError, Vocabulary,
    identity::WatchedFile, memory,
};

/// Goes up whenever an older Tendon would misread a newer file.
pub(crate) const FORMAT_VERSION: u32 = 2;

pub(crate) const VERSION_KEY: &str = "tendon.format_version";
pub(crate) const CARD_KEY: &str = "tendon.card";
pub(crate) const PIECES_KEY: &str = "tokenizer.ggml.tokens";
pub(crate) const MERGES_KEY: &str = "tokenizer.ggml.merges";

pub(crate) const LLAMA_HEADER: &str = "llama_header";
/// The output layer's action rows, unquantized.
pub(crate) const ACTION_ROWS: &str = "action_output.weight";

/// An open model file whose header has been checked. Opening one runs no inference.
pub struct ModelFile {
    name: String,
    watched: WatchedFile,
    tensors: Vec<Entry>,
    /// What the model says about itself.
    pub card: Card,
    /// Its tokenizer.
    pub vocabulary: Vocabulary,
}

/// The tensors of one part of a model.
#[derive(Debug, Default, Serialize)]
pub struct TensorGroup {
    /// Numbers stored.
    pub parameters: u64,
    /// Bytes that they take.
    pub bytes: u64,
    /// How many tensors have each ggml type.
    pub types: BTreeMap<String, usize>,
}

impl ModelFile {
    /// Opens a file made by `convert`.
    pub fn open(path: &Path) -> Result<Self, ModelError> {
        let name = path.display().to_string();
        let open = || match path.metadata()?.is_file() {
            true => File::open(path),
            false => Err(io::Error::other(
                "it is not a file (a checkpoint's folder goes through `tendon model convert`)",
            )),
        };
        Self::read(name, open())
    }

    /// Opens a model that is embedded in the program.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self, ModelError> {
        // llama.cpp maps a file descriptor.
        let in_memory = || {
            let mut file = File::from(memfd_create("tendon-model", MemfdFlags::CLOEXEC)?);
            file.write_all(bytes).map(|()| file)
        };
        Self::read(name.into(), in_memory())
    }

    fn read(name: String, file: io::Result<File>) -> Result<Self, ModelError> {
        let look = |file: File| {
            let mut magic = [0; 4];
            file.read_at(&mut magic, 0)?;
            Ok((magic, WatchedFile::new(file)?))
        };
        let watched = match file.and_then(look) {
            Ok((magic, watched)) if &magic == b"GGUF" => watched,
            Ok(_) => return Err(ModelError::NotGguf { name }),
            Err(cause) => return Err(ModelError::Unreadable { name, cause }),
        };
        let damaged = |problem: String| ModelError::Damaged { name: name.clone(), problem };
        let header = Header::read(&descriptor_path(&watched.file)).map_err(damaged)?;
        let version = match header.u32(VERSION_KEY) {
            Some(version @ 1..=FORMAT_VERSION) => version,
            Some(found) => {
                return Err(ModelError::Version { name, found, expected: FORMAT_VERSION });
            }
            None => return Err(ModelError::Foreign { name }),
        };
        let tensors = header.tensors();
        let expected = tensors.iter().map(|entry| entry.offset + entry.bytes).max().unwrap_or(0);
        if watched.then.len() < expected {
            return Err(ModelError::CutOff { name, found: watched.then.len(), expected });
        }
        let mut card: Card = serde_json::from_str(&header.string(CARD_KEY).unwrap_or_default())
            .map_err(|error| damaged(format!("its card: {error}")))?;
        let heads = card.action_heads.values().map(|shape| shape.heads);
        let mut sizes = card.towers.iter().map(|tower| tower.heads).chain(heads);
        if card.patch_size == 0 || sizes.any(|heads| heads == 0) {
            return Err(damaged("its card has a size of zero".into()));
        }
        if version == 1 {
            card.gripper_point = version_1_gripper_point(&card);
        }
        let [pieces, merges] =
            [PIECES_KEY, MERGES_KEY].map(|key| header.strings(key).unwrap_or_default());
        let vocabulary = Vocabulary::new(pieces, merges).map_err(damaged)?;
        Ok(Self { name, watched, tensors, card, vocabulary })
    }

    /// With a user's changes to what its card says.
    pub fn with(mut self, choice: DialectChoice) -> Result<Self, ModelError> {
        let refused = |problem| ModelError::Dialect { name: self.name.clone(), problem };
        let dialect = self.card.dialect().with(choice).map_err(refused)?;
        self.card.answer_layout = dialect.layout;
        self.card.gripper_point = dialect.gripper_point;
        Ok(self)
    }

    /// Tells the file, as it was when opened, from any other.
    pub fn fingerprint(&self) -> &str {
        &self.watched.fingerprint
    }

    /// Fails if the file has been written to since it was opened. Its weights are mapped, so
    /// whatever was computed before this passes came from the old ones alone.
    pub fn check_unchanged(&self) -> Result<(), ModelError> {
        if self.watched.is_unchanged() { Ok(()) } else { Err(self.changed()) }
    }

    /// The error for a file that is no longer this one.
    pub fn changed(&self) -> ModelError {
        ModelError::Changed { name: self.name.clone() }
    }

    /// The path, or the name of an embedded model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.watched.then.len()
    }

    /// Where the embedded Llama GGUF starts.
    pub fn llama_offset(&self) -> Result<u64, ModelError> {
        let missing = || self.damaged(tendon_ggml::Error::NoTensor(LLAMA_HEADER.into()));
        Ok(self.find(LLAMA_HEADER).ok_or_else(missing)?.offset)
    }

    /// Sizes and types of `towers`, `projector`, `heads`, `embeddings` and `language`.
    pub fn groups(&self) -> BTreeMap<&'static str, TensorGroup> {
        let mut groups = BTreeMap::<_, TensorGroup>::new();
        for entry in self.tensors.iter().filter(|entry| entry.name != LLAMA_HEADER) {
            let part = match entry.name.split('.').next() {
                Some("tower") => "towers",
                Some("projector") => "projector",
                Some("flow" | "query") => "heads",
                Some("token_embd") => "embeddings",
                _ => "language",
            };
            let group = groups.entry(part).or_default();
            group.parameters += (entry.rows * entry.columns) as u64;
            group.bytes += entry.bytes;
            *group.types.entry(entry.storage.to_string()).or_default() += 1;
        }
        groups
    }

    /// Only inference maps the file: a process with locked memory would pin all of it.
    pub(crate) fn map(&self) -> Result<Weights, ModelError> {
        Weights::map(&self.watched.file, self.tensors.clone())
            .map_err(|cause| self.unreadable(cause))
    }

    /// The file again, positioned at the embedded Llama GGUF.
    pub(crate) fn open_llama(&self) -> Result<File, ModelError> {
        let start = SeekFrom::Start(self.llama_offset()?);
        File::open(descriptor_path(&self.watched.file))
            .and_then(|mut file| file.seek(start).map(|_| file))
            .map_err(|cause| self.unreadable(cause))
    }

    /// Fails unless it has that head, which is not its tokens.
    pub fn head(&self, head: Head) -> Result<&HeadShape, ModelError> {
        let shape = self.card.action_heads.get(&head);
        shape.ok_or_else(|| ModelError::NoHead { name: self.name.clone(), head })
    }

    /// Another handle on this very file.
    pub fn try_clone(&self) -> Result<Self, ModelError> {
        let again = Self::read(self.name.clone(), self.watched.file.try_clone())?;
        Ok(Self { card: self.card.clone(), ..again })
    }

    /// A GPU gets a copy of the weights, and a Jetson's cannot take memory from the page cache. So
    /// call this before and after loading on one.
    pub fn leave_page_cache(&self, device: &Device) {
        if device.is_gpu() {
            memory::leave_page_cache(&self.watched.file);
        }
    }

    /// A graph's failure, which is the file's if a tensor is missing.
    pub(crate) fn blame(&self, error: tendon_ggml::Error) -> ModelError {
        match error {
            tendon_ggml::Error::NoTensor(_) => self.damaged(error),
            _ => error.into(),
        }
    }

    /// An F32 tensor's values. Empty if there is none.
    pub(crate) fn floats(&self, name: &str) -> Result<Vec<f32>, ModelError> {
        let Some(entry) = self.find(name) else { return Ok(Vec::new()) };
        let mut bytes = vec![0; entry.bytes as usize];
        let read = self.watched.file.read_exact_at(&mut bytes, entry.offset);
        read.map_err(|cause| self.unreadable(cause))?;
        Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    pub(crate) fn damaged(&self, problem: impl ToString) -> ModelError {
        ModelError::Damaged { name: self.name.clone(), problem: problem.to_string() }
    }

    fn unreadable(&self, cause: io::Error) -> ModelError {
        ModelError::Unreadable { name: self.name.clone(), cause }
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        self.tensors.iter().find(|entry| entry.name == name)
    }
}

/// Version 1 did not say. Models of the demo trainer's sizes took the marker's pixel.
fn version_1_gripper_point(card: &Card) -> GripperPoint {
    let towers = card.towers.iter().map(|tower| [tower.width, tower.heads, tower.blocks]);
    let llama = &card.language;
    let sizes = [llama.width, llama.layers, llama.heads, llama.feed_forward, llama.vocabulary];
    if towers.eq([[96, 3, 3], [32, 1, 1]]) && sizes == [128, 4, 4, 256, 1024] {
        GripperPoint::Marker
    } else {
        Dialect::from(card.prompt_format).gripper_point
    }
}

/// A path to this very file, even if it has no name or has been replaced since.
fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
