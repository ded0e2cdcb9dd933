//! Where plans come from, how they are followed, and how far one has got.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Serialize;
use tendon_planner::{Plan, Step, VisionLanguage};
use tendon_policy::Policy;

use super::activity::Activity;

const MAX_PLAN_BYTES: u64 = 64 << 10;

/// Who says that a step is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Check {
    /// The planner's model, from a frame
    Model,
    /// The picture and the arm have come to rest, and the fingers agree with the step's verb
    Rest,
    /// You, at the terminal
    Operator,
}

/// How to follow a plan.
#[derive(Clone, Debug)]
pub struct PlanOptions {
    /// Who says that a step is done.
    pub check: Check,
    /// The most answers of the policy in one try at a step.
    pub answers_per_step: usize,
    /// How often in a task to plan again, after a failed step or an unusable plan.
    pub replans: usize,
    /// The longest answer of the planner's model.
    pub max_tokens: usize,
    /// What such an answer takes on a virtual clock.
    pub virtual_thinking: Duration,
    /// Whether plans run without a question.
    pub is_approved: bool,
}

/// A typed plan, a model, or both.
pub struct Planning {
    /// It is never rewritten: its failed step is tried again.
    pub typed: Option<Plan>,
    /// Needed unless the plan is typed and another checks it.
    pub model: Option<Box<dyn VisionLanguage>>,
    /// The same for every task.
    pub options: PlanOptions,
}

impl Planning {
    /// Reads a typed plan.
    pub fn read(path: &Path) -> anyhow::Result<Plan> {
        Plan::typed(&tendon_host::read_text_exactly(path, MAX_PLAN_BYTES)?)
            .with_context(|| format!("cannot use the plan {}", path.display()))
    }

    /// Refuses a run that would need someone to ask. Typing a plan is approval enough for it.
    pub fn do_without_operator(&mut self, is_dry_run: bool) -> anyhow::Result<()> {
        ensure!(self.options.check != Check::Operator, "--check operator needs a terminal");
        self.options.is_approved |= self.typed.is_some();
        ensure!(
            self.options.is_approved || is_dry_run,
            "a model's plan needs approval, and there is no terminal to ask at; see it with --dry-run, or give --yes to carry it out unseen"
        );
        Ok(())
    }

    /// Refuses an empty task, and a typed step that `policy` cannot take.
    pub(crate) fn check(&self, task: &str, policy: &dyn Policy) -> anyhow::Result<()> {
        ensure!(!task.trim().is_empty(), "the instruction is empty; say what the arm should do");
        (1..).zip(self.typed_steps()).try_for_each(|(number, step)| {
            let checked = policy.check_instruction(&step.instruction);
            checked.with_context(|| format!("step {number} of the plan"))
        })
    }

    fn typed_steps(&self) -> impl Iterator<Item = &Step> {
        self.typed.iter().flat_map(|plan| &plan.steps)
    }
}

/// What has been planned and found so far.
#[derive(Clone, Debug, Default, Serialize)]
pub struct History {
    /// Each usable plan's instructions.
    pub plans: Vec<Vec<String>>,
    /// One for each try at a step.
    pub verdicts: Vec<Verdict>,
    /// Why the planner was given up.
    pub error: Option<String>,
}

/// How one try at a step ended.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Verdict {
    pub instruction: String,
    pub done: bool,
    pub reason: String,
}

/// One task's progress. After a stop and a reset, it goes on where it was.
#[derive(Default)]
pub struct Progress {
    /// For the report.
    pub history: History,
    /// The next step comes first. Empty while a plan is wanted.
    pub(super) remaining: VecDeque<Step>,
    pub(super) is_approved: bool,
    pub(super) done: Vec<Step>,
    /// The step that failed last, and why, until the model has been told.
    pub(super) failed: Option<(Step, String)>,
    pub(super) replans: usize,
    pub(crate) goes_on_in_place: bool,
    /// The policy's count of answers at which the present try ends, once it has begun.
    pub(super) try_ends_at: Option<usize>,
    pub(super) activity: Activity,
}

impl Progress {
    /// Before the first step.
    pub fn new(planning: &Planning) -> Self {
        Self { remaining: planning.typed_steps().cloned().collect(), ..Self::default() }
    }
}
