//! One try at one step: the policy acts, and pauses whenever a check is worth making.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tendon_planner::{Form, Step, questions, reply};
use tendon_record::text::one_line;

use super::adviser::{ask_operator, hold};
use super::{Advisers, Check, Follower, Halt, Verdict};
use crate::runner::episode::{self, Ending, Episode};
use crate::runner::events::Event;

/// A policy may wander on after it has finished, so whoever can tell is asked this often.
const ANSWERS_BETWEEN_CHECKS: usize = 10;

impl Follower {
    pub(super) fn try_step(
        &mut self,
        step: &Step,
        episode: &mut Episode,
        advisers: &mut Advisers,
    ) -> Result<Verdict, Halt> {
        let ends_at = match self.try_ends_at {
            Some(ends_at) => ends_at,
            None => self.begin(step, episode)?,
        };
        loop {
            let ending = self.act(step, ends_at, episode)?;
            // Time is up for the whole run, and the step has had less than its share.
            let is_cut_short = ending == Ending::StepLimit && episode.steps < ends_at;
            if is_cut_short || ending == Ending::VideoEnded {
                return Err(Halt::Ended(ending));
            }
            let is_spent = ending != Ending::Key;
            let (done, reason) = self.check(step, episode, advisers)?;
            // By its own account the policy has finished, so more answers would change nothing.
            let has_finished = self.options.check != Check::Rest && self.activity.is_at_rest();
            if done || is_spent || has_finished {
                self.try_ends_at = None;
                return Ok(Verdict { instruction: step.instruction.clone(), done, reason });
            }
        }
    }

    fn begin(&mut self, step: &Step, episode: &mut Episode) -> Result<usize, Halt> {
        hold(episode)?;
        if episode.steps >= episode.options.max_steps {
            return Err(Halt::Ended(Ending::StepLimit));
        }
        let (number, all) = (self.done.len() + 1, self.done.len() + self.remaining.len());
        tracing::info!("Step {number} of {all}: {}", step.instruction);
        episode.policy.begin_episode().map_err(|error| episode.failed(error))?;
        episode.station.journal().begin(&step.instruction);
        if self.needs_start_pose {
            episode.travel_to_start().map_err(Halt::Error)??;
        }
        self.activity.forget_rest();
        Ok(*self.try_ends_at.insert(episode.steps + self.options.answers_per_step))
    }

    /// Runs the policy until a check is due, which gives [`Ending::Key`], or it can do no more.
    fn act(&mut self, step: &Step, ends_at: usize, whole: &mut Episode) -> Result<Ending, Halt> {
        let (pause, finish, mut answers) = (AtomicBool::new(false), whole.finish, 0);
        let (activity, check) = (&mut self.activity, self.options.check);
        let max_steps = ends_at.min(whole.options.max_steps);
        let mut episode = Episode {
            station: whole.station,
            camera: whole.camera,
            sight: whole.sight,
            policy: whole.policy,
            policy_pid: whole.policy_pid,
            instruction: &step.instruction,
            options: &episode::Options { max_steps, ..whole.options.clone() },
            finish: &pause,
            approve: &mut || (whole.approve)().inspect(|&yes| _ = finish.fetch_or(!yes, Relaxed)),
            observer: &mut |event| {
                let mut is_due = false;
                match event {
                    Event::Tick(report) => activity.feel(report),
                    Event::Answered { frame, .. } => {
                        activity.see(frame);
                        answers += 1;
                        let is_time = check != Check::Rest && answers >= ANSWERS_BETWEEN_CHECKS;
                        is_due = (is_time || activity.is_at_rest())
                            && (check == Check::Operator
                                || activity.objection(step.grip()).is_none());
                    }
                    _ => {}
                }
                pause.fetch_or(is_due || finish.load(Relaxed), Relaxed);
                (whole.observer)(event);
            },
            steps: whole.steps,
        };
        let ran = episode.run_steps();
        whole.steps = episode.steps;
        let ending = ran?;
        hold(whole).map(|()| ending)
    }

    /// Whether the step is done, and why that is thought.
    fn check(
        &mut self,
        step: &Step,
        episode: &mut Episode,
        advisers: &mut Advisers,
    ) -> Result<(bool, String), Halt> {
        // The last move came after the last frame.
        self.activity.see(&episode.fresh_frame()?);
        Ok(match (self.options.check, self.activity.objection(step.grip())) {
            (Check::Operator, _) => {
                let question = format!("Is it done: {}?", one_line(&step.instruction));
                let is_done = ask_operator(&question, episode, advisers)?;
                (is_done, format!("the operator said {}", if is_done { "yes" } else { "no" }))
            }
            (_, Some(objection)) => (false, objection.into()),
            (Check::Rest, None) if self.activity.is_at_rest() => {
                (true, "the picture and the arm have come to rest".into())
            }
            (Check::Rest, None) => (false, "the picture and the arm did not come to rest".into()),
            (Check::Model, None) => {
                let question = questions::for_verdict(step);
                let answer = self.ask_model(question, Form::Verdict, episode, advisers)?;
                let said = one_line(&format!("{:.100}", reply::said(&answer.text)));
                match questions::verdict(&answer) {
                    Some(is_done) => (is_done, format!("the planner said: {said}")),
                    None if answer.is_cut_off => {
                        let error =
                            "the planner was cut off before its yes or no; raise --planner-tokens";
                        return Err(Halt::Planner(error.into()));
                    }
                    None => (false, format!("the planner said neither yes nor no: {said}")),
                }
            }
        })
    }
}
