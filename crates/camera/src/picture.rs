//! Decodes pictures, within limits that keep a wrong file from exhausting memory.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};

use crate::CameraError;

/// Room for a 4K frame as PNG.
pub(crate) const MAX_BYTES: usize = 32 << 20;
const MAX_SIDE: u32 = 8192;

/// A picture as a camera sends it.
#[derive(Debug, PartialEq)]
pub(crate) enum Encoded {
    /// JPEG or PNG.
    Compressed(Vec<u8>),
    /// Two pixels in four bytes, with at least `height` rows of `stride` bytes.
    Yuyv { bytes: Vec<u8>, width: u32, height: u32, stride: usize },
}

impl Encoded {
    pub fn decode(&self) -> io::Result<RgbImage> {
        match *self {
            Self::Compressed(ref bytes) => decode_image(bytes),
            Self::Yuyv { width, .. } if width % 2 == 1 => Err(io::Error::other("its width is odd")),
            Self::Yuyv { ref bytes, width, height, stride } => {
                Ok(RgbImage::from_fn(width, height, |x, y| {
                    let pair = &bytes[y as usize * stride + x as usize / 2 * 4..];
                    rgb_of(pair[x as usize % 2 * 2], pair[1], pair[3])
                }))
            }
        }
    }
}

/// BT.601 with limited range, which is V4L2's default for a webcam's YUYV.
fn rgb_of(luma: u8, blue: u8, red: u8) -> Rgb<u8> {
    let luma = 1.164_38 * (f32::from(luma) - 16.0);
    let (blue, red) = (f32::from(blue) - 128.0, f32::from(red) - 128.0);
    let colours = [1.596_03 * red, -0.391_76 * blue - 0.812_97 * red, 2.017_23 * blue];
    Rgb(colours.map(|colour| (luma + colour).round() as u8))
}

/// Whether a file is a JPEG or PNG by its first bytes, or else by its name.
pub fn is_picture(path: &Path) -> bool {
    let sniffed = ImageReader::open(path).and_then(ImageReader::with_guessed_format);
    let format = sniffed.map_or(ImageFormat::from_path(path).ok(), |reader| reader.format());
    !path.is_dir() && matches!(format, Some(ImageFormat::Jpeg | ImageFormat::Png))
}

/// Reads a JPEG or PNG file of at most 32 MiB and 8192 pixels a side, whatever its name.
pub fn read_image(path: impl AsRef<Path>) -> Result<RgbImage, CameraError> {
    let path = path.as_ref();
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        decode_image(&bytes)
    };
    read().map_err(|cause| CameraError::Image { path: path.to_owned(), cause: cause.to_string() })
}

/// Decodes a JPEG or PNG, within the limits of [`read_image`], and turns it as its EXIF data says.
pub fn decode_image(bytes: &[u8]) -> io::Result<RgbImage> {
    if bytes.len() > MAX_BYTES {
        return Err(too_large());
    }
    let (format, bytes) = match image::guess_format(bytes) {
        Ok(format @ ImageFormat::Jpeg) => {
            let jpeg = whole_jpeg(bytes).ok_or_else(|| io::Error::other("it is cut off"))?;
            (format, with_huffman_tables(jpeg))
        }
        Ok(format @ ImageFormat::Png) => (format, bytes.into()),
        _ => return Err(io::Error::other("it is neither JPEG nor PNG")),
    };
    let reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut decoder = reader.into_decoder().map_err(io::Error::other)?;
    let (width, height) = decoder.dimensions();
    check_size(width, height)?;
    let orientation = decoder.orientation().map_err(io::Error::other)?;
    let mut picture = DynamicImage::from_decoder(decoder).map_err(io::Error::other)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_rgb8())
}

pub(crate) fn check_size(width: u32, height: u32) -> io::Result<()> {
    if width.max(height) > MAX_SIDE {
        let cause = format!("it is {width} by {height} pixels, and the limit is {MAX_SIDE} a side");
        return Err(io::Error::other(cause));
    }
    Ok(())
}

/// Whether two sizes have the same ratio of width to height.
pub(crate) fn is_same_shape(a: [u32; 2], b: [u32; 2]) -> bool {
    let ratio = |[width, height]: [u32; 2]| f64::from(width) / f64::from(height);
    (ratio(a) / ratio(b) - 1.0).abs() < 0.01
}

pub(crate) fn too_large() -> io::Error {
    io::Error::other(format!("the picture is larger than {} MiB", MAX_BYTES >> 20))
}

/// Webcams leave out the standard Huffman tables. The decoder supplies them only after this tag.
fn with_huffman_tables(jpeg: &[u8]) -> Cow<'_, [u8]> {
    const TABLE: [u8; 2] = [0xFF, 0xC4];
    const MOTION_JPEG_TAG: &[u8] = b"\xFF\xE0\x00\x07AVI1\0";
    match jpeg.windows(2).any(|pair| pair == TABLE) {
        true => jpeg.into(),
        false => [&jpeg[..2], MOTION_JPEG_TAG, &jpeg[2..]].concat().into(),
    }
}

/// The picture without what follows it, such as a phone's short video. `None` if it is cut off:
/// the decoder would paint the missing part grey, and the policy would act on that.
fn whole_jpeg(bytes: &[u8]) -> Option<&[u8]> {
    const END_OF_IMAGE: u8 = 0xD9;
    let mut at = 2;
    loop {
        at += bytes.get(at..)?.iter().position(|&byte| byte == 0xFF)? + 1;
        match *bytes.get(at)? {
            END_OF_IMAGE => return Some(&bytes[..=at]),
            // An escaped byte, a restart or padding.
            0x00 | 0xD0..=0xD7 | 0xFF => {}
            // A segment, with its length. It may hold a thumbnail, which has an end of its own.
            0xC0..=0xCF | 0xDA..=0xFE => {
                at += 1 + usize::from(u16::from_be_bytes(*bytes[at + 1..].first_chunk()?));
            }
            _ => return None,
        }
    }
}
