//! One instruction after another, with the model kept loaded.

use anyhow::anyhow;
use tendon::runner::episode::go_to_start;
use tendon_motion::control::Command;
use tendon_motion::safety::Cause;
use tracing::{info, warn};

use super::planning::check_instruction;
use super::session::{Session, Summary};
use crate::cli::{aftermath, progress};

const HELP: &str =
    "Type an instruction, or /again, /start (go to the start pose), /open (the gripper) or /quit.";

/// Until the input ends, or a stop is not reset.
pub fn converse(session: &mut Session, mut first: Option<String>) -> anyhow::Result<Vec<Summary>> {
    let mut episodes: Vec<Summary> = Vec::new();
    introduce(session);
    while let Some(line) =
        first.take().or_else(|| aftermath::ask_line(&mut session.station, &session.operator, ">"))
    {
        let line = line.trim_start_matches('\u{feff}').trim();
        let instruction = match line.to_lowercase().as_str() {
            "" => continue,
            // Without its slash, the model would take the word for a task and move the arm.
            "/quit" | "/exit" | "quit" | "exit" | "q" => break,
            command @ ("/start" | "/open") => {
                if let Err(cause) = reposition(session, command)? {
                    let cause = session.station.stop(cause);
                    session.recover(cause)?;
                }
                continue;
            }
            "/again" => episodes
                .last()
                .map(|last| last.instruction.clone())
                .ok_or(anyhow!("nothing has been run yet")),
            word if word.starts_with('/') || matches!(word, "help" | "?") => Err(anyhow!("{HELP}")),
            _ => check_instruction(line, session.policy.as_ref(), session.planning.as_ref())
                .map(|()| line.into()),
        };
        match instruction {
            Ok(instruction) => {
                let summary = session.perform(&instruction)?;
                info!("{summary}");
                match summary.planner_error() {
                    Some(error) if session.operator.is_present() => warn!("{error}"),
                    Some(error) => return Err(anyhow!("{error}")),
                    None => {}
                }
                episodes.push(summary);
            }
            Err(refusal) if session.operator.is_present() => warn!("{refusal}"),
            // The rest of a script counts on this line having been carried out.
            Err(refusal) => return Err(refusal),
        }
    }
    session.operator.check_input()?;
    // A signal that ends the wait for a line is a stop, and is reported as one.
    let _ = session.station.pilot.settle();
    Ok(episodes)
}

fn introduce(session: &Session) {
    if let Some(simulation) = session.station.simulation() {
        let table = &simulation.world().table;
        let names: Vec<_> = table.objects().iter().map(|object| object.name()).collect();
        info!("On the table: {}. Try: {}", names.join(", "), table.instruction());
    }
    info!("{HELP}");
}

fn reposition(session: &mut Session, command: &str) -> anyhow::Result<Result<(), Cause>> {
    match command {
        _ if session.args.dry_run => {
            info!("A dry run moves nothing.");
            Ok(Ok(()))
        }
        "/open" => {
            session.station.pilot.acknowledge_stop();
            Ok(session.station.pilot.perform(Command::Grip(1.0)))
        }
        _ => go_to_start(&mut session.station, &mut progress::warn_of_heat),
    }
}
