//! Leads an operator through a suite on an arm. Nothing moves but at a key, or once the user's own
//! command has reset the scene after a trial that went well.

use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, anyhow, ensure};
use tendon_motion::arm::Purpose;
use tendon_motion::safety::Cause;
use tendon_policy::Policy;
use tendon_record::evaluation::{Plan, Slot, Task};
use tendon_record::text::{count, one_line};
use tendon_runtime::journal::{Recording, describe_model};
use tendon_runtime::live::LiveView;
use tendon_runtime::locator::GripperLocator;
use tendon_runtime::{Ending, Episode, Hardware, Operator, Session};
use tracing::{info, warn};

use crate::answers::Answers;
use crate::hooks::Occasion;
use crate::ledger::Ledger;
use crate::{Evaluation, SuiteReport};

struct Guide<'a> {
    evaluation: &'a Evaluation,
    ledger: Ledger,
    locator: GripperLocator,
    policy: Option<Box<dyn Policy + Send>>,
    session: Session,
    view: LiveView,
    is_camera_frozen: bool,
    /// The last trial ended by itself and was scored by the user's command, so the next needs no key.
    goes_on_alone: bool,
    /// The task of the trial that has just been scored, whose score may still be changed.
    just_scored: Option<Task>,
}

impl Evaluation {
    /// Runs what is left of `plan`, until the operator pauses. The live page is at `address`.
    pub fn run_guided(
        &self,
        plan: Plan,
        mut hardware: Hardware,
        operator: Rc<dyn Operator>,
        address: SocketAddr,
    ) -> anyhow::Result<SuiteReport> {
        let mut needs = self.models[0].needs()?;
        for model in &self.models[1..] {
            needs.takes_pixel |= model.needs()?.takes_pixel;
        }
        let locator =
            self.rig.start_locator(&self.detector, needs, false, hardware.camera.as_mut())?;
        ensure!(
            operator.is_present(),
            "an evaluation on an arm is scored by key, so it needs a terminal; over SSH, use `ssh -t`"
        );
        let view = LiveView::serve(address, operator.as_ref(), hardware.camera.as_ref())?;
        if self.is_blind() {
            view.blindfold();
        }
        let ledger = self.open_ledger(plan)?;
        if ledger.remaining().is_empty() {
            return SuiteReport::new(&ledger, None);
        }
        let session = Session::open(hardware, self.rig.clone(), Purpose::Work, operator)?;
        let mut guide = Guide {
            evaluation: self,
            ledger,
            locator,
            policy: None,
            session,
            view,
            is_camera_frozen: false,
            goes_on_alone: false,
            just_scored: None,
        };
        let led = guide.lead();
        if led.is_ok() {
            guide.session.offer_menu();
        }
        let closed = guide.session.close();
        led.and_then(|()| SuiteReport::new(&guide.ledger, closed.last.cause))
    }

    fn is_blind(&self) -> bool {
        self.models.len() > 1
    }
}

impl Guide<'_> {
    /// Until the suite is done or the operator pauses.
    fn lead(&mut self) -> anyhow::Result<()> {
        while let Some(&slot) = self.ledger.remaining().first() {
            let results = &self.ledger.results;
            let task = results.plan.tasks[slot.task].clone();
            let number = results.scored() + 1;
            info!("\nTrial {number} of {}: {}", results.planned(), one_line(&task.instruction));
            let ghost = self.ledger.ghost(slot.task)?;
            let scene = match ghost {
                Some(_) => "Match the ghost on the live page",
                None => "Set the scene for this task",
            };
            self.session.record(Recording::default(), None, Some(self.view.clone()));
            self.view.prepare(&task.instruction, ghost);
            if !self.reach_start()? {
                break;
            } else if self.ledger.remaining().first() != Some(&slot) {
                // The last trial has been made void after all.
                continue;
            }
            self.load(slot.model)?;
            let question = format!("{scene}, then stand clear. [g] go  [q] pause");
            self.reset_scene(&task);
            if !self.goes_on_alone && self.session.choose(&question, b"gq") != Some(b'g') {
                break;
            }
            // A stop that came while the arm waited is no part of the trial.
            let is_ready = self.session.robot.arm.settle().is_ok() && self.has_camera();
            self.goes_on_alone = false;
            if is_ready && !self.try_once(slot, &task)? {
                break;
            }
        }
        Ok(())
    }

    /// False if the operator pauses instead.
    fn reach_start(&mut self) -> anyhow::Result<bool> {
        loop {
            let session = &mut self.session;
            let is_latched = session.is_latched();
            self.goes_on_alone &= !is_latched && !session.operator.wants_to_finish();
            let undo = if self.just_scored.is_some() { "  [u] change the last score" } else { "" };
            let reset = if is_latched { "reset, and " } else { "" };
            let question = format!(
                "Stand clear. [s] {reset}go to the start pose  [o] open the gripper  [q] pause{undo}"
            );
            let chosen =
                if self.goes_on_alone { Some(b's') } else { session.choose(&question, b"souq") };
            match chosen {
                Some(b'u') => self.score_again()?,
                Some(b'o') => drop(session.open_gripper()),
                // A stop that came after the question was shown is not reset by its answer.
                Some(b's') if is_latched && !session.reset() => {}
                Some(b's') => match session.robot.go_to_start(|_| Ok(())) {
                    Ok(()) => return Ok(true),
                    Err(error) => drop(session.halt(error.into_stop()?)),
                },
                _ => return Ok(false),
            }
        }
    }

    fn score_again(&mut self) -> anyhow::Result<()> {
        let verdict = self.just_scored.clone().and_then(|task| self.score(&task));
        verdict.map_or(Ok(()), |verdict| self.ledger.settle(verdict, None))
    }

    /// With the arm at its start pose. Unless the user's command does so, a key must begin the trial.
    fn reset_scene(&mut self, task: &Task) {
        let trial = self.ledger.results.trials.len() + 1;
        let occasion = Occasion { instruction: &task.instruction, trial, recording: None };
        let is_stopped = self.session.operator.stop_handle().standing().is_some();
        let command = self.evaluation.reset_command.as_deref().filter(|_| !is_stopped);
        let reset = command.map(|command| occasion.run(command, &mut self.session));
        if let Some(Err(failure)) = &reset {
            warn!("Warning: --reset-command failed: {failure:#}. Set the scene yourself.");
        }
        self.goes_on_alone &=
            matches!(reset, Some(Ok(_))) && !self.session.operator.wants_to_finish();
    }

    /// With several models it loads one for every trial: only one may fit in memory, and a trial
    /// with no wait would show that the model had not changed.
    fn load(&mut self, model: usize) -> anyhow::Result<()> {
        if self.policy.is_some() && !self.evaluation.is_blind() {
            return Ok(());
        }
        info!("Loading a model.");
        self.policy = None;
        let source = self.evaluation.models[model].clone();
        let loading = std::thread::spawn(move || source.start());
        while !loading.is_finished() && self.session.operator.is_present() {
            self.session.hold();
        }
        if loading.is_finished() {
            let policy = loading.join().map_err(|_| anyhow!("loading the model panicked"))??;
            self.ledger.check_model(model, &policy.info().fingerprint)?;
            self.policy = Some(policy);
        }
        Ok(())
    }

    fn has_camera(&mut self) -> bool {
        if self.is_camera_frozen {
            self.is_camera_frozen =
                self.session.reopen_camera().inspect_err(|failure| warn!("{failure:#}")).is_err();
        }
        !self.is_camera_frozen
    }

    /// Runs and scores one trial. False if the operator has gone, which leaves it void.
    fn try_once(&mut self, slot: Slot, task: &Task) -> anyhow::Result<bool> {
        let path = self.ledger.begin(slot, &task.instruction, self.evaluation.is_recorded)?;
        let answers = self.session.robot.events.subscribe(Answers::default());
        let (ending, steps) = self.play(task, self.evaluation.recording(&path))?;
        let cost = self.policy.as_deref().map(|policy| answers.borrow().cost(policy));
        self.ledger.conclude(ending.cause(), steps, cost.unwrap_or_default())?;
        if let Ending::Stopped(stop) = &ending {
            self.session.report_stop(stop);
            self.is_camera_frozen = stop.cause() == Cause::CameraFrozen;
            if self.is_camera_frozen {
                self.session.robot.camera.close();
            }
            self.policy.take_if(|_| stop.needs_new_policy());
        }
        self.session.end_recording();
        info!("{}, after {}.", ending.words(), count(steps, "step"));
        let occasion = Occasion {
            instruction: &task.instruction,
            trial: self.ledger.results.trials.len(),
            recording: self.evaluation.is_recorded.then_some(&path),
        };
        let Evaluation { reset_command, score_command, .. } = self.evaluation;
        let scored = score_command.as_ref().and_then(|command| {
            let scored = occasion.score(command, &mut self.session);
            let failed = |failure: &_| warn!("Warning: --score-command failed: {failure:#}.");
            scored.inspect(|score| info!("It scores {score}.")).inspect_err(failed).ok()
        });
        let has_ended_itself = !matches!(ending, Ending::Stopped(_) | Ending::Key);
        self.goes_on_alone = reset_command.is_some() && scored.is_some() && has_ended_itself;
        let Some(verdict) = scored.map(Ok).or_else(|| self.score(task)) else { return Ok(false) };
        self.just_scored = Some(task.clone());
        let ghost = answers.take().first_frame.filter(|_| verdict.is_ok());
        self.ledger.settle(verdict, scored.map(|_| "scored by the user's command"))?;
        ghost.map_or(Ok(()), |frame| self.ledger.keep_ghost(slot.task, &frame))?;
        Ok(true)
    }

    fn play(&mut self, task: &Task, recording: Recording) -> anyhow::Result<(Ending, usize)> {
        let policy = self.policy.as_deref_mut().context("no model is loaded")?;
        self.locator.suit(policy.info().needs)?;
        let model = describe_model(policy, &self.locator);
        self.session.record(recording, Some(model), Some(self.view.clone()));
        self.session.operator.forget_finish();
        info!("Space, or any other key, stops the arm. [q] ends the trial after its step.");

        let robot = &mut self.session.robot;
        let log = robot.log_progress();
        log.borrow_mut().is_blind = self.evaluation.is_blind();
        let options = self.evaluation.options_for(task);
        let mut episode = Episode::new(robot, &mut self.locator, policy, options);
        Ok((episode.start(&task.instruction)?, episode.steps))
    }

    /// A score, or the reason for voiding.
    fn score(&mut self, task: &Task) -> Option<Result<f64, String>> {
        let half = one_line(&task.half_credit);
        let question = format!("Score it. [1] done  [5] half: {half}  [0] failed  [v] void");
        loop {
            match self.session.choose(&question, b"150v")? {
                b'1' => return Some(Ok(1.0)),
                b'5' => return Some(Ok(0.5)),
                b'0' => return Some(Ok(0.0)),
                _ => {}
            }
            let why = "Why is it void? (Leave this empty to score it after all.)";
            let reason = self.session.ask_line(why)?;
            if !reason.trim().is_empty() {
                return Some(Err(reason.trim().into()));
            }
        }
    }
}
