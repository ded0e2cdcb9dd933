//! Times a model on recorded answers, beside llama.cpp at its default settings.

mod forced;

use std::time::Instant;

use image::RgbImage;
use serde::Serialize;
use tendon_model::{CHUNK_LENGTH, Head, Level, ModelFile, Processor, memory};
use tendon_types::{Action, BridgeEpisode};

pub use forced::{Forced, Stages, StepFigures};

use crate::{
    LocalOptions, LocalPolicy, Parser, Policy, PolicyError, Question, Reply, Timings,
    actions::Difference,
    local::Workings,
    recorded::{self, STEPS_PER_SEGMENT},
    shapes::Shapes,
};

/// An estimate of an AGX Orin's seconds for the towers and the prefill, to go with [`Shapes::orin`].
const ORIN_BEFORE_DECODING_S: f64 = 0.05 + 0.32;

const ACTION_SECONDS: f64 = 0.2;

/// What every model is put through.
pub struct Workload {
    /// Their answers are forced, from the first step of each.
    pub episodes: Vec<BridgeEpisode>,
    /// Shown in turn.
    pub frames: Vec<RgbImage>,
    /// Steps to time in each episode, with reasoning that changes every sixth step.
    pub steps: usize,
    /// Steps to time in each episode with reasoning that changes every step; 0 for none.
    pub changing_steps: usize,
    /// Steps of the first episode to time the baseline on. It has no memory, so a few are enough.
    /// With 0 it is not loaded, which matters where its copy of the weights would not fit.
    pub baseline_steps: usize,
}

/// One model's results. The flattened figures are for reasoning that changes every sixth step.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct ModelFigures {
    pub model: String,
    pub description: String,
    pub quant: Level,
    pub head: Head,
    pub file_bytes: u64,
    /// Loading and warm-up.
    pub start_s: f64,
    /// The child's peak resident memory, mapped weights included. On a Jetson, its GPU's too.
    pub peak_memory_bytes: Option<u64>,
    #[serde(flatten)]
    pub usual: Figures,
    pub reasoning_every_step: Option<Figures>,
    pub baseline: Option<Baseline>,
    /// The batch widths in use, and the seconds of a pass at each if they were timed.
    pub pass_seconds: Vec<(usize, f64)>,
    pub work: Work,
    /// Against the F16 model of the same run, if there was one.
    pub action_error: Option<Difference>,
    #[serde(skip)]
    own_actions: Vec<Action>,
}

/// Tendon on one kind of answer. Times are means over the steps, unless named otherwise.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Figures {
    pub steps: usize,
    /// The median, from sending the frame to having the answer, over the actions played.
    pub seconds_per_action: f64,
    pub seconds_per_action_p95: f64,
    /// The actions of a chunk that run before the next frame is taken.
    pub actions_played: usize,
    /// For the query head: the mean, with the plans that are written meanwhile counted in.
    pub seconds_per_action_with_plans: Option<f64>,
    #[serde(flatten)]
    pub stages: Timings,
    pub tokens: f64,
    pub forward_passes: f64,
    /// The share of them that needed no new graph.
    pub graphs_reused: f64,
    /// What those passes, the towers and the prefill would take on an AGX Orin. It is an estimate.
    pub estimated_seconds_per_action: f64,
    /// The baseline's time for the same number of tokens, over ours.
    pub decode_speedup: Option<f64>,
    /// The same with the prefill added to both.
    pub prefill_and_decode_speedup: Option<f64>,
    /// Tokens over passes: the baseline makes a pass for each token.
    pub pass_ratio: f64,
}

/// llama.cpp with its default settings and the same threads, decoding a token at a time.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Baseline {
    pub steps: usize,
    pub prefill_s: f64,
    pub seconds_per_token: f64,
    pub peak_memory_bytes: Option<u64>,
}

/// What the stages must do at least, to set against a machine's limits.
#[derive(Debug, Serialize)]
pub struct Work {
    /// Operations in the products of the towers and the projector, two for each weight and patch.
    pub tower_operations: u64,
    /// The same for each position in the language model.
    pub operations_per_position: u64,
    /// Weights that each pass reads.
    pub bytes_per_pass: u64,
}

struct Sample {
    seconds: f64,
    reply: Reply,
    workings: Workings,
}

impl Sample {
    fn of(reply: Reply, looked_at: Instant, policy: &LocalPolicy) -> Self {
        let seconds = looked_at.elapsed().as_secs_f64();
        Self { seconds, reply, workings: policy.workings.clone() }
    }
}

/// A loaded model, and the baseline already measured.
pub struct Contender {
    policy: LocalPolicy,
    start_s: f64,
    free_before: Option<u64>,
    baseline: Option<Baseline>,
}

impl Contender {
    fn sum_up(self, usual: &[Sample], changing: &[Sample]) -> ModelFigures {
        let Self { policy, start_s, free_before, baseline } = self;
        let (file, head) = (&policy.file, policy.info().head);
        ModelFigures {
            model: file.name().into(),
            description: policy.info().description.clone(),
            quant: file.card.quant,
            head,
            file_bytes: file.size(),
            start_s,
            peak_memory_bytes: memory_taken(&policy, free_before),
            usual: Figures::of(usual, head, baseline.as_ref()),
            reasoning_every_step: (!changing.is_empty())
                .then(|| Figures::of(changing, head, baseline.as_ref())),
            baseline,
            pass_seconds: policy.shapes.clone().map_or_else(Vec::new, |shapes| shapes.costs),
            work: Work::of(file),
            action_error: None,
            own_actions: usual.iter().filter_map(|sample| sample.workings.own_action).collect(),
        }
    }
}

/// A Jetson's GPU takes the machine's memory without any process being charged for it.
fn memory_taken(policy: &LocalPolicy, free_before: Option<u64>) -> Option<u64> {
    let fall = free_before.zip(memory::available()).map(|(then, now)| then.saturating_sub(now));
    policy
        .pid()
        .and_then(memory::peak_resident)
        .max(fall.filter(|_| matches!(Processor::chosen(), Ok(Processor::Gpu))))
}

impl Workload {
    /// Times the baseline and then starts our own policy, so that only one is in memory at once.
    pub fn prepare(&self, options: &LocalOptions) -> Result<Contender, PolicyError> {
        let has_baseline = self.baseline_steps > 0 && options.head == Head::Tokens;
        let baseline = has_baseline.then(|| self.baseline(options)).transpose()?;
        let (started, free_before) = (Instant::now(), memory::available());
        let policy = LocalPolicy::start(options)?;
        let start_s = started.elapsed().as_secs_f64();
        Ok(Contender { policy, start_s, free_before, baseline })
    }

    fn baseline(&self, options: &LocalOptions) -> Result<Baseline, PolicyError> {
        let free_before = memory::available();
        let mut stock = LocalPolicy::start_stock(options)?;
        let samples = self.play(&mut stock, 1, self.baseline_steps, STEPS_PER_SEGMENT)?;
        Ok(Baseline {
            steps: samples.len(),
            prefill_s: mean(&samples, |sample| sample.reply.timings.prefill_s),
            seconds_per_token: mean(&samples, |sample| sample.reply.timings.decode_s)
                / mean(&samples, |sample| (sample.reply.forward_passes - 1) as f64),
            peak_memory_bytes: memory_taken(&stock, free_before),
        })
    }

    /// Times our own policy.
    pub fn measure(&self, mut contender: Contender) -> Result<ModelFigures, PolicyError> {
        let policy = &mut contender.policy;
        let usual = self.play(policy, self.episodes.len(), self.steps, STEPS_PER_SEGMENT)?;
        let steps = if policy.info().head == Head::Tokens { self.changing_steps } else { 0 };
        let changing = self.play(policy, self.episodes.len(), steps, 1)?;
        Ok(contender.sum_up(&usual, &changing))
    }

    fn play(
        &self,
        policy: &mut LocalPolicy,
        episodes: usize,
        steps: usize,
        prose_every: usize,
    ) -> Result<Vec<Sample>, PolicyError> {
        let (mut samples, mut frames) = (Vec::new(), self.frames.iter().cycle());
        for episode in &self.episodes[..episodes] {
            let script = recorded::steps(episode, &Parser::of(&policy.file), prose_every);
            policy.begin_episode()?;
            // The query head's plans are timed apart from its frames: one for each new reasoning.
            let reuse_reasoning = policy.info().head == Head::Query;
            for (index, (step, frame)) in script.iter().take(steps).zip(&mut frames).enumerate() {
                if reuse_reasoning && index.is_multiple_of(prose_every) {
                    policy.begin_episode()?;
                }
                let (instruction, gripper) = (episode.instruction.clone(), step.gripper);
                let question =
                    Question { instruction, gripper, reuse_reasoning, ..Question::default() };
                let started = Instant::now();
                policy.look(frame)?;
                policy.send_question(&question, Some(step.tokens.clone()))?;
                samples.push(Sample::of(policy.wait_for_reply()?, started, policy));
            }
        }
        Ok(samples)
    }
}

/// Fills in every other model's `action_error`, if one of them is F16.
pub fn compare_with_f16(models: &mut [&mut ModelFigures]) {
    let Some(reference) = models.iter().position(|model| model.quant == Level::F16) else { return };
    let theirs = models[reference].own_actions.clone();
    for (_, model) in models.iter_mut().enumerate().filter(|(index, _)| *index != reference) {
        let pairs = model.own_actions.iter().copied().zip(theirs.iter().copied());
        model.action_error = Some(Difference::between(pairs));
    }
}

impl Figures {
    fn of(samples: &[Sample], head: Head, baseline: Option<&Baseline>) -> Self {
        let waited = |sample: &Sample| sample.reply.plan_use.is_some_and(|plan| plan.waited);
        let acting =
            || samples.iter().filter(|sample| !waited(sample)).map(|sample| sample.seconds);
        let played = actions_played(head, rank(acting(), 0.5));
        let seconds = || acting().map(|seconds| seconds / played as f64);
        let stages = Timings {
            towers_s: mean(samples, |sample| sample.reply.timings.towers_s),
            prefill_s: mean(samples, |sample| sample.reply.timings.prefill_s),
            decode_s: mean(samples, |sample| sample.reply.timings.decode_s),
        };
        let tokens = mean(samples, |sample| sample.reply.tokens.len() as f64);
        let forward_passes = mean(samples, |sample| sample.reply.forward_passes as f64);
        let orin = Shapes::orin();
        let on_orin =
            |sample: &Sample| sample.workings.widths.iter().map(|&width| orin.cost(width)).sum();
        // On both sides the first token comes from the prefill.
        let their_decode_s = |baseline: &Baseline| (tokens - 1.0) * baseline.seconds_per_token;
        Self {
            steps: samples.len(),
            seconds_per_action: rank(seconds(), 0.5),
            seconds_per_action_p95: rank(seconds(), 0.95),
            actions_played: played,
            seconds_per_action_with_plans: (head == Head::Query)
                .then(|| mean(samples, |sample| sample.seconds)),
            stages,
            tokens,
            forward_passes,
            graphs_reused: mean(samples, |sample| sample.workings.graphs_reused as f64)
                / forward_passes,
            estimated_seconds_per_action: match head {
                Head::Tokens => ORIN_BEFORE_DECODING_S + mean(samples, on_orin),
                _ => head.share_of_time() / actions_played(head, head.share_of_time()) as f64,
            },
            decode_speedup: baseline.map(|baseline| their_decode_s(baseline) / stages.decode_s),
            prefill_and_decode_speedup: baseline.map(|baseline| {
                (baseline.prefill_s + their_decode_s(baseline))
                    / (stages.prefill_s + stages.decode_s)
            }),
            pass_ratio: tokens / forward_passes,
        }
    }
}

/// The flow head's chunk runs on until the next is there. The query head acts once on each frame.
fn actions_played(head: Head, seconds_to_answer: f64) -> usize {
    match head {
        Head::Flow => ((seconds_to_answer / ACTION_SECONDS).ceil() as usize).clamp(1, CHUNK_LENGTH),
        Head::Tokens | Head::Query => 1,
    }
}

impl Work {
    fn of(file: &ModelFile) -> Self {
        let groups = file.groups();
        let parameters = |part| groups.get(part).map_or(0, |group| group.parameters);
        let vision = parameters("towers") + parameters("projector");
        Self {
            tower_operations: 2 * vision * file.card.patches() as u64,
            operations_per_position: 2 * parameters("language"),
            bytes_per_pass: groups.get("language").map_or(0, |group| group.bytes),
        }
    }
}

/// The value that `share` of them do not exceed. Of none it is NaN, which is null in JSON.
fn rank(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let count = (share * values.len() as f64).ceil() as usize;
    values[..count].last().copied().unwrap_or(f64::NAN)
}

fn mean<T>(samples: &[T], value: impl Fn(&T) -> f64) -> f64 {
    samples.iter().map(value).sum::<f64>() / samples.len() as f64
}
