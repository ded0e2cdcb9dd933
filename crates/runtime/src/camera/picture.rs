//! Frames as PNG and JPEG.

use std::io::Cursor;
use std::path::Path;

use anyhow::Context;
use image::codecs::jpeg::JpegEncoder;
use image::{ImageFormat, RgbImage};
use tendon_host::{Kind, OutputFile};

const JPEG_QUALITY: u8 = 90;

/// Where a frame is to be saved, as PNG or JPEG.
pub struct PictureFile {
    file: OutputFile,
    format: ImageFormat,
}

impl PictureFile {
    /// Refuses a name of another format, and a path that holds something else or cannot be written.
    pub fn check(path: &Path) -> anyhow::Result<Self> {
        let format = (ImageFormat::from_path(path).ok())
            .filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg))
            .with_context(|| format!("end the name {} with .png or .jpg", path.display()))?;
        Ok(Self { file: OutputFile::check(path, Kind::PICTURE)?, format })
    }

    /// Whole or not at all.
    pub fn save(self, frame: &RgbImage) -> anyhow::Result<()> {
        let mut bytes = Cursor::new(Vec::new());
        frame.write_to(&mut bytes, self.format)?;
        Ok(self.file.write(bytes.get_ref())?)
    }
}

/// A frame for a browser.
pub fn jpeg(frame: &RgbImage) -> Vec<u8> {
    let mut jpeg = Vec::new();
    JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY)
        .encode_image(frame)
        .expect("a frame fits a JPEG in memory");
    jpeg
}
