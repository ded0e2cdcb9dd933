//! Trials in the simulator, scored by its judge. Every model meets the same scenes.

use std::rc::Rc;

use tendon_motion::arm::Purpose;
use tendon_motion::safety::Cause;
use tendon_policy::{Policy, PolicyError};
use tendon_record::evaluation::Plan;
use tendon_runtime::camera::NoCamera;
use tendon_runtime::journal::{Recording, describe_model};
use tendon_runtime::locator::GripperLocator;
use tendon_runtime::{Ending, Episode, EpisodeOptions, Session, Stop, Unattended};
use tendon_sim::{Scene, Simulator};
use tendon_tabletop::Verdict;
use tracing::info;

use crate::answers::Answers;
use crate::report::Trial;
use crate::staging::stage;
use crate::{Evaluation, SeedsReport, SuiteReport};

/// One loaded model.
struct Contestant<'a> {
    evaluation: &'a Evaluation,
    policy: Box<dyn Policy>,
    locator: GripperLocator,
}

impl Evaluation {
    /// Tries the first model on `trials` seeds. Nothing is kept, and the report holds each
    /// answer's tokens only `with_answers`.
    pub fn run_seeds(&self, trials: usize, with_answers: bool) -> anyhow::Result<SeedsReport> {
        let mut contestant = self.load(0)?;
        let run = |round| {
            let seed = self.scene.seed.wrapping_add(round as u64);
            let scene = Scene { seed, ..self.scene.clone() };
            let instruction = scene.lay().1;
            let mut trial =
                contestant.run_trial(scene, instruction, self.options, Recording::default())?;
            trial.answers.retain(|_| with_answers);
            Ok(trial)
        };
        (0..trials).map(run).collect::<anyhow::Result<Vec<_>>>().map(Into::into)
    }

    /// Runs what is left of a suite.
    pub fn run_judged(&self, plan: Plan) -> anyhow::Result<SuiteReport> {
        let mut ledger = self.open_ledger(plan)?;
        let mut slots = ledger.remaining();
        // The judge needs no blinding, so each model is loaded once.
        slots.sort_by_key(|slot| slot.model);
        for turns in slots.chunk_by(|slot, next| slot.model == next.model) {
            let mut contestant = self.load(turns[0].model)?;
            ledger.check_model(turns[0].model, &contestant.policy.info().fingerprint)?;
            for &slot in turns {
                let tasks = &ledger.results.plan.tasks;
                let (scene, instruction) = stage(tasks, slot.task, &self.scene, slot.round)?;
                let options = self.options_for(&tasks[slot.task]);
                let path = ledger.begin(slot, &instruction, self.is_recorded)?;
                let trial =
                    contestant.run_trial(scene, instruction, options, self.recording(&path))?;
                ledger.conclude(trial.cause, trial.steps, trial.cost)?;
                ledger.settle(Ok(trial.score), Some(trial.reason))?;
            }
        }
        SuiteReport::new(&ledger, None)
    }

    fn load(&self, model: usize) -> anyhow::Result<Contestant<'_>> {
        let policy = self.models[model].start()?;
        info!("Model: {}", policy.info().description);
        let locator =
            self.rig.start_locator(&self.detector, policy.info().needs, true, &mut NoCamera)?;
        Ok(Contestant { evaluation: self, policy, locator })
    }
}

impl Contestant<'_> {
    /// Runs the scene's task from a limp arm.
    fn run_trial(
        &mut self,
        scene: Scene,
        instruction: String,
        options: EpisodeOptions,
        recording: Recording,
    ) -> anyhow::Result<Trial> {
        let Evaluation { rig, thinking, .. } = self.evaluation;
        let simulator = Simulator::new(scene.clone());
        if instruction != scene.lay().1 {
            simulator.simulation.world().table.set_task_by_words(&instruction);
        }
        let operator = Rc::new(Unattended::default());
        let mut session =
            Session::open(simulator.hardware(), rig.clone(), Purpose::Work, operator)?;
        session.record(recording, Some(describe_model(self.policy.as_ref(), &self.locator)), None);
        let answers = session.robot.events.subscribe(Answers::default());
        let mut policy = simulator.time(self.policy.as_mut(), *thinking);
        let mut episode = Episode::new(&mut session.robot, &mut self.locator, &mut policy, options);
        let began_at = simulator.simulation.world().now();
        let ending = episode.start(&instruction)?;
        let seconds = (simulator.simulation.world().now() - began_at).as_secs_f64();
        let steps = episode.steps;
        if let Ending::Stopped(stop) = &ending {
            check_fairness(stop)?;
            if stop.needs_new_policy() && scene.harms_policy() {
                policy.restart()?;
            }
        }

        let success = ending == Ending::Success;
        let verdict = simulator.simulation.world().table.verdict();
        let cost = answers.borrow().cost(&policy);
        let Answers { forward_passes, tokens, .. } = answers.take();
        let trial = Trial {
            seed: scene.seed,
            instruction,
            // A task that ends in a stop is not done, wherever the block lies.
            score: verdict.score().min(if success { 1.0 } else { 0.5 }),
            success,
            reason: match verdict {
                Verdict::Success if success => "the block is where it should be",
                Verdict::Success => "the block is where it should be, but the run ended in a stop",
                Verdict::Half => "the named block was grasped, but is not where it should be",
                Verdict::Failure => "the named block was never grasped",
            },
            cause: ending.cause(),
            steps,
            forward_passes,
            answers: tokens,
            seconds,
            cost,
        };
        info!("{trial}");
        Ok(trial)
    }
}

/// A broken answer is the model's doing. A server's other failures would be scored as if it had tried.
fn check_fairness(stop: &Stop) -> anyhow::Result<()> {
    if let Stop::Policy(failure @ PolicyError::Remote { .. }) = stop
        && !matches!(stop.cause(), Cause::ParseFailure | Cause::AbsurdAction)
    {
        anyhow::bail!("{failure}; the trial is not scored, so check the server and run this again");
    }
    Ok(())
}
