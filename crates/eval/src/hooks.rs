//! The user's own commands for resetting a scene and for scoring a trial.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tendon_runtime::Session;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// What a command is told, in its environment. Nothing in it names the model.
pub struct Occasion<'a> {
    pub instruction: &'a str,
    pub trial: usize,
    pub recording: Option<&'a Path>,
}

impl Occasion<'_> {
    /// Runs `command` while the arm is watched, and returns its output. A new stop ends it.
    pub fn run(&self, command: &str, session: &mut Session) -> anyhow::Result<String> {
        let mut output = tempfile::tempfile()?;
        let mut child = Command::new("sh")
            .args(["-c", command])
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .process_group(0)
            .env("TENDON_INSTRUCTION", self.instruction)
            .env("TENDON_TRIAL", self.trial.to_string())
            .envs(self.recording.map(|path| ("TENDON_RECORDING", path)))
            .spawn()
            .context("it did not start")?;
        let stop = session.operator.stop_handle().clone();
        let stops_before = stop.count();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            } else if stop.count() != stops_before || !session.operator.is_present() {
                let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                child.wait()?;
                bail!("a stop ended it");
            }
            session.hold();
        };
        ensure!(status.success(), "it ended with {status}");
        let mut bytes = Vec::new();
        output.rewind()?;
        output.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// The score on the last line that `command` prints.
    pub fn score(&self, command: &str, session: &mut Session) -> anyhow::Result<f64> {
        let output = self.run(command, session)?;
        let last = output.trim().lines().next_back().unwrap_or_default();
        let score = last.trim().parse().ok().filter(|score| [0.0, 0.5, 1.0].contains(score));
        score.context("its last line must be 1, 0.5 or 0")
    }
}
