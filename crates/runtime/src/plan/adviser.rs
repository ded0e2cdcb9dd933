//! Questions to the model and the operator. The arm holds, and stays watched, until they answer.

use std::task::Poll;

use tendon_planner::questions::{self, Situation};
use tendon_planner::{Answer, Form, Part, Plan, reply};
use tendon_record::recording::NoteKind;
use tendon_record::text::one_line;

use super::follower::{Follower, Halt, hold};

impl Follower<'_, '_> {
    /// A plan for what is left, each of whose steps the policy can take.
    pub fn ask_for_plan(&mut self) -> Result<Plan, Halt> {
        let mut complaint = None;
        loop {
            let situation = Situation {
                done: &self.progress.done,
                failed: self.progress.failed.as_ref().map(|(step, why)| (step, why.as_str())),
                is_holding: self.episode.robot.arm.latest().is_holding(),
                complaint: complaint.as_deref(),
            };
            tracing::info!("Planning.");
            let answer = self.ask_model(questions::for_plan(self.task, &situation), Form::Plan)?;
            let problem = match self.usable_plan(&answer) {
                Ok(plan) => return Ok(plan),
                Err(problem) => problem.to_string(),
            };
            let said = one_line(&format!("{:.200}", reply::said(&answer.text)));
            self.tell(NoteKind::Warning, &format!("Not a usable plan: {problem}\n     {said}"));
            if !self.spend_replan() {
                return Err(Halt::Planner(format!(
                    "the planner wrote no usable plan: {problem}. Use a larger model, or type one and give --plan"
                )));
            }
            complaint = Some(problem);
        }
    }

    fn usable_plan(&self, answer: &Answer) -> anyhow::Result<Plan> {
        let plan = Plan::answered(answer)?;
        if let Some(step) = questions::copied_step(&plan, self.task) {
            anyhow::bail!("\"{}\" is copied from an example", step.instruction);
        }
        for step in &plan.steps {
            self.episode.policy.check_instruction(&step.instruction)?;
        }
        Ok(plan)
    }

    /// Shows the model a fresh frame.
    pub fn ask_model(&mut self, question: String, form: Form) -> Result<Answer, Halt> {
        let Self { planning, episode, .. } = self;
        let model = planning.model.as_mut().ok_or(Halt::Planner("no planner was named".into()))?;
        let frame = episode.fresh_frame()?;
        episode.robot.note_frame(&frame);
        let parts = [Part::Image(frame), Part::Text(question.clone())];
        let mut held = Ok(());
        let answer = model.answer_while(&parts, form, planning.options.max_tokens, &mut || {
            if episode.robot.is_tick_due() || episode.robot.supervisors.interruption().is_some() {
                held = hold(episode);
            }
            held.is_ok()
        });
        held?;
        let answer = answer.map_err(|error| Halt::Planner(error.to_string()))?;
        let exchange = format!("{question}\n\n{}: {}", model.name(), answer.text);
        episode.robot.events.note(NoteKind::Planner, &exchange);
        let until = episode.robot.arm.now() + planning.options.virtual_thinking;
        while episode.robot.arm.has_virtual_clock() && episode.robot.arm.now() < until {
            hold(episode)?;
        }
        Ok(answer)
    }

    pub fn ask_operator(&mut self, question: &str) -> Result<bool, Halt> {
        loop {
            hold(self.episode)?;
            if let Poll::Ready(answer) = self.operator.poll_yes(question, false) {
                // A signal that ends the wait is a stop, and one tick shows it.
                return hold(self.episode).map(|()| answer);
            }
        }
    }
}
