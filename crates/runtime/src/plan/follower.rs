//! Takes a plan's steps in turn.

use tendon_planner::Grip;
use tendon_record::recording::NoteKind;

use super::{Planning, Progress};
use crate::{Ending, Episode, Event, Operator, RunError, Stop};

/// Why a plan goes no further.
#[derive(derive_more::From)]
pub(super) enum Halt {
    Ended(Ending),
    #[from(Stop, RunError)]
    Failed(RunError),
    /// The planner's model failed, or gave nothing usable.
    Planner(String),
}

pub(super) struct Follower<'a, 'e> {
    pub task: &'a str,
    pub planning: &'a mut Planning,
    pub progress: &'a mut Progress,
    pub episode: &'a mut Episode<'e>,
    pub operator: &'a dyn Operator,
}

impl Planning {
    /// Carries out `task` step by step. After a stop, the arm is holding.
    pub fn follow(
        &mut self,
        task: &str,
        progress: &mut Progress,
        episode: &mut Episode,
        operator: &dyn Operator,
    ) -> anyhow::Result<Ending> {
        let ran = match (Follower { task, planning: self, progress, episode, operator }).follow() {
            // The last try's ending has been told already.
            Ok(ending) => return Ok(ending),
            Err(Halt::Ended(ending)) => Ok(ending),
            Err(Halt::Failed(error)) => Err(error.into_stop()?),
            Err(Halt::Planner(error)) => {
                episode.robot.events.note(NoteKind::Warning, &error);
                progress.history.error = Some(error);
                Ok(Ending::PlannerFailed)
            }
        };
        Ok(episode.conclude(ran))
    }
}

impl Follower<'_, '_> {
    fn follow(&mut self) -> Result<Ending, Halt> {
        loop {
            if self.progress.remaining.is_empty() {
                self.progress.remaining = self.ask_for_plan()?.steps.into();
                self.progress.is_approved = false;
            }
            if !self.progress.is_approved {
                self.seek_approval()?;
            }
            let step = self.progress.remaining[0].clone();
            let verdict = self.try_step(&step)?;
            let (mark, ending) = match verdict.done {
                true => ("Done", Ending::CheckPassed),
                false => ("Failed", Ending::CheckFailed),
            };
            self.tell(
                NoteKind::Verdict,
                &format!("{mark}: {} ({})", step.instruction, verdict.reason),
            );
            let robot = &self.episode.robot;
            robot.events.emit(Event::Ended { ending: &ending, steps: self.episode.steps });
            self.progress.history.verdicts.push(verdict.clone());

            // Policies are trained from the start pose. Going there must not undo an approach, and
            // it opens the fingers, which may be closed on something too thin to feel.
            let is_over = !verdict.done || step.grip() == Some(Grip::LetsGo);
            self.progress.goes_on_in_place = !is_over || robot.arm.latest().is_squeezing();
            if verdict.done {
                self.progress.done.extend(self.progress.remaining.pop_front());
                self.progress.activity = self.progress.activity.next();
                if self.progress.remaining.is_empty() {
                    return Ok(ending);
                }
            } else if !self.spend_replan() {
                return Ok(ending);
            } else if self.planning.typed.is_none() {
                self.progress.failed = Some((step, verdict.reason));
                self.progress.activity = self.progress.activity.next();
                self.progress.remaining.clear();
            }
        }
    }

    fn seek_approval(&mut self) -> Result<(), Halt> {
        let instructions: Vec<_> =
            self.progress.remaining.iter().map(|step| step.instruction.clone()).collect();
        let lines = (1..).zip(&instructions).map(|(number, step)| format!("\n  {number}. {step}"));
        self.tell(NoteKind::Plan, &format!("Plan:{}", lines.collect::<String>()));
        self.progress.history.plans.push(instructions);
        if self.episode.robot.arm.is_only_watching() {
            return Err(Halt::Ended(Ending::PlanShown));
        }
        if !self.planning.options.is_approved {
            if !self.ask_operator("Carry out this plan?")? {
                return Err(Halt::Ended(Ending::Key));
            }
            self.episode.robot.events.note(NoteKind::Plan, "The operator approved it");
        }
        self.progress.is_approved = true;
        Ok(())
    }

    pub fn spend_replan(&mut self) -> bool {
        self.progress.replans += 1;
        self.progress.replans <= self.planning.options.replans
    }

    /// Says something on the terminal and in the recording.
    pub fn tell(&self, kind: NoteKind, message: &str) {
        tracing::info!("{message}");
        self.episode.robot.events.note(kind, message);
    }
}

/// One tick of watching the arm, the camera, the policy and the keys.
pub(super) fn hold(episode: &mut Episode) -> Result<(), Halt> {
    episode.watch()?;
    episode.robot.supervisors.interruption().map_or(Ok(()), |ending| Err(Halt::Ended(ending)))
}
