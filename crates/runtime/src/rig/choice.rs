//! Which rig file is in force. No command that moves goes without the user's limits by a slip.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use tracing::{info, warn};

use super::{Rig, button_test};

/// Set by programs that run a command as another user, whose home folder then hides the rig file.
const ELEVATED_BY: [(&str, &str); 3] =
    [("sudo", "SUDO_USER"), ("doas", "DOAS_USER"), ("pkexec", "PKEXEC_UID")];

/// What the user has said of the rig.
pub struct RigChoice {
    /// A file that they named.
    pub named: Option<PathBuf>,
    /// Only a real arm has a usual file.
    pub is_real: bool,
    /// Every move is slowed to this share of its speed.
    pub speed: f64,
}

impl RigChoice {
    /// Loads the rig, and says which it is.
    pub fn load(&self) -> anyhow::Result<Rig> {
        let path = if self.is_real { find(self.named.clone())? } else { self.named.clone() };
        match &path {
            Some(path) => info!("Rig: {}", path.display()),
            None if self.is_real => info!("Rig: {}", describe_none()),
            None => info!("Rig: none, so only built-in limits apply"),
        }
        Ok(self.adapt(Rig::load_or_default(path.as_deref())?))
    }

    /// The rig for a command that writes to its file, and that file. A name with a slip in it must
    /// not pass for a new rig, which has none of the user's limits, so that needs `confirm`.
    pub fn load_to_update(
        &self,
        confirm: impl FnOnce(&str) -> bool,
    ) -> anyhow::Result<(Rig, PathBuf)> {
        ensure!(
            self.is_real || self.named.is_some(),
            "with --sim, name a file with --rig, so that your real arm's rig file is left alone"
        );
        let path = self.named.clone().map_or_else(usual_path, Ok)?;
        let exists = is_there(&path);
        if exists {
            Rig::read_for_update(&path)?;
        }
        tendon_host::check_writable(&path)?;
        if exists {
            return Ok((self.load()?, path));
        }
        let missing = format!("the rig file {} does not exist", path.display());
        ensure!(
            self.named.is_none()
                || confirm(&format!("Note: {missing}. Start a new one, with no keep-out boxes?")),
            "{missing}, so nothing moved; check its name, or add --new-rig to start it"
        );
        info!("Rig: none yet, so only built-in limits apply. Starting {}", path.display());
        Ok((self.adapt(Rig::default()), path))
    }

    fn adapt(&self, mut rig: Rig) -> Rig {
        // With no word of where its table is, a real arm is taken to stand on it.
        if self.is_real && !rig.has_workspace {
            rig.limits.envelope.table = Some(0.0);
            info!(
                "The rig has no [workspace], so the fingertips stay above the plane of the arm's base. If your table is lower or higher, run `tendon calibrate workspace`."
            );
        }
        if self.is_real && rig.stop_button.as_ref().is_some_and(|at| !button_test::is_tested(at)) {
            warn!(
                "Warning: no press of the stop button has been seen yet, so do not count on it. Test it with `tendon doctor`."
            );
        }
        Rig { limits: rig.limits.slowed(self.speed), ..rig }
    }
}

/// A real arm's rig file: the one that is `named`, or else the usual one if it exists.
pub fn find(named: Option<PathBuf>) -> anyhow::Result<Option<PathBuf>> {
    match named {
        Some(path) => Ok(Some(path)),
        None => Ok(Some(usual_path()?).filter(|path| is_there(path))),
    }
}

/// What to say when [`find`] finds none.
pub fn describe_none() -> String {
    format!(
        "none ({} does not exist), so only built-in limits apply",
        Rig::default_path().display()
    )
}

fn usual_path() -> anyhow::Result<PathBuf> {
    if let Some((program, _)) = ELEVATED_BY.iter().find(|(_, by)| std::env::var_os(by).is_some()) {
        bail!(
            "under {program}, your own rig file would be missed, with its limits and stop button; run without {program} (`tendon doctor` shows how to get real-time rights), or name the file with --rig"
        );
    }
    Ok(Rig::default_path())
}

/// A link that leads nowhere counts, so that it is an error and no reason to go without limits.
fn is_there(path: &Path) -> bool {
    !path.symlink_metadata().is_err_and(|cause| cause.kind() == std::io::ErrorKind::NotFound)
}
