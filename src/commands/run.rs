//! `tendon run`

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use tendon_host::{Kind, OutputFile};
use tendon_motion::arm::Purpose;
use tendon_planner::Plan;
use tendon_policy::Policy;
use tendon_runtime::journal::describe_model;
use tendon_runtime::live::LiveView;
use tendon_runtime::run::{Agent, Run, check_instruction};
use tendon_runtime::{Operator, Session, camera};
use tendon_sim::{Simulator, Table};
use tendon_tabletop::{MultiStepTask, Tabletop};
use tracing::info;

use crate::args::{
    ArmArgs, DetectorArgs, PlanArgs, PolicyArgs, RecordArgs, SteerArgs, ViewArgs, WristArgs,
};
use crate::terminal::{Exit, Output, Terminal};

#[derive(clap::Args)]
pub struct Args {
    /// What to do, in words [default with --sim: the seed's own task]
    instruction: Option<String>,
    /// Take the seed's task of 2 or 3 steps
    #[arg(long, value_name = "STEPS", conflicts_with_all = ["instruction", "port"], value_parser = clap::value_parser!(u8).range(2..=3))]
    errand: Option<u8>,
    /// A V4L2 device, an MJPEG stream over HTTP, or a video, of which each step takes the next frame
    #[arg(long, value_name = "DEVICE|URL|VIDEO", conflicts_with = "sim")]
    camera: Option<String>,
    /// Keep the model loaded, and ask for the next instruction
    #[arg(long, short)]
    interactive: bool,
    /// Save the episode as an animated GIF, with the reasoning drawn on it
    #[arg(long, value_name = "FILE")]
    animation: Option<PathBuf>,
    /// Park the arm after a run that ends normally
    #[arg(long)]
    park: bool,
    /// Think and show, but move nothing: torque stays as it is
    #[arg(long, conflicts_with_all = ["park", "step"])]
    dry_run: bool,
    /// Ask before each move
    #[arg(long)]
    step: bool,
    #[command(flatten)]
    wrist: WristArgs,
    #[command(flatten)]
    steer: SteerArgs,
    #[command(flatten)]
    record: RecordArgs,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    arm: ArmArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    detector: DetectorArgs,
    #[command(flatten)]
    plan: PlanArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let film =
        args.animation.as_ref().map(|path| OutputFile::check(path, Kind::GIF)).transpose()?;
    let (mut run, first) = args.open()?;
    run.steer(args.steer.steer())?;
    if args.step {
        run.ask_before_each_move();
    }
    if film.is_some() {
        run.animate();
    }
    match first {
        Some(task) if !args.interactive => drop(run.perform(&task)?),
        first => run.converse(first)?,
    }
    let report = run.finish(args.park);
    output.show(&report)?;
    if let Some((animation, film)) = report.animation.zip(film) {
        animation.save(&film)?;
        info!("The episode is in {}", film.path().display());
    }
    report.parked?;
    match report.error {
        Some(error) if !args.interactive => bail!("{error}"),
        _ => Ok(Exit::after(report.last.ending.cause())),
    }
}

impl Args {
    /// Also returns the first instruction, unless that is still to be typed. Everything that can be
    /// refused comes before the arm is touched.
    fn open(&self) -> anyhow::Result<(Run, Option<String>)> {
        let terminal = Terminal::watch(!self.arm.sim)?;
        self.record.check()?;
        let rig = self.arm.rig()?;
        let scene = self.arm.scene(Table::Seeded);
        let table = scene.lay().0;
        let planning = self.plan.open(self.interactive, self.policy.thinking())?;
        let first =
            self.first_instruction(&table, planning.as_ref().and_then(|p| p.typed.as_ref()))?;
        let (mut hardware, simulator) = self.arm.open(scene, &rig)?;
        if !self.arm.sim {
            self.policy.require_named_model()?;
            let camera = camera::open_or_play(self.camera.as_deref().context(camera::NEEDED)?)?;
            hardware.camera = self.wrist.add_to(camera)?;
        }
        let policy = self.start_policy(simulator)?;
        first
            .iter()
            .try_for_each(|task| check_instruction(task, policy.as_ref(), planning.as_ref()))?;
        policy.check_steer(&self.steer.steer())?;
        info!("Model: {}", policy.info().description);
        let camera = hardware.camera.as_mut();
        let locator =
            rig.start_locator(&self.detector.choice(), policy.info().needs, self.arm.sim, camera)?;
        let serve = |address| LiveView::serve(address, &*terminal, hardware.camera.as_ref());
        let view = self.view.view.map(serve).transpose()?;
        let mut agent = Agent { policy, locator, planning };
        let mut options = self.policy.episode();
        if let Some(planning) = &mut agent.planning {
            options.max_steps = self.policy.max_steps.unwrap_or(usize::MAX);
            if !terminal.is_present() {
                planning.do_without_operator(self.dry_run)?;
            }
        }

        terminal.take_over();
        let recording = self.record.create()?;
        let purpose = if self.dry_run { Purpose::Watch } else { Purpose::Work };
        let mut session = Session::open(hardware, rig, purpose, terminal)?;
        let model = describe_model(agent.policy.as_ref(), &agent.locator);
        session.record(recording, Some(model), view);
        if self.interactive && self.arm.sim {
            let names: Vec<_> = table.objects().iter().map(|object| object.name()).collect();
            info!("On the table: {}. Try: {}", names.join(", "), table.instruction());
        }
        Ok((Run::new(session, agent, options), first))
    }

    fn start_policy(&self, simulator: Option<Simulator>) -> anyhow::Result<Box<dyn Policy>> {
        let mut source = self.policy.sources(&[], &self.arm)?.remove(0);
        if self.step {
            source.play_chunks_whole();
        }
        let policy = source.start()?;
        Ok(match simulator {
            Some(simulator) => Box::new(simulator.time(policy, self.policy.thinking())),
            None => policy,
        })
    }

    /// `None` if it is still to be typed.
    fn first_instruction(
        &self,
        table: &Tabletop,
        typed: Option<&Plan>,
    ) -> anyhow::Result<Option<String>> {
        if let Some(steps) = self.errand {
            let errand = MultiStepTask::draw(table, steps.into());
            let errand =
                errand.context("this table has no room for such a task; try another --seed")?;
            return Ok(Some(errand.instruction(table)));
        }
        let given = self.instruction.clone().or_else(|| typed.map(Plan::instruction));
        ensure!(
            given.is_some() || self.interactive || self.arm.sim,
            "a real arm needs an instruction, such as \"put the carrot on the plate\""
        );
        Ok(given.or_else(|| (!self.interactive).then(|| table.instruction())))
    }
}
