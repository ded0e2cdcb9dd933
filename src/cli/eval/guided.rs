//! Leads an operator through a suite on an arm. Nothing moves but at a key.

use std::sync::atomic::Ordering;

use anyhow::{Context, anyhow, ensure};
use image::RgbImage;
use tendon::runner::camera::{self, Camera};
use tendon::runner::episode::{Ending, Episode, Options, go_to_start};
use tendon::runner::evaluation::Ledger;
use tendon::runner::events::Event;
use tendon::runner::journal::{Journal, describe_model, describe_setup};
use tendon::runner::live::LiveView;
use tendon::runner::policy_source::PolicySource;
use tendon::runner::rig::Rig;
use tendon::runner::sight::{PixelNeeds, Sight};
use tendon::runner::station::Station;
use tendon_motion::arm::Purpose;
use tendon_motion::control::Command;
use tendon_motion::safety::Cause;
use tendon_policy::Policy;
use tendon_record::evaluation::{Plan, Slot, Task};
use tendon_record::text::{count, one_line};
use tendon_tabletop::Tabletop;
use tracing::{info, warn};

use super::Args;
use crate::cli::keeping::{self, USUAL_VIEW};
use crate::cli::operator::Operator;
use crate::cli::{Exit, aftermath, progress};

struct Guide<'a> {
    args: &'a Args,
    camera_source: &'a str,
    ledger: Ledger,
    /// `None` once it has frozen, until it is opened again.
    camera: Option<Box<dyn Camera>>,
    sight: Sight,
    models: Vec<PolicySource>,
    policy: Option<Box<dyn Policy>>,
    station: Station,
    operator: Operator,
    view: LiveView,
}

pub fn run(args: &Args, rig: &Rig, plan: Plan) -> anyhow::Result<(Ledger, Exit)> {
    args.policy.require_named_model()?;
    let operator = Operator::while_loading(true)?;
    let camera_source = args.camera.as_deref().context(camera::NEEDED)?;
    let (arm, mut camera) = (args.arm.open(Tabletop::empty())?, camera::open(camera_source)?);
    let models = args.models()?;
    let mut needs = PixelNeeds { takes_pixel: false, wants_marker: models[0].wants_marker()? };
    for model in &models {
        needs.takes_pixel |= model.takes_pixel()?;
    }
    let sight = args.detector.sight_for(&args.arm, rig, camera.as_mut(), needs)?;
    ensure!(
        operator.is_present(),
        "an evaluation on an arm is scored by key, so it needs a terminal; over SSH, use `ssh -t`"
    );
    let view = keeping::serve(args.view.view.unwrap_or(USUAL_VIEW.parse()?))?;
    view.connect(operator.stop.clone(), operator.awaits_approval());
    view.follow(camera.viewfinder());
    if !args.against.is_empty() {
        view.blindfold();
    }
    let ledger = args.open_ledger(plan)?;
    if ledger.remaining().is_empty() {
        return Ok((ledger, Exit::Normal));
    }
    operator.take_over();
    let station = Station::attach(arm, rig.clone(), Purpose::Work, operator.stop.clone())?;
    let mut guide = Guide {
        args,
        camera_source,
        ledger,
        camera: Some(camera),
        sight,
        models,
        policy: None,
        station,
        operator,
        view,
    };

    let led = guide.lead();
    let Guide { ledger, mut station, operator, .. } = guide;
    if led.is_ok() {
        aftermath::attend(&mut station, &operator, false);
    }
    aftermath::report_rest(&station);
    led?;
    let is_stopped = station.pilot.latest().cause.is_some() && !ledger.remaining().is_empty();
    Ok((ledger, if is_stopped { Exit::SafetyStop } else { Exit::Normal }))
}

impl Guide<'_> {
    /// Until the suite is done or the operator pauses.
    fn lead(&mut self) -> anyhow::Result<()> {
        while let Some(&slot) = self.ledger.remaining().first() {
            let results = self.ledger.results();
            let task = results.plan.tasks[slot.task].clone();
            let (number, planned) = (results.scored() + 1, results.planned());
            info!("\nTrial {number} of {planned}: {}", one_line(&task.instruction));
            let ghost = self.ledger.ghost(slot.task)?;
            let scene = match ghost {
                Some(_) => "Match the ghost on the live page",
                None => "Set the scene for this task",
            };
            let rig = self.station.rig.clone();
            let unrecorded = Journal::open(
                describe_setup(&rig, None, None),
                &rig,
                None,
                Some(self.view.clone()),
            );
            self.station.keep(unrecorded);
            self.view.prepare(&task.instruction, ghost);
            if !self.reach_start()? {
                break;
            }
            self.load(slot.model)?;
            if self.choose(&format!("{scene}, then stand clear. [g] go  [q] pause"), b"gq")
                != Some(b'g')
            {
                break;
            }
            // A stop that came while the arm waited is no part of the trial.
            if self.station.pilot.settle().is_ok()
                && self.has_camera()
                && !self.try_once(slot, &task)?
            {
                break;
            }
        }
        Ok(())
    }

    /// False if the operator pauses instead.
    fn reach_start(&mut self) -> anyhow::Result<bool> {
        loop {
            let is_latched = self.station.pilot.latest().cause.is_some();
            let reset = if is_latched { "reset, and " } else { "" };
            let question = format!(
                "Stand clear. [s] {reset}go to the start pose  [o] open the gripper  [q] pause"
            );
            match self.choose(&question, b"soq") {
                Some(b'o') => {
                    self.station.pilot.acknowledge_stop();
                    let _ = self.station.pilot.perform(Command::Grip(1.0));
                }
                // A stop that came after the question was shown is not reset by its answer.
                Some(b's') if is_latched && !aftermath::reset(&mut self.station) => {}
                Some(b's') => match go_to_start(&mut self.station, &mut progress::warn_of_heat)? {
                    Ok(()) => return Ok(true),
                    Err(cause) => aftermath::report_stop(self.station.stop(cause), &self.station),
                },
                _ => return Ok(false),
            }
        }
    }

    /// With several models it loads one for every trial: only one may fit in memory, and a trial
    /// with no wait would show that the model had not changed.
    fn load(&mut self, model: usize) -> anyhow::Result<()> {
        if self.policy.is_some() && self.args.against.is_empty() {
            return Ok(());
        }
        info!("Loading a model.");
        self.policy = None;
        let source = self.models[model].clone();
        let loading = std::thread::spawn(move || source.start());
        while !loading.is_finished() && self.operator.is_present() {
            aftermath::watch(&mut self.station);
        }
        if loading.is_finished() {
            let policy = loading.join().map_err(|_| anyhow!("loading the model panicked"))??;
            self.ledger.check_model(model, policy.fingerprint())?;
            self.policy = Some(policy);
        }
        Ok(())
    }

    fn has_camera(&mut self) -> bool {
        if self.camera.is_none() {
            self.camera =
                camera::open(self.camera_source).inspect_err(|failure| warn!("{failure:#}")).ok();
            self.view.follow(self.camera.as_ref().and_then(|camera| camera.viewfinder()));
        }
        self.camera.is_some()
    }

    /// Runs and scores one trial. False if the operator has gone, which leaves it void.
    fn try_once(&mut self, slot: Slot, task: &Task) -> anyhow::Result<bool> {
        let path = self.ledger.begin(slot, &task.instruction, !self.args.no_record)?;
        let mut recording = self.args.recording(&path);
        let (policy, rig) =
            (self.policy.as_ref().context("no model is loaded")?, self.station.rig.clone());
        let model = describe_model(policy.as_ref(), &self.sight);
        self.sight.suit(policy.as_ref())?;
        let setup = describe_setup(&rig, None, Some(model));
        self.station.keep(recording.begin(setup, &rig, Some(self.view.clone())));

        info!("Space, or any other key, stops the arm. [q] ends the trial after its step.");
        let (ending, steps, first_frame) = self.play(task)?;
        if let Some(cause) = ending.cause() {
            aftermath::report_stop(cause, &self.station);
            self.camera.take_if(|_| cause == Cause::CameraFrozen);
            self.policy.take_if(|_| matches!(cause, Cause::PolicyCrashed | Cause::PolicyTimeout));
        }
        drop(recording);
        info!("{}, after {}.", ending.words(), count(steps, "step"));
        let Some(verdict) = self.score(task) else { return Ok(false) };
        let ghost = first_frame.filter(|_| verdict.is_ok());
        self.ledger.settle(verdict, None, ending.cause().map(Cause::name), steps)?;
        ghost.map_or(Ok(()), |frame| self.ledger.keep_ghost(slot.task, &frame))?;
        Ok(true)
    }

    fn play(&mut self, task: &Task) -> anyhow::Result<(Ending, usize, Option<RgbImage>)> {
        let (policy, camera) =
            self.policy.as_mut().zip(self.camera.as_mut()).context("the trial is not ready")?;
        let (usual, rig) = (self.args.policy.episode(), self.station.rig.clone());
        let (is_blind, mut first_frame) = (!self.args.against.is_empty(), None);
        self.operator.finish().store(false, Ordering::SeqCst);
        let mut episode = Episode {
            station: &mut self.station,
            camera: camera.as_mut(),
            sight: &mut self.sight,
            policy_pid: None,
            policy: policy.as_mut(),
            instruction: &task.instruction,
            options: &Options { max_steps: task.max_steps.unwrap_or(usual.max_steps), ..usual },
            finish: self.operator.finish(),
            approve: &mut || Some(true),
            observer: &mut |event| {
                if let Event::Answered { step, frame, .. } = event {
                    first_frame.get_or_insert_with(|| frame.clone());
                    if is_blind {
                        return info!("{step:>3}");
                    }
                }
                progress::print(event, &rig);
            },
            steps: 0,
        };
        let (ending, steps) = (episode.start()?, episode.steps);
        Ok((ending, steps, first_frame))
    }

    /// A score, or the reason for voiding.
    fn score(&mut self, task: &Task) -> Option<Result<f64, String>> {
        let half = one_line(&task.half_credit);
        let question = format!("Score it. [1] done  [5] half: {half}  [0] failed  [v] void");
        loop {
            match self.choose(&question, b"150v")? {
                b'1' => return Some(Ok(1.0)),
                b'5' => return Some(Ok(0.5)),
                b'0' => return Some(Ok(0.0)),
                _ => {}
            }
            let question = "Why is it void? (Leave this empty to score it after all.)";
            let reason = aftermath::ask_line(&mut self.station, &self.operator, question)?;
            if !reason.trim().is_empty() {
                return Some(Err(reason.trim().into()));
            }
        }
    }

    fn choose(&mut self, question: &str, keys: &[u8]) -> Option<u8> {
        self.operator.choose(question, keys, || aftermath::watch(&mut self.station))
    }
}
