//! One try at one step: the policy acts, and pauses whenever a check is worth making.

use std::cell::RefCell;

use tendon_planner::{Form, Grip, Step, questions, reply};
use tendon_record::text::one_line;

use super::activity::Activity;
use super::follower::{Follower, Halt, hold};
use super::{Check, Verdict};
use crate::{Ending, Event, Observer, Stop, Supervisor};

/// A policy may wander on after it has finished, so whoever can tell is asked this often.
const ANSWERS_BETWEEN_CHECKS: usize = 10;

/// Follows the policy's work on a step, and pauses it once a check is due.
struct CheckTimer {
    activity: Activity,
    check: Check,
    grip: Option<Grip>,
    answers: usize,
    is_due: bool,
}

impl Observer for CheckTimer {
    fn observe(&mut self, event: Event) {
        match event {
            Event::Tick(report) => self.activity.feel(report),
            Event::Answered { frame, .. } => {
                self.activity.see(frame);
                self.answers += 1;
                let is_time = self.check != Check::Rest && self.answers >= ANSWERS_BETWEEN_CHECKS;
                let could_pass =
                    self.check == Check::Operator || self.activity.objection(self.grip).is_none();
                self.is_due |= (is_time || self.activity.is_at_rest()) && could_pass;
            }
            _ => {}
        }
    }
}

impl Supervisor for RefCell<CheckTimer> {
    fn interruption(&self) -> Option<Ending> {
        self.borrow().is_due.then_some(Ending::Paused)
    }
}

impl Follower<'_, '_> {
    pub fn try_step(&mut self, step: &Step) -> Result<Verdict, Halt> {
        let ends_at = match self.progress.try_ends_at {
            Some(ends_at) => ends_at,
            None => self.begin(step)?,
        };
        loop {
            let ending = self.act(step, ends_at)?;
            // Time is up for the whole run, and the step has had less than its share.
            let is_cut_short = ending == Ending::StepLimit && self.episode.steps < ends_at;
            if is_cut_short || matches!(ending, Ending::VideoEnded | Ending::Key) {
                return Err(Halt::Ended(ending));
            }
            let (done, reason) = self.check(step)?;
            // By its own account the policy has finished, so more answers would change nothing.
            let has_finished =
                self.planning.options.check != Check::Rest && self.progress.activity.is_at_rest();
            if done || ending != Ending::Paused || has_finished {
                self.progress.try_ends_at = None;
                return Ok(Verdict { instruction: step.instruction.clone(), done, reason });
            }
        }
    }

    fn begin(&mut self, step: &Step) -> Result<usize, Halt> {
        let Self { episode, progress, planning, .. } = self;
        hold(episode)?;
        if episode.steps >= episode.options.max_steps {
            return Err(Halt::Ended(Ending::StepLimit));
        }
        let all = progress.done.len() + progress.remaining.len();
        tracing::info!("Step {} of {all}: {}", progress.done.len() + 1, step.instruction);
        episode.policy.begin_episode().map_err(Stop::Policy)?;
        episode.robot.events.emit(Event::Began { instruction: &step.instruction });
        if !progress.goes_on_in_place {
            episode.go_to_start()?;
        }
        progress.activity.forget_rest();
        Ok(*progress.try_ends_at.insert(episode.steps + planning.options.answers_per_step))
    }

    /// Runs the policy until a check is due, or it can do no more.
    fn act(&mut self, step: &Step, ends_at: usize) -> Result<Ending, Halt> {
        let Self { episode, progress, planning, .. } = self;
        let timer = episode.robot.events.subscribe(CheckTimer {
            activity: std::mem::take(&mut progress.activity),
            check: planning.options.check,
            grip: step.grip(),
            answers: 0,
            is_due: false,
        });
        episode.robot.supervisors.push(timer.clone());
        let ran = episode.run_steps(&step.instruction, ends_at.min(episode.options.max_steps));
        episode.robot.supervisors.pop();
        progress.activity = std::mem::take(&mut timer.borrow_mut().activity);
        let ending = ran?;
        hold(episode).map(|()| ending)
    }

    /// Whether the step is done, and why that is thought.
    fn check(&mut self, step: &Step) -> Result<(bool, String), Halt> {
        let activity = &mut self.progress.activity;
        // The last move came after the last frame.
        activity.see(&self.episode.fresh_frame()?);
        Ok(match (self.planning.options.check, activity.objection(step.grip())) {
            (Check::Operator, _) => {
                let is_done =
                    self.ask_operator(&format!("Is it done: {}?", one_line(&step.instruction)))?;
                (is_done, format!("the operator said {}", if is_done { "yes" } else { "no" }))
            }
            (_, Some(objection)) => (false, objection.into()),
            (Check::Rest, None) if activity.is_at_rest() => {
                (true, "the picture and the arm have come to rest".into())
            }
            (Check::Rest, None) => (false, "the picture and the arm did not come to rest".into()),
            (Check::Model, None) => {
                let answer = self.ask_model(questions::for_verdict(step), Form::Verdict)?;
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
