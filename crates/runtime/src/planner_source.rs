//! Where a planner's model comes from.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, bail, ensure};
use tendon_model::convert::{ConvertError, fetch_chat, mmproj_beside};
use tendon_planner::ChatFiles;

use crate::download::show_progress;

/// What a planner can be, for errors.
pub const KINDS: &str = "a GGUF file, a hub name such as HuggingFaceTB/SmolVLM-256M-Instruct, or an OpenAI-compatible server's URL";

/// The files of a GGUF, or of a hub name, which is downloaded once.
pub fn chat_files(source: &str, mmproj: Option<&Path>) -> anyhow::Result<ChatFiles> {
    let model = tendon_host::expand_home(source);
    ensure!(
        !model.is_dir(),
        "{source} is a folder; give the GGUF in it, or make one with `tendon model convert-planner`"
    );
    if model.exists() {
        let mmproj = mmproj.map(Into::into).or_else(|| mmproj_beside(&model)).with_context(|| {
            format!("{source} needs its image encoder; put its mmproj file beside it, or give --planner-mmproj")
        })?;
        return Ok(ChatFiles { model, mmproj });
    }
    let missing = format!("there is no file {source}; --planner takes {KINDS}");
    ensure!(!source.to_lowercase().ends_with(".gguf"), missing);
    match show_progress(&AtomicBool::new(false), |monitor| fetch_chat(source, monitor)) {
        Err(error) if matches!(error.downcast_ref(), Some(ConvertError::NoSource(_))) => {
            bail!(missing)
        }
        files => files
            .map(|files| ChatFiles { mmproj: mmproj.map_or(files.mmproj, Into::into), ..files }),
    }
}

/// Whether `path` is a typed plan: a file that is not named as a GGUF, and is too small to be one.
pub fn is_plan_file(path: &Path) -> bool {
    let is_small = path.metadata().is_ok_and(|file| !file.is_dir() && file.len() <= 1 << 20);
    is_small && !tendon_host::has_extension(path, "gguf")
}
