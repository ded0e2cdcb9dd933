//! Whole steps: a camera's frames through the locator, the model, the gate and the wire.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde::Serialize;
use tendon::runner::camera::{self, Camera};
use tendon::runner::episode::{Ending, Episode, Options};
use tendon::runner::events::Event;
use tendon::runner::loop_bench::spread;
use tendon::runner::replay::pose_of;
use tendon::runner::sight::{PixelNeeds, Sight};
use tendon::runner::station::Station;
use tendon_motion::arm::{Purpose, poses};
use tendon_motion::kinematics::RotationRule;
use tendon_motion::safety::Cause;
use tendon_policy::bench::{Forced, StepFigures, Workload};
use tendon_policy::{LocalOptions, Policy, recorded};
use tendon_record::text::one_line;
use tendon_tabletop::Tabletop;
use tracing::info;

use super::table::Outcome;
use crate::cli::detector::DetectorArgs;
use crate::cli::operator::Operator;
use crate::cli::options::ArmArgs;
use crate::cli::{aftermath, progress};

#[derive(clap::Args)]
#[command(next_help_heading = "Whole steps on an arm", mut_group("arm", |arm| arm.required(false).requires("camera")))]
pub struct OnArmArgs {
    /// A V4L2 device, an MJPEG stream or a video. Repeat it to give each episode its own video
    #[arg(long, value_name = "SOURCE", requires = "arm")]
    camera: Vec<String>,
    /// Play the episodes in turn for this long [default: each once]
    #[arg(long, value_name = "N", requires = "camera", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub seconds: Option<u64>,
    #[command(flatten)]
    arm: ArmArgs,
    #[command(flatten)]
    detector: DetectorArgs,
}

/// How a model fared on the arm.
#[derive(Serialize)]
pub struct ArmFigures {
    #[serde(flatten)]
    pub steps: StepFigures,
    /// The first one ends the benchmark.
    pub stops: usize,
    cause: Option<&'static str>,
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

/// An attached arm and a loaded model, and what they have done.
struct Session {
    station: Station,
    operator: Operator,
    camera: Box<dyn Camera>,
    sight: Sight,
    policy: Forced,
    deadline: Option<Instant>,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    episodes: usize,
    unseen_frames: usize,
    limited: usize,
    wakeups: Vec<Duration>,
}

impl OnArmArgs {
    pub fn is_wanted(&self) -> bool {
        !self.camera.is_empty()
    }

    /// Refuses cameras that do not pair with the episodes. Returns the first, opened.
    fn open_camera(&self, episodes: usize) -> anyhow::Result<Box<dyn Camera>> {
        let count = self.camera.len();
        let first = camera::open_or_play(&self.camera[0])?;
        ensure!(
            count == episodes || (count == 1 && !first.is_video()),
            "the videos and the episodes differ in number ({count} and {episodes}); give one --camera for each of --episodes, in the same order"
        );
        for source in &self.camera[1..] {
            let are_videos = first.is_video() && camera::names_a_video(source);
            ensure!(are_videos, "{source} is no video; a live --camera is given once, and alone");
            tendon_camera::Video::open(tendon_host::expand_home(source))?;
        }
        Ok(first)
    }
}

/// A stop is never reset here, since nobody may be there to see that the arm is clear.
pub fn measure(
    args: &OnArmArgs,
    workload: &Workload,
    options: &LocalOptions,
) -> anyhow::Result<Outcome> {
    let mut session = Session::open(args, workload, options)?;
    let started = Instant::now();
    session.deadline = args.seconds.map(|seconds| started + Duration::from_secs(seconds));
    let ending = session.play_all(args, workload)?;
    let seconds = started.elapsed().as_secs_f64();
    let was_cut_short = ending.cause().is_some() || (ending == Ending::Key && !session.is_late());

    let Session { mut station, operator, policy, mut tally, .. } = session;
    if let Some(cause) = ending.cause() {
        aftermath::report_stop(cause, &station);
    }
    if !args.arm.sim {
        aftermath::attend(&mut station, &operator, false);
    }
    aftermath::report_rest(&station);
    let (model, steps) = policy.sum_up();
    let [_, wakeup_p99_us, wakeup_max_us] = spread(&mut tally.wakeups);
    let figures = ArmFigures {
        steps,
        stops: ending.cause().iter().count(),
        cause: ending.cause().map(Cause::name),
        was_cut_short,
        simulated_clock: args.arm.sim,
        seconds,
        episodes: tally.episodes,
        unseen_frames: tally.unseen_frames,
        limited: tally.limited,
        wakeup_p99_us,
        wakeup_max_us,
    };
    Ok(Outcome { model, control_loop: None, on_arm: Some(figures) })
}

impl Session {
    fn open(args: &OnArmArgs, workload: &Workload, options: &LocalOptions) -> anyhow::Result<Self> {
        let operator = Operator::while_loading(!args.arm.sim)?;
        // Everything that can be refused comes before the arm is touched.
        let rig = args.arm.rig()?;
        let arm = args.arm.open(Tabletop::empty())?;
        let mut camera = args.open_camera(workload.episodes.len())?;
        let policy = Forced::new(workload.prepare(options)?);
        for episode in &workload.episodes {
            policy.check_instruction(&episode.instruction)?;
        }
        info!("Model: {}", policy.description());
        // The pixel changes no forced answer, and a recorded episode shows no marker.
        let needs = PixelNeeds {
            wants_marker: policy.wants_marker() && !camera.is_video(),
            takes_pixel: policy.takes_pixel(),
        };
        let sight = args.detector.sight_for(&args.arm, &rig, camera.as_mut(), needs)?;
        operator.take_over();
        let station = Station::attach(arm, rig, Purpose::Work, operator.stop.clone())?;
        Ok(Self {
            station,
            operator,
            camera,
            sight,
            policy,
            deadline: None,
            tally: Tally::default(),
        })
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Returns the last episode's ending.
    fn play_all(&mut self, args: &OnArmArgs, workload: &Workload) -> anyhow::Result<Ending> {
        loop {
            let turn = self.tally.episodes % workload.episodes.len();
            if self.tally.episodes > 0 && self.camera.is_video() {
                self.camera = camera::open_or_play(&args.camera[turn])?;
            }
            let ending = self.play(&workload.episodes[turn], workload.steps)?;
            self.tally.episodes += 1;
            let is_round_over = self.deadline.is_none() && turn + 1 == workload.episodes.len();
            if matches!(ending, Ending::Stopped(_) | Ending::Key) || is_round_over || self.is_late()
            {
                return Ok(ending);
            }
        }
    }

    /// Goes to an episode's first state, and takes its steps as `tendon run` would.
    fn play(&mut self, recorded: &recorded::Episode, steps: usize) -> anyhow::Result<Ending> {
        info!("Task: {} (forced answers)", one_line(&recorded.instruction));
        let rig = self.station.rig.clone();
        let finish = self.operator.finish();
        let mut observer = |event: Event| {
            self.tally.count(&event);
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                finish.store(true, Ordering::Relaxed);
            }
            progress::print(event, &rig);
        };
        let first = recorded.states[0];
        let arrived =
            self.station.go_to(&pose_of(first), &poses::START, first[6], &mut observer)?;
        if let Err(cause) = arrived {
            return Ok(Ending::Stopped(self.station.stop(cause)));
        }
        self.policy.begin_episode()?;
        self.sight.detector.restart();
        let options = Options {
            max_steps: self.policy.cue(recorded).min(steps),
            rotation: RotationRule::Add,
            think_every: 1,
            overlap: false,
            simulated_thinking: Duration::ZERO,
            dry_run: false,
        };
        let ending = Episode {
            station: &mut self.station,
            camera: self.camera.as_mut(),
            sight: &mut self.sight,
            policy_pid: None,
            policy: &mut self.policy,
            instruction: &recorded.instruction,
            options: &options,
            finish,
            approve: &mut || Some(true),
            observer: &mut observer,
            steps: 0,
        }
        .resume();
        if ending.cause().is_none() {
            self.policy.end_step();
        }
        Ok(ending)
    }
}

impl Tally {
    fn count(&mut self, event: &Event) {
        match event {
            Event::Tick(report) => self.wakeups.push(report.woke_late_by),
            Event::GripperUnseen { .. } => self.unseen_frames += 1,
            Event::Limited(_) => self.limited += 1,
            _ => {}
        }
    }
}
