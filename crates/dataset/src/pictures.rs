//! An episode's pictures: JPEG or PNG files, one after another in one file.

use std::fs::File;
use std::io::Cursor;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use image::metadata::Orientation;
use image::{ImageDecoder, ImageReader, RgbImage};
use jpeg_encoder::{ColorType, Encoder};
use tendon_camera::decode_image;
use tendon_host::has_extension;

use super::folder::{PICTURES, WRIST_PICTURES, listed};
use super::{Episode, Stored, frame_order};

/// From 90 up the encoder keeps colour at full resolution.
const JPEG_QUALITY: u8 = 90;
/// An episode's pictures are in memory while it is added.
const MAX_EPISODE_BYTES: u64 = 2 << 30;

/// A frame as a dataset keeps it.
pub fn encode(frame: &RgbImage) -> anyhow::Result<Vec<u8>> {
    let (mut jpeg, size) = (Vec::new(), (frame.width().try_into()?, frame.height().try_into()?));
    Encoder::new(&mut jpeg, JPEG_QUALITY).encode(frame, size.0, size.1, ColorType::Rgb)?;
    Ok(jpeg)
}

/// A picture that EXIF says to turn is stored turned, as not every trainer reads EXIF.
pub(super) fn upright(bytes: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let reader = ImageReader::new(Cursor::new(&bytes)).with_guessed_format()?;
    let orientation = reader.into_decoder()?.orientation()?;
    if orientation == Orientation::NoTransforms {
        Ok(bytes)
    } else {
        encode(&decode_image(&bytes)?)
    }
}

/// Reads one stored episode's pictures.
pub struct Pictures {
    file: File,
    /// Where each begins, and then the end.
    offsets: Vec<u64>,
}

impl Pictures {
    /// Refuses a file that is not as long as `episode` says.
    pub fn open(stored: &Stored, episode: &Episode) -> anyhow::Result<Self> {
        Self::in_file(&stored.path(PICTURES), &episode.picture_bytes, episode)
    }

    /// The same for its wrist camera's, if it has any.
    pub fn of_wrist(stored: &Stored, episode: &Episode) -> anyhow::Result<Option<Self>> {
        let lengths = &episode.wrist_picture_bytes;
        let open = || Self::in_file(&stored.path(WRIST_PICTURES), lengths, episode);
        (!lengths.is_empty()).then(open).transpose()
    }

    fn in_file(path: &Path, lengths: &[u32], episode: &Episode) -> anyhow::Result<Self> {
        let file = File::open(path).context("cannot read its pictures; copy the episode again")?;
        let mut offsets = vec![0];
        for state in 0..episode.states.len() {
            let bytes = lengths.get(state).copied().unwrap_or(0);
            offsets.push(offsets[state] + u64::from(bytes));
        }
        let (found, expected) = (file.metadata()?.len(), offsets[episode.states.len()]);
        ensure!(
            found == expected,
            "its pictures take {found} bytes, not {expected}; copy the episode again"
        );
        Ok(Self { file, offsets })
    }

    /// The offset and the length of a state's picture.
    pub fn place(&self, state: usize) -> [u64; 2] {
        [self.offsets[state], self.offsets[state + 1] - self.offsets[state]]
    }

    /// Empty if there is none.
    pub fn bytes(&self, state: usize) -> anyhow::Result<Vec<u8>> {
        let [offset, length] = self.place(state);
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// Decoded.
    pub fn frame(&self, state: usize) -> anyhow::Result<RgbImage> {
        ensure!(state + 1 < self.offsets.len(), "it has no state {state}; label it again");
        decoded(&self.bytes(state)?, state)
    }
}

pub(super) fn decoded(bytes: &[u8], state: usize) -> anyhow::Result<RgbImage> {
    decode_image(bytes).with_context(|| format!("picture {state} is damaged; copy it again"))
}

/// A folder's JPEG and PNG files, in the order of the counts or times in their names.
pub fn in_order(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = listed(folder)?;
    paths.retain(|path| ["jpg", "jpeg", "png"].iter().any(|kind| has_extension(path, kind)));
    frame_order::sort(&mut paths);
    Ok(paths)
}

/// The bytes of those files.
pub(super) fn read_folder(folder: &Path) -> anyhow::Result<Vec<Vec<u8>>> {
    let paths = in_order(folder)?;
    let bytes: u64 = paths.iter().filter_map(|path| path.metadata().ok()).map(|m| m.len()).sum();
    ensure!(bytes <= MAX_EPISODE_BYTES, "its pictures take over 2 GiB; make them smaller");
    let read = |path: &PathBuf| -> anyhow::Result<Vec<u8>> {
        let bytes = std::fs::read(path)?;
        decode_image(&bytes)?;
        Ok(bytes)
    };
    let named = |path| read(path).with_context(|| format!("cannot read {}", path.display()));
    paths.iter().map(named).collect()
}
