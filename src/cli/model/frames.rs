//! Frames from files, for the commands that have no camera.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::dialect::DialectArgs;
use super::pixel::PixelArgs;

/// One question to a model about one image.
#[derive(clap::Args)]
pub struct Query {
    /// What the arm should do
    pub instruction: String,
    /// A JPEG or PNG frame
    #[arg(long, value_name = "FILE")]
    pub image: PathBuf,
    /// A model file [default: the demo model]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    #[command(flatten)]
    pub dialect: DialectArgs,
    #[command(flatten)]
    pub pixel: PixelArgs,
}

/// The files in a folder with one of these extensions, in order of name.
pub fn files_in(folder: &Path, extensions: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let listing = folder.read_dir().and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut files: Vec<PathBuf> =
        listing.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    files.retain(|file| {
        file.extension().is_some_and(|own| extensions.iter().any(|e| own.eq_ignore_ascii_case(e)))
    });
    files.sort();
    ensure!(!files.is_empty(), "{} has no .{} files", folder.display(), extensions.join(" or ."));
    Ok(files)
}

pub fn images_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    files_in(folder, &["jpg", "jpeg", "png"])
}
