//! Kinds of file: what each is called, and how one is known.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::WriteError;

const START_BYTES: u64 = 4096;
/// This field's formats, which have no media type.
const UNREGISTERED: [&str; 9] =
    ["gguf", "mcap", "npy", "npz", "onnx", "parquet", "pt", "pth", "safetensors"];

/// A kind of file. One may replace only another of its kind.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// With its article, as in "is not a GGUF file".
    pub name: &'static str,
    /// In lower case, the usual one first.
    pub extensions: &'static [&'static str],
    /// Whether a file is one, from its first 4 KiB and its length.
    pub recognise: fn(start: &[u8], length: u64) -> bool,
}

impl Kind {
    /// Weights.
    pub const MODEL: Self = Self {
        name: "a GGUF file",
        extensions: &["gguf"],
        recognise: |start, _| start.starts_with(b"GGUF"),
    };
    /// An animation.
    pub const GIF: Self = Self {
        name: "a GIF animation",
        extensions: &["gif"],
        recognise: |start, _| start.starts_with(b"GIF8"),
    };
    /// A PNG or a JPEG.
    pub const PICTURE: Self = Self {
        name: "a PNG or JPEG picture",
        extensions: &["png", "jpg", "jpeg"],
        recognise: |start, _| start.starts_with(b"\x89PNG") || start.starts_with(b"\xFF\xD8\xFF"),
    };
    /// An SVG whose first line is as Tendon writes it, so that a user's own drawing is not one.
    pub const PLOT: Self = Self {
        name: "an SVG plot of Tendon's",
        extensions: &["svg"],
        recognise: |start, _| {
            let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
            line.starts_with(b"<svg ") && line.ends_with(br#""sans-serif" font-size="13">"#)
        },
    };

    /// Refuses a name that promises another format. One that promises none, such as `.bin`, passes.
    pub fn check_extension(&self, path: &Path) -> Result<(), WriteError> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let media_type = mime_guess::from_ext(&extension).first_or_octet_stream();
        let names_a_format = media_type != mime_guess::mime::APPLICATION_OCTET_STREAM
            || UNREGISTERED.contains(&extension.as_str());
        match self.extensions.first() {
            Some(usual) if names_a_format && !self.extensions.contains(&extension.as_str()) => {
                Err(WriteError::Extension { path: path.into(), kind: self.name, extension: usual })
            }
            _ => Ok(()),
        }
    }

    /// Refuses a path that holds anything but a writable file that is empty or of this kind.
    pub(crate) fn check_replaceable(&self, path: &Path) -> Result<(), WriteError> {
        let existing = match path.metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            found => found.map_err(WriteError::at(path))?,
        };
        let is_one = || -> io::Result<bool> {
            let mut start = Vec::new();
            File::open(path)?.take(START_BYTES).read_to_end(&mut start)?;
            Ok(start.is_empty() || (self.recognise)(&start, existing.len()))
        };
        if !existing.is_file() || !is_one().map_err(WriteError::at(path))? {
            Err(WriteError::OtherKind { path: path.into(), kind: self.name })
        } else if existing.permissions().readonly() {
            Err(WriteError::ReadOnly(path.into()))
        } else {
            Ok(())
        }
    }
}
