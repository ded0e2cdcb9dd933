//! The arguments of a run that follows a plan, and what it keeps from one instruction to the next.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tendon::runner::episode::{Ending, Episode};
use tendon::runner::files::read_text_exactly;
use tendon::runner::plan::{Advisers, Check, Follower, Options};
use tendon_planner::{Plan, VisionLanguage};
use tendon_policy::Policy;

use crate::cli::operator::Operator;
use crate::cli::planner::PlannerArgs;

const MAX_PLAN_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Planner")]
#[command(group(clap::ArgGroup::new("planned").multiple(true).args(["plan", "planner"])))]
pub struct PlanArgs {
    /// A plan that you typed: steps such as `put on(cup, plate)`, one on each line
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    model: PlannerArgs,
    /// Who says that a step is done [default: model with --planner, else rest]
    #[arg(long, value_enum, ignore_case = true, requires = "planned")]
    check: Option<Check>,
    /// Carry out each plan without asking
    #[arg(long, requires = "planned")]
    yes: bool,
    /// How often to plan again, or to try a typed step again, before giving up
    #[arg(long, value_name = "N", default_value_t = 2, requires = "planned")]
    replans: u8,
    /// The most answers of the policy in one try at a step
    #[arg(long, value_name = "N", default_value_t = 50, requires = "planned", value_parser = clap::value_parser!(u16).range(1..))]
    answers_per_step: u16,
    /// The planner's longest answer
    #[arg(long, value_name = "N", default_value_t = 512, requires = "planner", value_parser = clap::value_parser!(u16).range(1..))]
    planner_tokens: u16,
}

/// A typed plan, a model, or both.
pub struct Planning {
    pub typed: Option<Plan>,
    model: Option<Box<dyn VisionLanguage>>,
    options: Options,
}

impl PlanArgs {
    /// `None` for a run without a plan.
    pub fn open(&self, is_interactive: bool) -> anyhow::Result<Option<Planning>> {
        let named = self.model.planner.as_ref().map(tendon_host::expand_home);
        let named = named.as_deref().filter(|path| is_plan_file(path));
        ensure!(named.is_none() || self.plan.is_none(), "with --plan, give --planner a model");
        let typed = self.plan.as_deref().or(named).map(read_plan).transpose()?;
        ensure!(
            typed.is_none() || !is_interactive,
            "a typed plan is for one task; leave out --interactive"
        );
        let has_model = self.model.planner.is_some() && named.is_none();
        if typed.is_none() && !has_model {
            return Ok(None);
        }
        let check = self.check.unwrap_or(if has_model { Check::Model } else { Check::Rest });
        ensure!(has_model || check != Check::Model, "--check model needs one; give --planner");
        let options = Options {
            check,
            answers_per_step: self.answers_per_step.into(),
            replans: self.replans.into(),
            max_tokens: self.planner_tokens.into(),
            is_approved: self.yes,
        };
        let model = if has_model { self.model.open()? } else { None };
        Ok(Some(Planning { typed, model, options }))
    }
}

impl Planning {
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

    pub fn follower(&self) -> Follower {
        Follower::new(self.typed.as_ref(), self.options.clone())
    }

    pub fn follow(
        &mut self,
        follower: &mut Follower,
        episode: &mut Episode,
        operator: &Operator,
    ) -> anyhow::Result<Ending> {
        let model = self.model.as_mut().map(|model| model.as_mut() as &mut dyn VisionLanguage);
        let operator = &mut |question: &str| operator.confirmation(question);
        follower.run(episode, &mut Advisers { model, operator })
    }
}

/// With a plan the policy gets the steps, and never the whole task, which may be too long for it.
pub fn check_instruction(
    task: &str,
    policy: &dyn Policy,
    planning: Option<&Planning>,
) -> anyhow::Result<()> {
    let Some(Planning { typed, .. }) = planning else { return Ok(policy.check_instruction(task)?) };
    ensure!(!task.trim().is_empty(), "the instruction is empty; say what the arm should do");
    (1..).zip(typed.iter().flat_map(|plan| &plan.steps)).try_for_each(|(number, step)| {
        let checked = policy.check_instruction(&step.instruction);
        checked.with_context(|| format!("step {number} of the plan"))
    })
}

/// `--planner` also takes a typed plan: a file that is not named as a GGUF, and is too small to be one.
fn is_plan_file(path: &Path) -> bool {
    let is_named_gguf = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gguf"));
    let is_small = path.metadata().is_ok_and(|file| !file.is_dir() && file.len() <= 1 << 20);
    is_small && !is_named_gguf
}

fn read_plan(path: &Path) -> anyhow::Result<Plan> {
    Plan::typed(&read_text_exactly(path, MAX_PLAN_BYTES)?)
        .with_context(|| format!("cannot use the plan {}", path.display()))
}
