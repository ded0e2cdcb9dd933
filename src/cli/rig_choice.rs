//! Which rig file is in force. No command that moves goes without the user's limits by a slip.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use tendon::runner::files;
use tendon::runner::rig::Rig;

use super::operator;

/// Set by programs that run a command as another user, whose home folder then hides the rig file.
const ELEVATED_BY: [(&str, &str); 3] =
    [("sudo", "SUDO_USER"), ("doas", "DOAS_USER"), ("pkexec", "PKEXEC_UID")];
const MAX_RIG_BYTES: u64 = 1 << 20;

/// Where a real arm's rig file is when none is named. It need not exist.
pub fn usual_path() -> anyhow::Result<PathBuf> {
    if let Some((program, _)) = ELEVATED_BY.iter().find(|(_, by)| std::env::var_os(by).is_some()) {
        bail!(
            "under {program}, your own rig file would be missed, with its limits and stop button; run without {program} (`tendon doctor` shows how to get real-time rights), or name the file with --rig"
        );
    }
    Ok(Rig::default_path())
}

/// A link that leads nowhere counts, so that it is an error and no reason to go without limits.
pub fn is_there(path: &Path) -> bool {
    !path.symlink_metadata().is_err_and(|cause| cause.kind() == std::io::ErrorKind::NotFound)
}

/// For start-up and `doctor`.
pub fn describe_none() -> String {
    format!(
        "none ({} does not exist), so only built-in limits apply",
        Rig::default_path().display()
    )
}

/// Checks before the work that its result can be stored in `path`.
pub fn check_updatable(path: &Path) -> anyhow::Result<()> {
    if is_there(path) {
        files::read_text_exactly(path, MAX_RIG_BYTES)?;
    }
    Ok(tendon_host::check_writable(path)?)
}

/// A name with a slip in it must not pass for a new rig, which has none of the user's limits.
pub fn confirm_new(path: &Path) -> anyhow::Result<()> {
    let missing = format!("the rig file {} does not exist", path.display());
    let question = format!("Note: {missing}. Start a new one, with no keep-out boxes?");
    ensure!(
        operator::confirm(&question) == Some(true),
        "{missing}, so nothing moved; check its name, or add --new-rig to start it"
    );
    Ok(())
}
