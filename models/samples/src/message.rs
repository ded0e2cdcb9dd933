//! The wire format that the trainer reads.

use std::io::Write;

use image::RgbImage;
use serde::Serialize;

#[derive(Serialize)]
struct Header<'a, T> {
    size: (u32, u32),
    #[serde(flatten)]
    body: &'a T,
}

pub fn send(
    output: &mut impl Write,
    body: &impl Serialize,
    frame: &RgbImage,
) -> anyhow::Result<()> {
    let header = serde_json::to_string(&Header { size: frame.dimensions(), body })?;
    writeln!(output, "{header}")?;
    output.write_all(frame)?;
    Ok(output.flush()?)
}
