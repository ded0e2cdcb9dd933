//! Questions to the model and the operator. The arm holds, and stays watched, until they answer.

use std::sync::atomic::Ordering;

use tendon_planner::questions::{self, Situation};
use tendon_planner::{Answer, Form, Part, Plan, reply};
use tendon_record::recording::NoteKind;
use tendon_record::text::one_line;

use super::{Advisers, Follower, Halt, tell};
use crate::runner::episode::{Ending, Episode};

impl Follower {
    /// A plan for what is left, each of whose steps the policy can take.
    pub(super) fn ask_for_plan(
        &mut self,
        episode: &mut Episode,
        advisers: &mut Advisers,
    ) -> Result<Plan, Halt> {
        let mut complaint = None;
        loop {
            let situation = Situation {
                done: &self.done,
                failed: self.failed.as_ref().map(|(step, why)| (step, why.as_str())),
                is_holding: episode.station.is_holding(),
                complaint: complaint.as_deref(),
            };
            tracing::info!("Planning.");
            let question = questions::for_plan(episode.instruction, &situation);
            let answer = self.ask_model(question, Form::Plan, episode, advisers)?;
            let problem = match usable_plan(&answer, episode) {
                Ok(plan) => return Ok(plan),
                Err(problem) => problem.to_string(),
            };
            let said = one_line(&format!("{:.200}", reply::said(&answer.text)));
            tell(episode, NoteKind::Warning, format!("Not a usable plan: {problem}\n     {said}"));
            if !self.spend_replan() {
                return Err(Halt::Planner(format!(
                    "the planner wrote no usable plan: {problem}. Use a larger model, or type one and give --plan"
                )));
            }
            complaint = Some(problem);
        }
    }

    /// Shows the model a fresh frame. On the simulated clock its answer takes a fixed time.
    pub(super) fn ask_model(
        &self,
        question: String,
        form: Form,
        episode: &mut Episode,
        advisers: &mut Advisers,
    ) -> Result<Answer, Halt> {
        let model = advisers.model.as_mut().ok_or(Halt::Planner("no planner was named".into()))?;
        let frame = episode.fresh_frame()?;
        episode.station.journal().looked(&frame);
        let (clock_runs, mut halt) = (episode.station.simulation().is_none(), Ok(()));
        let parts = [Part::Image(frame), Part::Text(question.clone())];
        let answer = model.answer_while(&parts, form, self.options.max_tokens, &mut || {
            let is_stopping = episode.station.pilot.stop_handle().pending().is_some();
            if clock_runs || is_stopping || episode.finish.load(Ordering::Relaxed) {
                halt = hold(episode);
            }
            halt.is_ok()
        });
        halt?;
        let answer = answer.map_err(|error| Halt::Planner(error.to_string()))?;
        let exchange = format!("{question}\n\n{}: {}", model.name(), answer.text);
        episode.station.journal().note(NoteKind::Planner, exchange);
        let until = episode.station.pilot.now() + episode.options.simulated_thinking;
        while !clock_runs && episode.station.pilot.now() < until {
            hold(episode)?;
        }
        Ok(answer)
    }
}

fn usable_plan(answer: &Answer, episode: &Episode) -> anyhow::Result<Plan> {
    let plan = Plan::answered(answer)?;
    if let Some(step) = questions::copied_step(&plan, episode.instruction) {
        anyhow::bail!("\"{}\" is copied from an example", step.instruction);
    }
    plan.steps.iter().try_for_each(|step| episode.policy.check_instruction(&step.instruction))?;
    Ok(plan)
}

pub(super) fn ask_operator(
    question: &str,
    episode: &mut Episode,
    advisers: &mut Advisers,
) -> Result<bool, Halt> {
    loop {
        hold(episode)?;
        if let Some(answer) = (advisers.operator)(question) {
            // A signal that ends the wait is a stop, and one tick shows it.
            return hold(episode).map(|()| answer);
        }
    }
}

/// One tick of watching the arm, the camera, the policy and the keys.
pub(super) fn hold(episode: &mut Episode) -> Result<(), Halt> {
    episode.watch()?;
    match episode.finish.swap(false, Ordering::Relaxed) {
        true => Err(Halt::Ended(Ending::Key)),
        false => Ok(()),
    }
}
