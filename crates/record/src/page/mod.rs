//! What the report and the live page share.

use image::codecs::jpeg::JpegEncoder;
use image::{ImageResult, RgbImage};

/// Makes elements and keeps text as text. A page's own script follows it.
pub const COMMON_SCRIPT: &str = include_str!("common.js");
/// Colours, type and layout.
pub const COMMON_STYLE: &str = include_str!("common.css");

const JPEG_QUALITY: u8 = 80;

/// A frame for a person to look at.
pub fn jpeg(pixels: &RgbImage) -> ImageResult<Vec<u8>> {
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode_image(pixels)?;
    Ok(bytes)
}
