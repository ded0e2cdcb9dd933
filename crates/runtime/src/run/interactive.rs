//! One instruction after another, with the model kept loaded.

use anyhow::anyhow;
use tracing::{info, warn};

use super::{Agent, Run, check_instruction};
use crate::RunError;

const HELP: &str = "Type an instruction, or /again, /start (go to the start pose), /open (the gripper) or /quit. \
     /jog moves the arm by hand, and /here before an instruction has it start where the arm is.";

impl Run {
    /// Carries out `first`, and then what is typed, until the input ends or a stop is not reset.
    pub fn converse(&mut self, mut first: Option<String>) -> anyhow::Result<()> {
        self.is_interactive = true;
        info!("{HELP}");
        while let Some(line) = first.take().or_else(|| self.session.ask_line(">")) {
            let line = line.trim_start_matches('\u{feff}').trim();
            let here =
                line.split_at_checked(6).filter(|(word, _)| word.eq_ignore_ascii_case("/here "));
            let is_in_place = here.is_some() && self.agent.planning.is_none();
            let line = here.filter(|_| is_in_place).map_or(line, |(_, rest)| rest.trim());
            let instruction = match line.to_lowercase().as_str() {
                "" => continue,
                // Without its slash, the model would take the word for a task and move the arm.
                "/quit" | "/exit" | "quit" | "exit" | "q" => break,
                command @ ("/start" | "/open") => {
                    self.reposition(command)?;
                    continue;
                }
                "/jog" if self.jog(false).is_some() => continue,
                "/jog" => break,
                "/again" => (self.summaries.last().map(|last| last.instruction.clone()))
                    .ok_or(anyhow!("nothing has been run yet")),
                word if word.starts_with('/') || matches!(word, "help" | "?") => {
                    Err(anyhow!("{HELP}"))
                }
                _ => {
                    let Agent { policy, planning, .. } = &self.agent;
                    check_instruction(line, policy.as_ref(), planning.as_ref())
                        .map(|()| line.into())
                }
            };
            let refusal = match instruction {
                Ok(instruction) => {
                    let summary = self.perform_from(&instruction, is_in_place)?;
                    info!("{summary}");
                    summary.planner_error().map(|error| anyhow!("{error}"))
                }
                Err(refusal) => Some(refusal),
            };
            match refusal {
                Some(refusal) if self.session.operator.is_present() => warn!("{refusal}"),
                // The rest of a script counts on this line having been carried out.
                Some(refusal) => return Err(refusal),
                None => {}
            }
        }
        self.session.operator.check_input()?;
        // A signal that ends the wait for a line is a stop, and is reported as one.
        let _ = self.session.robot.arm.settle();
        Ok(())
    }

    fn reposition(&mut self, command: &str) -> anyhow::Result<()> {
        let moved = match command {
            _ if self.session.robot.arm.is_only_watching() => {
                info!("A dry run moves nothing.");
                Ok(())
            }
            "/open" => self.session.open_gripper().map_err(RunError::from),
            _ => self.session.robot.go_to_start(|_| Ok(())),
        };
        if let Err(error) = moved {
            let stop = self.session.robot.stop(error.into_stop()?);
            self.recover(&stop)?;
        }
        Ok(())
    }
}
