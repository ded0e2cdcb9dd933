//! Whole steps: a camera's frames through the locator, the model, the gate and the wire.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde::Serialize;
use tendon_motion::arm::Purpose;
use tendon_motion::safety::Cause;
use tendon_policy::bench::{Forced, ModelFigures, StepFigures, Workload};
use tendon_policy::{LocalOptions, Policy};
use tendon_record::text::one_line;
use tendon_runtime::camera::{self, Camera};
use tendon_runtime::latency::percentile_us;
use tendon_runtime::locator::{DetectorChoice, GripperLocator};
use tendon_runtime::{
    Ending, Episode, EpisodeOptions, Event, Hardware, Observer, Operator, Rig, Robot, Session,
    Supervisor,
};
use tendon_sim::Simulator;
use tendon_types::BridgeEpisode;
use tracing::info;

/// An arm to take whole steps on.
#[allow(missing_docs)]
pub struct OnArm {
    pub hardware: Hardware,
    /// The hardware's, if it is simulated.
    pub simulator: Option<Simulator>,
    pub rig: Rig,
    pub operator: Rc<dyn Operator>,
    pub detector: DetectorChoice,
    /// One live camera, or a video for each episode.
    pub cameras: Vec<String>,
    /// How long to play the episodes in turn. Without it, each is played once.
    pub duration: Option<Duration>,
}

/// How a model fared on the arm.
#[derive(Serialize)]
pub(crate) struct ArmFigures {
    #[serde(flatten)]
    pub steps: StepFigures,
    /// The first one ends the benchmark.
    pub stops: usize,
    pub cause: Option<Cause>,
    /// By a stop, or by the operator.
    #[serde(skip)]
    pub was_cut_short: bool,
    /// The figures of the simulator's clock hold no time for a move.
    simulated_clock: bool,
    seconds: f64,
    episodes: usize,
    /// Frames without the gripper, and moves that a limit held back.
    unseen_frames: usize,
    limited: usize,
    pub wakeup_p99_us: f64,
    pub wakeup_max_us: f64,
}

#[derive(Default)]
struct Tally {
    unseen_frames: usize,
    limited: usize,
    wakeups: Vec<Duration>,
}

impl Observer for Tally {
    fn observe(&mut self, event: Event) {
        match event {
            Event::Tick(report) => self.wakeups.push(report.woke_late_by),
            Event::NotLocated { .. } => self.unseen_frames += 1,
            Event::Limited(_) => self.limited += 1,
            _ => {}
        }
    }
}

struct Deadline(Option<Instant>);

impl Supervisor for Deadline {
    fn interruption(&self) -> Option<Ending> {
        self.0.filter(|deadline| Instant::now() >= *deadline).map(|_| Ending::Played)
    }
}

/// A model with forced answers, and what it needs for a step.
struct Player {
    policy: Forced,
    locator: GripperLocator,
    simulator: Option<Simulator>,
    max_steps: usize,
}

impl OnArm {
    /// A stop is never reset here, since nobody may be there to see that the arm is clear.
    pub(crate) fn measure(
        mut self,
        workload: &Workload,
        options: &LocalOptions,
    ) -> anyhow::Result<(ModelFigures, ArmFigures)> {
        self.hardware.camera = open_camera(&self.cameras, workload.episodes.len())?;
        let mut player = self.load(workload, options)?;
        let mut session = Session::open(self.hardware, self.rig, Purpose::Work, self.operator)?;
        let robot = &mut session.robot;
        let _log = robot.log_progress();
        let tally = robot.events.subscribe(Tally::default());
        let started = Instant::now();
        let deadline = Rc::new(Deadline(self.duration.map(|duration| started + duration)));
        robot.supervisors.push(deadline.clone());

        let mut episodes = 0;
        let (ending, was_cut_short) = loop {
            let turn = episodes % workload.episodes.len();
            if episodes > 0 && robot.camera.is_video() {
                robot.camera = camera::open_or_play(&self.cameras[turn])?;
            }
            let ending = player.play(robot, &workload.episodes[turn])?;
            episodes += 1;
            let is_round_over = self.duration.is_none() && episodes == workload.episodes.len();
            let was_cut_short = matches!(ending, Ending::Stopped(_) | Ending::Key);
            if was_cut_short || is_round_over || deadline.interruption().is_some() {
                break (ending, was_cut_short);
            }
        };

        let (model, steps) = player.policy.sum_up();
        let Tally { unseen_frames, limited, mut wakeups } = tally.take();
        let figures = ArmFigures {
            steps,
            stops: ending.cause().iter().count(),
            cause: ending.cause(),
            was_cut_short,
            simulated_clock: robot.arm.has_virtual_clock(),
            seconds: started.elapsed().as_secs_f64(),
            episodes,
            unseen_frames,
            limited,
            wakeup_p99_us: percentile_us(&mut wakeups, 99).unwrap_or_default(),
            wakeup_max_us: percentile_us(&mut wakeups, 100).unwrap_or_default(),
        };
        if let Ending::Stopped(stop) = &ending {
            session.report_stop(stop);
        }
        session.offer_parking();
        session.close();
        Ok((model, figures))
    }

    fn load(&mut self, workload: &Workload, options: &LocalOptions) -> anyhow::Result<Player> {
        let policy = Forced::new(workload.prepare(options)?);
        for episode in &workload.episodes {
            policy.check_instruction(&episode.instruction)?;
        }
        info!("Model: {}", policy.info().description);
        let camera = self.hardware.camera.as_mut();
        // The pixel changes no forced answer, and a recorded episode shows no marker.
        let mut needs = policy.info().needs;
        needs.wants_marker &= !camera.is_video();
        let locator =
            self.rig.start_locator(&self.detector, needs, self.simulator.is_some(), camera)?;
        Ok(Player { policy, locator, simulator: self.simulator.take(), max_steps: workload.steps })
    }
}

/// Refuses cameras that do not pair with the episodes. Returns the first, opened.
fn open_camera(sources: &[String], episodes: usize) -> anyhow::Result<Box<dyn Camera>> {
    let count = sources.len();
    let first = camera::open_or_play(&sources[0])?;
    ensure!(
        count == episodes || (count == 1 && !first.is_video()),
        "the videos and the episodes differ in number ({count} and {episodes}); give one --camera for each of --episodes, in the same order"
    );
    for source in &sources[1..] {
        let are_videos = first.is_video() && camera::names_a_video(source);
        ensure!(are_videos, "{source} is no video; a live --camera is given once, and alone");
        tendon_camera::Video::open(tendon_host::expand_home(source))?;
    }
    Ok(first)
}

impl Player {
    /// Goes to an episode's first state, and takes its steps as `tendon run` would.
    fn play(&mut self, robot: &mut Robot, recorded: &BridgeEpisode) -> anyhow::Result<Ending> {
        info!("Task: {} (forced answers)", one_line(&recorded.instruction));
        if let Err(error) = robot.go_to(recorded.states[0]) {
            return Ok(Ending::Stopped(robot.stop(error.into_stop()?)));
        }
        self.policy.begin_episode()?;
        self.locator.detector.restart();
        let max_steps = self.policy.cue(recorded).min(self.max_steps);
        let options = EpisodeOptions { max_steps, ..EpisodeOptions::default() };
        let policy: &mut dyn Policy = match &self.simulator {
            Some(simulator) => &mut simulator.time(&mut self.policy, Duration::ZERO),
            None => &mut self.policy,
        };
        let ending =
            Episode::new(robot, &mut self.locator, policy, options).resume(&recorded.instruction);
        if ending.cause().is_none() {
            self.policy.end_step();
        }
        Ok(ending)
    }
}
