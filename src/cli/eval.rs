//! `tendon eval`

use std::num::NonZeroUsize;

use serde_json::json;
use tendon::runner::evaluation::run_trial;
use tendon::runner::rig::Rig;
use tendon_policy::LocalPolicy;
use tracing::info;

use super::options::PolicyArgs;
use super::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// Use the simulator, which judges each trial
    #[arg(long, required = true)]
    sim: bool,
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value = "50")]
    trials: NonZeroUsize,
    /// The first seed
    #[arg(long, value_name = "FIRST", default_value_t = 0)]
    seed: u64,
    /// With --json, include every answer's token ids
    #[arg(long)]
    answers: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let mut policy = LocalPolicy::start(&args.policy.local(true))?;
    info!("Model: {}", policy.description());
    let (trials, mut results) = (args.trials.get(), Vec::new());
    for seed in (0..trials as u64).map(|trial| args.seed.wrapping_add(trial)) {
        let mut trial = run_trial(&mut policy, seed, &Rig::default(), &args.policy.episode())?;
        let stop = trial.cause.map(|cause| format!(", stopped by {cause}")).unwrap_or_default();
        info!(
            "seed {seed}: {:.1} in {} steps{stop}: {}",
            trial.score, trial.steps, trial.instruction
        );
        trial.answers.retain(|_| args.answers);
        results.push(trial);
    }
    let successes = results.iter().filter(|trial| trial.success).count();
    let mean_score = results.iter().map(|trial| trial.score).sum::<f64>() / trials as f64;
    let forward_passes: usize = results.iter().map(|trial| trial.forward_passes).sum();
    let fields = json!({ "trials": trials, "successes": successes, "mean_score": mean_score, "forward_passes": forward_passes, "results": results });
    output.report(
        &fields,
        format_args!(
            "{successes} of {trials} simulated trials succeeded; mean score {mean_score:.2}."
        ),
    )?;
    Ok(Exit::Normal)
}
