//! Finds the simulated scene for each trial of a task.

use anyhow::Context;
use tendon_record::evaluation::Task;
use tendon_sim::{Scene, Table};
use tendon_tabletop::{Challenge, Tabletop, Verdict};

use crate::suite::{OWN_TASK, Suite};

/// Rounds take neighbouring seeds, so each looks further at this stride. All stay below training's.
const STRIDE: u64 = 1 << 20;
const TRIES: u64 = 2000;

/// A round of one of `tasks`, counted on from the `first` scene, and its instruction. A task is the
/// name of one of the simulator's own, or words that its judge knows.
pub fn stage(
    tasks: &[Task],
    task: usize,
    first: &Scene,
    round: usize,
) -> anyhow::Result<(Scene, String)> {
    let (words, seed) = (&tasks[task].instruction, first.seed.wrapping_add(round as u64));
    let named = words.trim().to_lowercase().replace('-', "_").parse().ok();
    let challenge =
        if tasks == Suite::tabletop().tasks { Some(Challenge::ALL[task]) } else { named };
    if challenge.is_some() || words == OWN_TASK {
        let scene =
            Scene { seed, table: challenge.map_or(Table::Seeded, Table::Staged), ..first.clone() };
        let instruction = scene.lay().1;
        return Ok((scene, instruction));
    }
    let suits = |seed: &u64| {
        let mut table = Tabletop::new(*seed);
        table.set_task_by_words(words)
            && table.verdict() == Verdict::Failure
            && table.demonstrate(false).is_some()
    };
    let seed = (0..TRIES).map(|nth| seed.wrapping_add(nth * STRIDE)).find(suits).with_context(|| {
        let names: Vec<_> = Challenge::ALL.iter().map(Challenge::to_string).collect();
        format!(
            "the simulator cannot score {words:?}; word it like \"put the red block in the white bowl\", choose from {}, or score it yourself with --port",
            names.join(", ")
        )
    })?;
    Ok((Scene { seed, table: Table::Seeded, ..first.clone() }, words.clone()))
}
