//! `tendon ask`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::json;
use tendon_camera::read_image;
use tendon_planner::{Part, reply};
use tendon_runtime::camera;
use tendon_runtime::planner_source::KINDS;
use tendon_sim::{Scene, Simulator};

use crate::args::PlannerArgs;
use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("picture").required(true).args(["image", "camera", "sim"])))]
pub struct Args {
    /// Such as "what is on the table?"
    question: String,
    /// A JPEG or PNG file. Repeat it to show several
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// A V4L2 device, or an MJPEG stream over HTTP
    #[arg(long, value_name = "DEVICE|URL")]
    camera: Option<String>,
    /// Look at the simulator's table
    #[arg(long)]
    sim: bool,
    /// The simulator's scene
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with_all = ["image", "camera"])]
    seed: u64,
    /// The longest answer
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = clap::value_parser!(u16).range(1..))]
    max_tokens: u16,
    #[command(flatten)]
    planner: PlannerArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    ensure!(!args.question.trim().is_empty(), "the question is empty; put it in quotes");
    let mut pictures = args.image.iter().map(read_image).collect::<Result<Vec<_>, _>>()?;
    let mut model =
        args.planner.open()?.with_context(|| format!("name a model with --planner: {KINDS}"))?;
    // The frame comes after loading, which may be long, so that it shows the scene as it is now.
    pictures.extend(args.camera.as_deref().map(camera::snap).transpose()?);
    if args.sim {
        pictures.push(Simulator::new(Scene::seeded(args.seed)).simulation.world().photograph());
    }
    let parts: Vec<_> =
        pictures.into_iter().map(Part::Image).chain([Part::Text(args.question)]).collect();
    let start = Instant::now();
    let answer = model.answer(&parts, args.max_tokens.into())?;
    let said = reply::said(&answer.text);
    let fields = json!({
        "answer": said,
        "cut_off": answer.is_cut_off,
        "planner": model.name(),
        "seconds": start.elapsed().as_secs_f64(),
    });
    output.report(&fields, &said)?;
    if answer.is_cut_off {
        tracing::warn!("The answer was cut off; raise --max-tokens for more.");
    }
    Ok(Exit::Normal)
}
