//! A checkpoint's small files, and the folders that hold them.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use serde::de::DeserializeOwned;

use super::ConvertError;

pub const CONFIG: &str = "config.json";
pub const PREPROCESSOR: &str = "preprocessor_config.json";
pub const TOKENIZER: &str = "tokenizer.json";

/// Llama 2's tokenizer, the largest of these files, has 2 MB.
pub const MAX_JSON_BYTES: u64 = 32_000_000;

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, ConvertError> {
    serde_json::from_str(&read_text(path)?).map_err(|error| ConvertError::invalid(path, error))
}

pub fn read_text(path: &Path) -> Result<String, ConvertError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_JSON_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| ConvertError::read(path, cause))?;
    if bytes.len() as u64 > MAX_JSON_BYTES {
        let limit = MAX_JSON_BYTES / 1_000_000;
        return Err(ConvertError::invalid(path, format!("it is over the limit of {limit} MB")));
    }
    let text = str::from_utf8(&bytes).map_err(|error| ConvertError::invalid(path, error))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Refuses to start what the disk under `folder` has no room for.
pub fn check_disk(folder: &Path, needed: u64) -> Result<(), ConvertError> {
    let disk = rustix::fs::statvfs(folder).map_err(|cause| ConvertError::write(folder, cause))?;
    match disk.f_bavail * disk.f_frsize {
        free if free < needed => Err(ConvertError::Disk { folder: folder.into(), needed, free }),
        _ => Ok(()),
    }
}
