//! What a rig remembers of its bench, so that commands need not be told.

use std::path::PathBuf;

use serde::Deserialize;
use toml_edit::DocumentMut;

/// The rig file's `[devices]`. Each stands in for the flag of its name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Devices {
    pub port: Option<PathBuf>,
    pub camera: Option<String>,
    pub wrist_camera: Option<String>,
    pub model: Option<PathBuf>,
}

/// Recordings keep a rig's text and get shared, and a camera's URL may hold a password.
pub(super) fn left_out_of(text: &str) -> anyhow::Result<String> {
    let mut document: DocumentMut = text.parse()?;
    document.retain(|key, _| !key.eq_ignore_ascii_case("devices"));
    Ok(document.to_string())
}
