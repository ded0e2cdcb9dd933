//! A checkpoint's safetensors shards, read a tensor at a time and never mapped.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use half::{bf16, f16};
use serde::Deserialize;

use super::{
    ConvertError,
    files::{MAX_JSON_BYTES, read_json},
};

pub const INDEX: &str = "model.safetensors.index.json";
pub const SINGLE_FILE: &str = "model.safetensors";

pub struct Checkpoint(HashMap<String, Stored>);

/// Where a tensor lies.
#[derive(Clone)]
pub struct Stored {
    pub name: String,
    pub shape: Vec<usize>,
    pub bytes: usize,
    dtype: String,
    shard: Arc<(File, Box<Path>)>,
    offset: u64,
}

/// The files that hold the weights.
pub fn shard_names(folder: &Path) -> Result<BTreeSet<String>, ConvertError> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }

    let path = folder.join(INDEX);
    if !path.exists() {
        return Ok([SINGLE_FILE.into()].into());
    }
    let names: BTreeSet<_> = read_json::<Index>(&path)?.weight_map.into_values().collect();
    // The names become paths that a download writes to.
    match names.iter().find(|name| Path::new(name).file_name() != Some(name.as_ref())) {
        Some(name) => Err(ConvertError::invalid(&path, format!("{name:?} is not a file name"))),
        None => Ok(names),
    }
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self, ConvertError> {
        let mut tensors = HashMap::new();
        for name in shard_names(folder)? {
            tensors.extend(Self::open_file(&folder.join(name))?.0);
        }
        Ok(Self(tensors))
    }

    pub fn open_file(path: &Path) -> Result<Self, ConvertError> {
        #[derive(Deserialize)]
        struct Entry {
            dtype: String,
            shape: Vec<usize>,
            data_offsets: [u64; 2],
        }

        let unreadable = |cause| ConvertError::read(path, cause);
        let damaged = |what: &str| ConvertError::invalid(path, format!("{what}; fetch it again"));
        let file = File::open(path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        let mut length = [0; 8];
        file.read_exact_at(&mut length, 0).map_err(unreadable)?;
        let length = u64::from_le_bytes(length);
        if length > MAX_JSON_BYTES {
            return Err(damaged("it is not a safetensors file (a Git LFS pointer, perhaps)"));
        }
        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, 8).map_err(unreadable)?;
        let mut entries: HashMap<String, serde_json::Value> =
            serde_json::from_slice(&header).map_err(|_| damaged("its header is damaged"))?;
        entries.remove("__metadata__");

        let shard = Arc::new((file, path.into()));
        let data = 8 + length;
        let mut tensors = HashMap::new();
        for (name, entry) in entries {
            let Entry { dtype, shape, data_offsets: [start, end] } =
                Entry::deserialize(entry).map_err(|_| damaged("its header is damaged"))?;
            if start > end || end > size - data {
                return Err(damaged("it is cut off"));
            }
            let (offset, bytes) = (data + start, (end - start) as usize);
            let shard = shard.clone();
            tensors.insert(name.clone(), Stored { name, shape, bytes, dtype, shard, offset });
        }
        Ok(Self(tensors))
    }

    /// As they are stored.
    pub fn first_rows(&self, name: &str, count: usize) -> Result<Vec<u8>, ConvertError> {
        let (whole, rows) = (self.find(name)?, self.size(name, 0)?);
        Stored { bytes: whole.bytes / rows * count.min(rows), ..whole.clone() }.read()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// One of a tensor's dimensions, for the sizes that are stored nowhere else.
    pub fn size(&self, name: &str, dimension: usize) -> Result<usize, ConvertError> {
        let stored = self.find(name)?;
        stored.shape.get(dimension).copied().filter(|&size| size > 0).ok_or_else(|| {
            let problem = format!("tensor {name} has the impossible shape {:?}", stored.shape);
            ConvertError::invalid(&stored.shard.1, problem)
        })
    }

    /// A tensor of floats that must have this shape.
    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<Stored, ConvertError> {
        let stored = self.find(name)?;
        if stored.shape != shape {
            let (found, expected) = (stored.shape.clone(), shape.to_vec());
            return Err(ConvertError::Shape { name: name.into(), found, expected });
        }
        let invalid = |problem: String| ConvertError::invalid(&stored.shard.1, problem);
        let value_bytes = match stored.dtype.as_str() {
            "BF16" | "F16" => 2,
            "F32" => 4,
            other => return Err(invalid(format!("{name} is {other}, not BF16, F16 or F32"))),
        };
        let bytes = shape.iter().try_fold(value_bytes, |all: usize, &size| all.checked_mul(size));
        match bytes == Some(stored.bytes) {
            true => Ok(stored.clone()),
            false => Err(invalid(format!("the size of {name} does not match its shape"))),
        }
    }

    fn find(&self, name: &str) -> Result<&Stored, ConvertError> {
        self.0.get(name).ok_or_else(|| ConvertError::MissingTensor(name.into()))
    }
}

impl Stored {
    pub fn read(&self) -> Result<Vec<u8>, ConvertError> {
        let (file, path) = &*self.shard;
        let mut bytes = vec![0; self.bytes];
        file.read_exact_at(&mut bytes, self.offset).map_err(|e| ConvertError::read(path, e))?;
        // Each is read once, and would crowd out what the machine needs next.
        let length = std::num::NonZeroU64::new(self.bytes as u64);
        let _ = rustix::fs::fadvise(file, self.offset, length, rustix::fs::Advice::DontNeed);
        Ok(bytes)
    }

    /// Fills `values` from what `read` gave, starting at value number `first`.
    pub fn widen(&self, bytes: &[u8], first: usize, values: &mut [f32]) {
        fn fill<const N: usize>(from: &[[u8; N]], to: &mut [f32], widen: impl Fn([u8; N]) -> f32) {
            to.iter_mut().zip(from).for_each(|(value, &bytes)| *value = widen(bytes));
        }
        let halves = &bytes.as_chunks().0[first..];
        match self.dtype.as_str() {
            "BF16" => fill(halves, values, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            "F16" => fill(halves, values, |bytes| f16::from_le_bytes(bytes).to_f32()),
            _ => fill(&bytes.as_chunks().0[first..], values, f32::from_le_bytes),
        }
    }
}
