//! Trials in the simulator, scored by its judge.

use std::sync::atomic::AtomicBool;

use serde::Serialize;
use tendon_motion::arm::Purpose;
use tendon_motion::realtime::StopHandle;
use tendon_motion::safety::Cause;
use tendon_policy::{Policy, Token};
use tendon_tabletop::Verdict;

use crate::runner::camera::SimulatedCamera;
use crate::runner::episode::{Ending, Episode, Options};
use crate::runner::events::Event;
use crate::runner::journal::Journal;
use crate::runner::rig::Rig;
use crate::runner::scene::Scene;
use crate::runner::sight::Sight;
use crate::runner::station::Station;

/// How one seed went.
#[derive(Debug, Serialize)]
pub struct Trial {
    /// It fixes the scene and the task.
    pub seed: u64,
    /// The task.
    pub instruction: String,
    /// 1 for success, 0.5 if the right block was grasped, else 0.
    pub score: f64,
    /// The judge called it done.
    pub success: bool,
    /// Why it gave that score.
    pub reason: &'static str,
    /// The cause of a safety stop.
    pub cause: Option<&'static str>,
    /// Answers acted on.
    pub steps: usize,
    /// The language model's passes over all answers.
    pub forward_passes: usize,
    /// Each answer's tokens.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Vec<Token>>,
}

/// Runs the scene's own task from a limp arm.
pub fn run_trial(
    policy: &mut dyn Policy,
    sight: &mut Sight,
    scene: &Scene,
    rig: &Rig,
    options: &Options,
    journal: Journal,
) -> anyhow::Result<Trial> {
    let (seed, instruction) = (scene.seed, scene.lay().1);
    let mut station =
        Station::attach(scene.arm(), rig.clone(), Purpose::Work, StopHandle::default())?;
    station.keep(journal);
    let simulation = station.simulation().expect("the arm was made simulated").clone();
    let (mut forward_passes, mut answers) = (0, Vec::new());
    let mut episode = Episode {
        station: &mut station,
        camera: &mut SimulatedCamera(simulation.clone()),
        sight,
        policy,
        policy_pid: None,
        instruction: &instruction,
        options,
        finish: &AtomicBool::new(false),
        approve: &mut || Some(true),
        observer: &mut |event| {
            if let Event::Answered { reply, .. } = event {
                forward_passes += reply.forward_passes;
                answers.push(reply.tokens.clone());
            }
        },
        steps: 0,
    };
    let (ending, steps) = (episode.start()?, episode.steps);
    // A broken answer is the model's doing. Any other failure would be scored as if it had tried.
    if let Some((cause, failure)) = station.remote_failure
        && !matches!(cause, Cause::ParseFailure | Cause::AbsurdAction)
    {
        anyhow::bail!("{failure}; the trial is not scored, so check the server and run this again");
    }
    let success = ending == Ending::Success;
    // A task that ends in a stop is not done, wherever the block lies.
    let verdict = simulation.world().table.verdict();
    let score = verdict.score().min(if success { 1.0 } else { 0.5 });
    let reason = match verdict {
        Verdict::Success if success => "the block is where it should be",
        Verdict::Success => "the block is where it should be, but the run ended in a stop",
        Verdict::Half => "the named block was grasped, but is not where it should be",
        Verdict::Failure => "the named block was never grasped",
    };
    let cause = ending.cause().map(|cause| cause.name());
    Ok(Trial { seed, instruction, score, success, reason, cause, steps, forward_passes, answers })
}
