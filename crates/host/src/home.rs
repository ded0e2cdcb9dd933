//! Where Tendon keeps a user's files.

use std::path::{Path, PathBuf};

/// For the rig file.
pub fn config_folder() -> PathBuf {
    xdg_folder("XDG_CONFIG_HOME", ".config")
}

/// For recordings and evaluations.
pub fn data_folder() -> PathBuf {
    xdg_folder("XDG_DATA_HOME", ".local/share")
}

/// For stop records and servo backups.
pub fn state_folder() -> PathBuf {
    xdg_folder("XDG_STATE_HOME", ".local/state")
}

/// For what can be worked out again.
pub fn cache_folder() -> PathBuf {
    xdg_folder("XDG_CACHE_HOME", ".cache")
}

fn xdg_folder(variable: &str, under_home: &str) -> PathBuf {
    let base = std::env::var_os(variable).filter(|base| !base.is_empty()).map(PathBuf::from);
    base.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(under_home)).join("tendon")
}

/// `path` with a leading `~` as the home folder. A shell leaves it in `--out=~/x` and in quotes.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
