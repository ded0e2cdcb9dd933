//! Each seed's own task, in the simulator. Nothing is kept.

use serde_json::json;
use tendon::runner::evaluation::run_trial;
use tendon::runner::journal::Journal;
use tendon::runner::rig::Rig;
use tendon::runner::scene::{Scene, Table};

use super::judged::print_trial;
use super::{Args, USUAL_SEEDS};
use crate::cli::{Exit, Output};

pub fn run(args: &Args, rig: &Rig, output: &Output) -> anyhow::Result<Exit> {
    let source = args.policy.source(&args.arm)?;
    let (mut policy, mut sight) = args.start_simulated(&source, rig)?;
    let (trials, mut results) = (args.trials.map_or(USUAL_SEEDS, Into::into), Vec::new());
    for seed in (0..trials as u64).map(|trial| args.arm.seed.wrapping_add(trial)) {
        let scene =
            Scene { seed, ..args.arm.scene(args.task.map_or(Table::Seeded, Table::Staged)) };
        let mut trial = run_trial(
            policy.as_mut(),
            &mut sight,
            &scene,
            rig,
            &args.policy.episode(),
            Journal::default(),
        )?;
        print_trial(&trial);
        trial.answers.retain(|_| args.answers);
        results.push(trial);
    }
    let successes = results.iter().filter(|trial| trial.success).count();
    let mean_score = results.iter().map(|trial| trial.score).sum::<f64>() / trials as f64;
    let forward_passes: usize = results.iter().map(|trial| trial.forward_passes).sum();
    let fields = json!({ "trials": trials, "successes": successes, "mean_score": mean_score, "forward_passes": forward_passes, "results": results });
    let words =
        format!("{successes} of {trials} simulated trials succeeded; mean score {mean_score:.2}.");
    output.report(&fields, words)?;
    Ok(Exit::Normal)
}
