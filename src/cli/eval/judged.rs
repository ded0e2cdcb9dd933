//! The simulator's suite, scored by its judge. Every model meets the same scenes.

use tendon::runner::evaluation::{Ledger, Trial, run_trial};
use tendon::runner::journal::{describe_model, describe_setup};
use tendon::runner::rig::Rig;
use tendon::runner::scene::{Scene, Table};
use tendon_record::evaluation::Plan;
use tendon_record::text::count;
use tendon_tabletop::Challenge;
use tracing::info;

use super::Args;

pub fn run(args: &Args, rig: &Rig, plan: Plan) -> anyhow::Result<Ledger> {
    let mut ledger = args.open_ledger(plan)?;
    let mut slots = ledger.remaining();
    // The judge needs no blinding, so each model is loaded once.
    slots.sort_by_key(|slot| slot.model);
    for turns in slots.chunk_by(|slot, next| slot.model == next.model) {
        let source = &args.models()?[turns[0].model];
        let (mut policy, mut sight) = args.start_simulated(source, rig)?;
        let model = describe_model(policy.as_ref(), &sight);
        ledger.check_model(turns[0].model, &model.fingerprint)?;
        for &slot in turns {
            let seed = args.arm.seed.wrapping_add(slot.round as u64);
            let scene = Scene { seed, ..args.arm.scene(Table::Staged(Challenge::ALL[slot.task])) };
            let mut recording =
                args.recording(&ledger.begin(slot, &scene.lay().1, !args.no_record)?);
            let setup = describe_setup(rig, Some(scene.describe()), Some(model.clone()));
            let journal = recording.begin(setup, rig, None);
            let trial = run_trial(
                policy.as_mut(),
                &mut sight,
                &scene,
                rig,
                &args.policy.episode(),
                journal,
            )?;
            ledger.settle(Ok(trial.score), Some(trial.reason), trial.cause, trial.steps)?;
            print_trial(&trial);
        }
    }
    Ok(ledger)
}

pub fn print_trial(Trial { seed, score, steps, cause, instruction, .. }: &Trial) {
    let stop = cause.map(|cause| format!(", stopped by {cause}")).unwrap_or_default();
    let steps = count(*steps, "step");
    info!("seed {seed}: {score:.1} in {steps}{stop}: {instruction}");
}
