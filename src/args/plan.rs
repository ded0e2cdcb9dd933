//! The arguments of a run that follows a plan.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use tendon_runtime::plan::{Check, PlanOptions, Planning};
use tendon_runtime::planner_source::is_plan_file;

use super::PlannerArgs;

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

impl PlanArgs {
    /// `None` for a run without a plan.
    pub fn open(
        &self,
        is_interactive: bool,
        virtual_thinking: Duration,
    ) -> anyhow::Result<Option<Planning>> {
        let named = self.model.planner.as_ref().map(tendon_host::expand_home);
        let named = named.as_deref().filter(|path| is_plan_file(path));
        ensure!(named.is_none() || self.plan.is_none(), "with --plan, give --planner a model");
        let typed = self.plan.as_deref().or(named).map(Planning::read).transpose()?;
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
        let options = PlanOptions {
            check,
            answers_per_step: self.answers_per_step.into(),
            replans: self.replans.into(),
            max_tokens: self.planner_tokens.into(),
            virtual_thinking,
            is_approved: self.yes,
        };
        let model = if has_model { self.model.open()? } else { None };
        Ok(Some(Planning { typed, model, options }))
    }
}
