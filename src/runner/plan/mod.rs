//! A task of several steps: plan, approve, act, check, and plan again after a failure.
//!
//! Nothing here reads the simulator's state. Its judge is left without a task while a plan runs.

mod activity;
mod adviser;
mod attempt;

use std::collections::VecDeque;

use serde::Serialize;
use tendon_motion::safety::Cause;
use tendon_planner::{Grip, Plan, Step, VisionLanguage};
use tendon_record::recording::NoteKind;

use super::episode::{Ending, Episode};
use activity::Activity;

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
pub struct Options {
    /// Who says that a step is done.
    pub check: Check,
    /// The most answers of the policy in one try at a step.
    pub answers_per_step: usize,
    /// How often in a task to plan again, after a failed step or an unusable plan.
    pub replans: usize,
    /// The longest answer of the planner's model.
    pub max_tokens: usize,
    /// Whether plans run without a question.
    pub is_approved: bool,
}

/// Who is consulted on the way.
pub struct Advisers<'a> {
    /// Needed unless the plan is typed and another checks it.
    pub model: Option<&'a mut dyn VisionLanguage>,
    /// Given a question once a tick, until it has the operator's yes or no.
    pub operator: &'a mut dyn FnMut(&str) -> Option<bool>,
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

/// Why a plan goes no further.
enum Halt {
    Ended(Ending),
    Stopped(Cause),
    /// The planner's model failed, or gave nothing usable.
    Planner(String),
    /// No way to the start pose was found.
    Error(anyhow::Error),
}

impl From<Cause> for Halt {
    fn from(cause: Cause) -> Self {
        Self::Stopped(cause)
    }
}

/// One task's progress. After a stop and a reset, it goes on where it was.
pub struct Follower {
    /// For the report.
    pub history: History,
    options: Options,
    /// A typed plan is never rewritten: its failed step is tried again.
    is_typed: bool,
    /// The next step comes first. Empty while a plan is wanted.
    remaining: VecDeque<Step>,
    needs_approval: bool,
    done: Vec<Step>,
    /// The step that failed last, and why, until the model has been told.
    failed: Option<(Step, String)>,
    replans_left: usize,
    needs_start_pose: bool,
    /// The policy's count of answers at which the present try ends, once it has begun.
    try_ends_at: Option<usize>,
    activity: Activity,
}

impl Follower {
    /// Without a `typed` plan, the model writes one.
    pub fn new(typed: Option<&Plan>, options: Options) -> Self {
        Self {
            history: History::default(),
            is_typed: typed.is_some(),
            remaining: typed.iter().flat_map(|plan| plan.steps.clone()).collect(),
            needs_approval: true,
            done: Vec::new(),
            failed: None,
            replans_left: options.replans,
            needs_start_pose: true,
            try_ends_at: None,
            activity: Activity::default(),
            options,
        }
    }

    /// Carries out the episode's instruction step by step. After a stop, the arm is holding.
    pub fn run(
        &mut self,
        episode: &mut Episode,
        advisers: &mut Advisers,
    ) -> anyhow::Result<Ending> {
        let ran = match self.follow(episode, advisers) {
            // The last try's outcome is in the journal already.
            Ok(ending) => return Ok(ending),
            Err(Halt::Ended(ending)) => Ok(ending),
            Err(Halt::Stopped(cause)) => Err(cause),
            Err(Halt::Planner(error)) => {
                episode.station.journal().note(NoteKind::Warning, error.clone());
                self.history.error = Some(error);
                Ok(Ending::PlannerFailed)
            }
            Err(Halt::Error(error)) => return Err(error),
        };
        Ok(episode.conclude(ran))
    }

    fn follow(&mut self, episode: &mut Episode, advisers: &mut Advisers) -> Result<Ending, Halt> {
        loop {
            if self.remaining.is_empty() {
                self.remaining = self.ask_for_plan(episode, advisers)?.steps.into();
                self.needs_approval = true;
            }
            if self.needs_approval {
                self.seek_approval(episode, advisers)?;
            }
            let step = self.remaining[0].clone();
            let verdict = self.try_step(&step, episode, advisers)?;
            let (mark, ending) = match verdict.done {
                true => ("Done", Ending::CheckPassed),
                false => ("Failed", Ending::CheckFailed),
            };
            tell(
                episode,
                NoteKind::Verdict,
                format!("{mark}: {} ({})", step.instruction, verdict.reason),
            );
            episode.station.journal().end(ending, episode.steps);
            self.history.verdicts.push(verdict.clone());

            // Policies are trained from the start pose. Going there must not undo an approach, and
            // it opens the fingers, which may be closed on something too thin to feel.
            let is_over = !verdict.done || step.grip() == Some(Grip::LetsGo);
            self.needs_start_pose = is_over && !episode.station.pilot.latest().is_squeezing();
            if verdict.done {
                self.done.extend(self.remaining.pop_front());
                self.activity = self.activity.next();
                if self.remaining.is_empty() {
                    return Ok(ending);
                }
            } else if !self.spend_replan() {
                return Ok(ending);
            } else if !self.is_typed {
                (self.failed, self.activity) = (Some((step, verdict.reason)), self.activity.next());
                self.remaining.clear();
            }
        }
    }

    fn seek_approval(
        &mut self,
        episode: &mut Episode,
        advisers: &mut Advisers,
    ) -> Result<(), Halt> {
        let instructions: Vec<_> =
            self.remaining.iter().map(|step| step.instruction.clone()).collect();
        let lines = (1..).zip(&instructions).map(|(number, step)| format!("\n  {number}. {step}"));
        tell(episode, NoteKind::Plan, format!("Plan:{}", lines.collect::<String>()));
        self.history.plans.push(instructions);
        if episode.options.dry_run {
            return Err(Halt::Ended(Ending::PlanShown));
        }
        if !self.options.is_approved {
            if !adviser::ask_operator("Carry out this plan?", episode, advisers)? {
                return Err(Halt::Ended(Ending::Key));
            }
            episode.station.journal().note(NoteKind::Plan, "The operator approved it".into());
        }
        self.needs_approval = false;
        Ok(())
    }

    fn spend_replan(&mut self) -> bool {
        self.replans_left.checked_sub(1).map(|left| self.replans_left = left).is_some()
    }
}

/// Says something on the terminal and in the recording.
fn tell(episode: &Episode, kind: NoteKind, message: String) {
    tracing::info!("{message}");
    episode.station.journal().note(kind, message);
}
