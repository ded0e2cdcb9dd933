//! The hidden command that a local policy's child process runs.

use super::Exit;

pub fn run() -> anyhow::Result<Exit> {
    tendon_policy::local::serve()?;
    Ok(Exit::Normal)
}
