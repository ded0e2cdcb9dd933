//! A loaded policy and an attached arm, carrying out the operator's instructions.

mod interactive;
mod report;
mod takeover;

use std::cell::RefCell;
use std::rc::Rc;

use tendon_driver::ParkError;
use tendon_motion::safety::Cause;
use tendon_policy::{Policy, Steer};
use tendon_record::Animation;
use tendon_record::recording::NoteKind;
use tendon_record::text::{count, one_line};
use tracing::info;

pub use report::{RunReport, Summary};

use crate::locator::GripperLocator;
use crate::operator::StepApproval;
use crate::plan::{Planning, Progress};
use crate::{Ending, Episode, EpisodeOptions, Event, Robot, Session, Stop};
use report::{Film, Tally};

/// What decides the arm's moves.
pub struct Agent {
    /// It answers each frame.
    pub policy: Box<dyn Policy>,
    /// It gives the policy the gripper's pixel.
    pub locator: GripperLocator,
    /// With it, a task is carried out in steps.
    pub planning: Option<Planning>,
}

/// With a plan the policy gets the steps, and never the whole task, which may be too long for it.
pub fn check_instruction(
    task: &str,
    policy: &dyn Policy,
    planning: Option<&Planning>,
) -> anyhow::Result<()> {
    match planning {
        Some(planning) => planning.check(task, policy),
        None => Ok(policy.check_instruction(task)?),
    }
}

/// An agent at work in a session.
pub struct Run {
    session: Session,
    agent: Agent,
    options: EpisodeOptions,
    film: Option<Rc<RefCell<Film>>>,
    /// One for each instruction so far.
    summaries: Vec<Summary>,
    /// Instructions are being typed one after another.
    is_interactive: bool,
    steer: Steer,
}

/// How the operator wants to go on after a stop.
#[derive(Default)]
struct Resumption {
    /// In place of the task so far.
    instruction: Option<String>,
    /// They have placed the arm, or given it something to do from where it is.
    is_in_place: bool,
}

impl Run {
    /// Nothing moves yet.
    pub fn new(session: Session, agent: Agent, options: EpisodeOptions) -> Self {
        Self {
            session,
            agent,
            options,
            film: None,
            summaries: Vec::new(),
            is_interactive: false,
            steer: Steer::default(),
        }
    }

    /// From now on, each move waits for the operator's yes.
    pub fn ask_before_each_move(&mut self) {
        self.session.robot.supervisors.push(Rc::new(StepApproval(self.session.operator.clone())));
    }

    /// From now on, each step is drawn in the report's animation.
    pub fn animate(&mut self) {
        self.film = Some(self.session.robot.events.subscribe(Film(Animation::new(""))));
    }

    /// Goes to the start pose and carries out `task`. After a stop the operator may reset and go on:
    /// with it, or in an interactive run with the next.
    pub fn perform(&mut self, task: &str) -> anyhow::Result<&Summary> {
        self.perform_from(task, false)
    }

    /// The same, but with the arm left where it is if it `is_in_place`.
    fn perform_from(&mut self, task: &str, mut is_in_place: bool) -> anyhow::Result<&Summary> {
        self.introduce(task);
        let robot = &self.session.robot;
        let events = robot.events.clone();
        let _log = robot.log_progress();
        let tally = events.subscribe(Tally::new(robot));
        let mut plan = self.agent.planning.as_ref().map(Progress::new);
        let mut summary = Summary::new(task);
        let mut is_new = true;
        loop {
            if is_new && is_in_place {
                self.agent.policy.begin_episode()?;
                events.emit(Event::Began { instruction: &summary.instruction });
            }
            self.play(&mut summary, plan.as_mut(), is_in_place)?;
            self.judge_parts(&mut summary);
            let Ending::Stopped(stop) = &summary.ending else { break };
            let steer = self.steer.clone();
            let Some(resumption) = self.recover(stop)? else { break };
            if self.is_interactive && !resumption.is_in_place {
                break;
            }
            is_in_place |= resumption.is_in_place;
            plan.iter_mut().for_each(|plan| plan.goes_on_in_place |= resumption.is_in_place);
            is_new = resumption.instruction.is_some();
            if let Some(instruction) = resumption.instruction {
                events.note(NoteKind::Edit, "The operator gave a new instruction");
                if self.steer == steer {
                    self.steer(Steer::default())?;
                }
                self.introduce(&instruction);
                (summary.instruction, summary.steps) = (instruction, 0);
            }
        }
        self.steer = Steer::default();
        summary.plan = plan.map(|plan| plan.history);
        tally.borrow_mut().sum_up(&mut summary);
        self.summaries.push(summary);
        Ok(&self.summaries[self.summaries.len() - 1])
    }

    fn introduce(&mut self, task: &str) {
        info!("Task: {}", one_line(task));
        if self.session.operator.is_present() {
            info!("Space, or any other key, stops the arm. [q] ends the run after its step.");
        }
        for supervisor in self.session.robot.supervisors.iter() {
            supervisor.begin_task(task, self.agent.planning.is_some());
        }
        self.film.iter().for_each(|film| film.borrow_mut().0.retitle(task.into()));
    }

    fn play(
        &mut self,
        summary: &mut Summary,
        plan: Option<&mut Progress>,
        is_in_place: bool,
    ) -> anyhow::Result<()> {
        let Agent { policy, locator, planning } = &mut self.agent;
        let Session { robot, operator, .. } = &mut self.session;
        let mut episode = Episode::new(robot, locator, policy.as_mut(), self.options);
        episode.steps = summary.steps;
        episode.steer = self.steer.clone();
        let task = &summary.instruction;
        summary.ending = match planning.as_mut().zip(plan) {
            Some((planning, plan)) => {
                planning.follow(task, plan, &mut episode, operator.as_ref())?
            }
            None if episode.steps == 0 && !is_in_place => episode.start(task)?,
            None => episode.resume(task),
        };
        summary.steps = episode.steps;
        Ok(())
    }

    /// A task whose parts all stand done is a success, unless it ended in a stop.
    fn judge_parts(&self, summary: &mut Summary) {
        let robot = &self.session.robot;
        summary.judged = robot.supervisors.iter().find_map(|supervisor| supervisor.count_parts());
        let Some([done, all]) = summary.judged else { return };
        info!("The judge finds {done} of {} done.", count(all, "step"));
        if done == all && summary.ending.cause().is_none() {
            summary.ending = Ending::Success;
            robot.events.emit(Event::Ended { ending: &summary.ending, steps: summary.steps });
        }
    }

    /// Reports a stop, and returns how the operator wants to go on, if they have reset it and do.
    fn recover(&mut self, stop: &Stop) -> anyhow::Result<Option<Resumption>> {
        self.session.report_stop(stop);
        let Some(resumption) = self.offer_takeover() else {
            self.session.operator.dismiss();
            return Ok(None);
        };
        if stop.needs_new_policy() {
            self.agent.policy.restart()?;
        } else if stop.cause() == Cause::CameraFrozen {
            self.session.reopen_camera()?;
        }
        self.agent.policy.begin_episode()?;
        Ok(Some(resumption))
    }

    /// After a normal ending, parks if asked to, or else offers that. Then closes the session.
    pub fn finish(mut self, parks: bool) -> RunReport {
        let mut summary = self.summaries.last().cloned().unwrap_or_else(|| Summary::new(""));
        if let Some(cause) = self.session.robot.arm.latest().cause.filter(|_| self.is_interactive) {
            summary.ending = Ending::Stopped(cause.into());
        }
        let last_frame = self.film.as_ref().and_then(|_| self.session.robot.camera.take());
        let parked = self.come_to_rest(&mut summary, parks);
        if summary.ending.cause().is_none() && !parks {
            self.session.offer_parking();
        }
        let mut animation = self.film.and_then(Rc::into_inner).map(|film| film.into_inner().0);
        if let Some((animation, frame)) = animation.as_mut().zip(last_frame) {
            animation.finish_with(&frame, summary.ending.words());
        }
        let closed = self.session.close();
        RunReport {
            error: summary.planner_error().map(Into::into),
            last: summary,
            torque_on: closed.last.readings.torque_on(),
            state: closed.last.measured_state(),
            recording: closed.recording,
            episodes: self.is_interactive.then_some(self.summaries),
            animation,
            parked,
        }
    }

    /// A stop before parking, or on the way, becomes the run's ending.
    fn come_to_rest(&mut self, summary: &mut Summary, parks: bool) -> Result<(), ParkError> {
        if summary.ending.cause().is_some() {
            return Ok(());
        }
        let Robot { arm, events, .. } = &mut self.session.robot;
        let settled = arm.settle().map_err(|cause| ParkError::NotThere(Some(cause)));
        let stop = match settled.and_then(|()| if parks { arm.park() } else { Ok(()) }) {
            Err(ParkError::NotThere(Some(cause))) => Stop::from(cause),
            parked => return parked,
        };
        summary.ending = Ending::Stopped(stop.clone());
        events.emit(Event::Ended { ending: &summary.ending, steps: summary.steps });
        self.session.report_stop(&stop);
        Ok(())
    }
}
