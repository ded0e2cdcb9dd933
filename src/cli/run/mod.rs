//! `tendon run`

mod interactive;
mod judge;
mod planning;
mod session;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::json;
use tendon::runner::camera::{self, Camera};
use tendon::runner::episode::Ending;
use tendon::runner::station::Station;
use tendon_host::{Kind, OutputFile};
use tendon_motion::realtime::ParkError;
use tendon_planner::Plan;
use tendon_record::text::count;
use tendon_tabletop::{Errand, Tabletop};
use tracing::info;

use super::detector::DetectorArgs;
use super::keeping::{RecordArgs, ViewArgs};
use super::options::{ArmArgs, PolicyArgs};
use super::{Exit, Output, aftermath};
use planning::PlanArgs;
use session::{Session, Summary};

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

impl Args {
    /// `None` if it is still to be typed.
    fn first_instruction(
        &self,
        table: &Tabletop,
        typed: Option<&Plan>,
    ) -> anyhow::Result<Option<String>> {
        if let Some(steps) = self.errand {
            let errand = Errand::draw(table, steps.into());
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

    fn open_real_camera(&self) -> anyhow::Result<Box<dyn Camera>> {
        self.policy.require_named_model()?;
        camera::open_or_play(self.camera.as_deref().context(camera::NEEDED)?)
    }
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let film =
        args.animation.as_ref().map(|path| OutputFile::check(path, Kind::GIF)).transpose()?;
    let (mut session, first) = Session::open(&args)?;
    let episodes = match args.interactive {
        true => interactive::converse(&mut session, first)?,
        false => vec![session.perform(&first.unwrap_or_default())?],
    };
    let Session { mut station, operator, mut camera, animation, recording, .. } = session;
    let mut summary = episodes.last().cloned().unwrap_or_default();
    if let Some(cause) = station.pilot.latest().cause.filter(|_| args.interactive) {
        summary.ending = Ending::Stopped(cause);
    }

    let last_frame = camera.take().filter(|_| animation.is_some());
    let parked = come_to_rest(&mut station, &mut summary, args.park);
    let is_stopped = summary.ending.cause().is_some();
    if !is_stopped && !args.park && !args.arm.sim {
        aftermath::attend(&mut station, &operator, false);
    }
    aftermath::report_rest(&station);
    let last = *station.pilot.latest();
    drop((station, operator));

    let mut fields = summary.fields();
    (fields["torque_on"], fields["state"]) =
        (json!(last.readings.torque_on()), json!(last.measured_state()));
    if let Some(error) = summary.planner_error() {
        fields["error"] = json!(error);
    }
    fields["recording"] = json!(recording.announce());
    if args.interactive {
        fields["episodes"] = episodes.iter().map(Summary::fields).collect();
        output.report(&fields, format_args!("Ran {}.", count(episodes.len(), "instruction")))?;
    } else {
        output.report(&fields, &summary)?;
    }
    if let Some((mut animation, film)) = animation.zip(film) {
        last_frame.inspect(|frame| animation.finish_with(frame, summary.ending.words()));
        animation.save(&film)?;
        info!("The episode is in {}", film.path().display());
    }
    parked?;
    if let Some(error) = summary.planner_error().filter(|_| !args.interactive) {
        anyhow::bail!("{error}");
    }
    Ok(if is_stopped { Exit::SafetyStop } else { Exit::Normal })
}

/// After a normal ending, parks if asked to. A stop before or on the way becomes the run's ending.
fn come_to_rest(
    station: &mut Station,
    summary: &mut Summary,
    parks: bool,
) -> Result<(), ParkError> {
    if summary.ending.cause().is_some() {
        return Ok(());
    }
    let settled = station.pilot.settle().map_err(|cause| ParkError::NotThere(Some(cause)));
    let cause = match settled.and_then(|()| if parks { station.pilot.park() } else { Ok(()) }) {
        Err(ParkError::NotThere(Some(cause))) => cause,
        parked => return parked,
    };
    summary.ending = Ending::Stopped(cause);
    station.journal().end(summary.ending, summary.steps);
    aftermath::report_stop(cause, station);
    Ok(())
}
