//! A loaded model and an attached arm, ready for instructions.

use std::fmt;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use tendon::runner::camera::{Camera, NoCamera, SimulatedCamera};
use tendon::runner::episode::{Ending, Episode, Options};
use tendon::runner::events::Event;
use tendon::runner::journal::{describe_answer, describe_model, describe_setup};
use tendon::runner::live::LiveView;
use tendon::runner::loop_bench::spread;
use tendon::runner::plan::{Follower, History};
use tendon::runner::policy_source::PolicySource;
use tendon::runner::scene::Table;
use tendon::runner::sight::Sight;
use tendon::runner::station::Station;
use tendon_motion::arm::Purpose;
use tendon_motion::safety::Cause;
use tendon_policy::Policy;
use tendon_record::recording::Setup;
use tendon_record::text::{count, one_line};
use tendon_record::{Animation, Caption};
use tracing::info;

use super::planning::{Planning, check_instruction};
use super::{Args, judge};
use crate::cli::keeping::{self, Recording};
use crate::cli::operator::Operator;
use crate::cli::{aftermath, progress};

pub struct Session<'a> {
    pub args: &'a Args,
    pub station: Station,
    pub operator: Operator,
    pub camera: Box<dyn Camera>,
    pub policy: Box<dyn Policy>,
    pub animation: Option<Animation>,
    pub recording: Recording,
    pub planning: Option<Planning>,
    sight: Sight,
    view: Option<LiveView>,
}

/// How one instruction went.
#[derive(Clone)]
pub struct Summary {
    pub instruction: String,
    pub ending: Ending,
    pub steps: usize,
    limited: usize,
    forward_passes: usize,
    plan: Option<History>,
    /// How many of an errand's steps the judge found done, and of how many.
    judged: Option<[usize; 2]>,
    /// How late the control loop woke, and how long it computed, in each tick on a real clock.
    latencies: (Vec<Duration>, Vec<Duration>),
}

impl<'a> Session<'a> {
    /// Also returns the first instruction, unless that is still to be typed.
    pub fn open(args: &'a Args) -> anyhow::Result<(Self, Option<String>)> {
        let operator = Operator::while_loading(!args.arm.sim)?;
        // Everything that can be refused comes before the arm is touched.
        args.record.check()?;
        let (rig, scene) = (args.arm.rig()?, args.arm.scene(Table::Seeded));
        let (table, mut planning) = (scene.lay().0, args.plan.open(args.interactive)?);
        let first =
            args.first_instruction(&table, planning.as_ref().and_then(|p| p.typed.as_ref()))?;
        let arm = args.arm.open(table)?;
        let mut camera: Box<dyn Camera> = match arm.simulation() {
            Some(simulation) => Box::new(SimulatedCamera(simulation.clone())),
            None => args.open_real_camera()?,
        };
        let mut source = args.policy.source(&args.arm)?;
        if let PolicySource::Remote(remote) = &mut source {
            // What the operator approves must be all that runs.
            remote.layout.prefetch &= !args.step;
        }
        let policy = source.start()?;
        first
            .iter()
            .try_for_each(|task| check_instruction(task, policy.as_ref(), planning.as_ref()))?;
        info!("Model: {}", policy.description());
        let sight = args.detector.sight_for(&args.arm, &rig, camera.as_mut(), policy.as_ref())?;
        let model = describe_model(policy.as_ref(), &sight);
        let view = args.view.view.map(keeping::serve).transpose()?;

        if let Some(planning) = planning.as_mut().filter(|_| !operator.is_present()) {
            planning.do_without_operator(args.dry_run)?;
        }
        if let Some(view) = &view {
            view.connect(operator.stop.clone(), operator.awaits_approval());
            view.follow(camera.viewfinder());
        }
        let purpose = if args.dry_run { Purpose::Watch } else { Purpose::Work };
        operator.take_over();
        let mut recording = args.record.create()?;
        let mut station = Station::attach(arm, rig.clone(), purpose, operator.stop.clone())?;
        let setup = describe_setup(&rig, args.arm.sim.then(|| scene.describe()), Some(model));
        station.keep(recording.begin(Setup { dry_run: args.dry_run, ..setup }, &rig, view.clone()));
        let animation = args.animation.as_ref().map(|_| Animation::new(""));
        Ok((
            Self {
                args,
                station,
                operator,
                camera,
                policy,
                animation,
                recording,
                planning,
                sight,
                view,
            },
            first,
        ))
    }

    /// Goes to the start pose and carries out `instruction`. After a stop the operator may reset
    /// and go on: with it, or in the interactive mode with the next.
    pub fn perform(&mut self, instruction: &str) -> anyhow::Result<Summary> {
        self.introduce(instruction);
        let mut summary = Summary { instruction: instruction.into(), ..Summary::default() };
        let errand = judge::brief(&self.station, instruction, self.planning.is_some());
        let mut follower = self.planning.as_ref().map(Planning::follower);
        loop {
            self.play(&mut summary, follower.as_mut())?;
            summary.plan = follower.as_ref().map(|follower| follower.history.clone());
            summary.judged = (errand.as_ref()).and_then(|errand| {
                judge::rule(errand, &self.station, &mut summary.ending, summary.steps)
            });
            let Some(cause) = summary.ending.cause() else { return Ok(summary) };
            if !self.recover(cause)? || self.args.interactive {
                return Ok(summary);
            }
        }
    }

    /// Reports a stop, and returns whether the operator has reset it and wants to go on.
    pub fn recover(&mut self, cause: Cause) -> anyhow::Result<bool> {
        aftermath::report_stop(cause, &self.station);
        if !aftermath::attend(&mut self.station, &self.operator, true) {
            self.operator.dismiss();
            return Ok(false);
        }
        if matches!(cause, Cause::PolicyCrashed | Cause::PolicyTimeout) {
            self.policy.restart()?;
        } else if cause == Cause::CameraFrozen && !self.args.arm.sim {
            // A device must be closed before it can be opened again.
            self.camera = Box::new(NoCamera);
            self.camera = self.args.open_real_camera()?;
            self.view.iter().for_each(|view| view.follow(self.camera.viewfinder()));
        }
        self.policy.begin_episode()?;
        Ok(true)
    }

    fn introduce(&mut self, instruction: &str) {
        info!("Task: {}", one_line(instruction));
        if self.operator.is_present() {
            info!("Space, or any other key, stops the arm. [q] ends the run after its step.");
        }
        self.operator.finish().store(false, Ordering::SeqCst);
        self.animation.iter_mut().for_each(|animation| animation.retitle(instruction.into()));
    }

    fn play(
        &mut self,
        summary: &mut Summary,
        follower: Option<&mut Follower>,
    ) -> anyhow::Result<()> {
        let (args, operator, rig) = (self.args, &self.operator, self.station.rig.clone());
        let mut options = Options { dry_run: args.dry_run, ..args.policy.episode() };
        if follower.is_some() {
            options.max_steps = args.policy.max_steps.unwrap_or(usize::MAX);
        }
        let mut episode = Episode {
            station: &mut self.station,
            camera: self.camera.as_mut(),
            sight: &mut self.sight,
            policy_pid: self.policy.pid(),
            policy: self.policy.as_mut(),
            instruction: &summary.instruction,
            options: &options,
            finish: operator.finish(),
            approve: &mut || if args.step { operator.approval() } else { Some(true) },
            observer: &mut |event| {
                summary.limited += usize::from(matches!(event, Event::Limited(_)));
                if let (Event::Tick(report), false) = (&event, args.arm.sim) {
                    summary.latencies.extend([(report.woke_late_by, report.computed_in)]);
                }
                if let Event::Answered { step, frame, gripper, reply } = event {
                    summary.forward_passes += reply.forward_passes;
                    if let Some(animation) = &mut self.animation {
                        animation.push(
                            frame,
                            &Caption::of(&describe_answer(step, reply), Some(gripper)),
                        );
                    }
                }
                progress::print(event, &rig);
            },
            steps: summary.steps,
        };
        let ending = match self.planning.as_mut().zip(follower) {
            Some((planning, follower)) => planning.follow(follower, &mut episode, operator)?,
            None if episode.steps == 0 => episode.start()?,
            None => episode.resume(),
        };
        (summary.steps, summary.ending) = (episode.steps, ending);
        Ok(())
    }
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            instruction: String::new(),
            ending: Ending::Key,
            steps: 0,
            limited: 0,
            forward_passes: 0,
            plan: None,
            judged: None,
            latencies: Default::default(),
        }
    }
}

impl Summary {
    pub fn planner_error(&self) -> Option<&str> {
        self.plan.as_ref()?.error.as_deref()
    }

    pub fn fields(&self) -> Value {
        let p99 = |times: &[Duration]| (!times.is_empty()).then(|| spread(&mut times.to_vec())[1]);
        json!({
            "wakeup_p99_us": p99(&self.latencies.0), "compute_p99_us": p99(&self.latencies.1),
            "outcome": self.ending.outcome(), "ended_by": self.ending.name(), "cause": self.ending.cause().map(Cause::name),
            "steps": self.steps, "instruction": self.instruction, "limited": self.limited, "forward_passes": self.forward_passes,
            "plan": self.plan, "judged": self.judged,
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, after {}.", self.ending.words(), count(self.steps, "step"))
    }
}
