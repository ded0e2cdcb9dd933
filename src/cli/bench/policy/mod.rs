//! `tendon bench policy`

mod on_arm;
mod plot;
mod table;

use std::path::{Path, PathBuf};

use anyhow::ensure;
use image::{Rgb, RgbImage};
use serde_json::json;
use tendon::runner::episode_file::EpisodeFile;
use tendon::runner::loop_bench::LoopBench;
use tendon_camera::read_image;
use tendon_host::{Kind, OutputFile};
use tendon_policy::{
    LocalOptions,
    bench::{Workload, compare_with_f16},
    recorded::Episode,
};

use crate::cli::model::{dialect::DialectArgs, frames};
use crate::cli::{Exit, Output};
use on_arm::OnArmArgs;
use table::Outcome;

const USUAL_STEPS: usize = 12;
const FIGURES: Kind = Kind {
    name: "a benchmark's figures",
    extensions: &["json"],
    recognise: |start, _| start.starts_with(b"{\n  \"answers\": \"Answers are forced"),
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file; repeat it for each level, F16 too for action errors [default: the demo model]
    #[arg(long, value_name = "FILE")]
    model: Vec<PathBuf>,
    /// A Bridge episode, or a folder of them, to make the answers from [default: a synthetic one]
    #[arg(long, value_name = "PATH")]
    episodes: Vec<PathBuf>,
    /// A folder of frames to show [default: a test pattern]
    #[arg(long, value_name = "FOLDER", conflicts_with = "camera")]
    frames: Option<PathBuf>,
    /// Steps to time in each episode, with reasoning that changes every sixth step
    /// [default: 12, or all with --seconds]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    steps: Option<u16>,
    /// Steps to time in each episode, with reasoning that changes every step
    #[arg(long, default_value_t = 6, conflicts_with = "camera")]
    changing_steps: u16,
    /// Steps to time llama.cpp's default settings on; with 0 it is not loaded
    #[arg(long, default_value_t = 1)]
    baseline_steps: u16,
    /// CPU threads, for both [default: as a run on an arm]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// The folder for bench-policy.json and bench-policy.svg
    #[arg(long, value_name = "FOLDER", default_value = "out")]
    out: PathBuf,
    #[command(flatten)]
    dialect: DialectArgs,
    #[command(flatten)]
    on_arm: OnArmArgs,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let workload = workload(&arguments)?;
    let models = arguments.models();
    // A bad last model or folder should not cost the minutes spent on the first.
    models.iter().try_for_each(|options| options.open().map(drop))?;
    let figures_file = OutputFile::check(&arguments.out.join("bench-policy.json"), FIGURES)?;
    let plot_file = OutputFile::check(&arguments.out.join("bench-policy.svg"), Kind::PLOT)?;

    let mut outcomes = Vec::new();
    for options in &models {
        output.note(format_args!("timing {}", options.open()?.name()));
        let outcome = match arguments.on_arm.is_wanted() {
            true => on_arm::measure(&arguments.on_arm, &workload, options)?,
            false => measure(&workload, options, output)?,
        };
        let is_last = outcome.on_arm.as_ref().is_some_and(|figures| figures.was_cut_short);
        outcomes.push(outcome);
        if is_last {
            break;
        }
    }
    compare_with_f16(&mut Vec::from_iter(outcomes.iter_mut().map(|outcome| &mut outcome.model)));

    let source =
        if arguments.episodes.is_empty() { "a synthetic episode" } else { "recorded episodes" };
    let label = format!("Answers are forced, made from {source} with invented reasoning.");
    let fields = json!({ "answers": label, "models": outcomes });
    let timed = outcomes.iter().map(|outcome| &outcome.model).filter(|model| model.usual.steps > 0);
    figures_file.write(&serde_json::to_vec_pretty(&fields)?)?;
    plot_file.write(plot::stages(timed, &label)?.as_bytes())?;
    let out = arguments.out.display();
    let wrote = format!("Wrote bench-policy.json and bench-policy.svg in {out}.");
    output.report(&fields, format!("{}\n{label}\n{wrote}", table::table(&outcomes)?))?;
    let mut on_arm = outcomes.iter().flat_map(|outcome| &outcome.on_arm);
    Ok(if on_arm.any(|figures| figures.stops > 0) { Exit::SafetyStop } else { Exit::Normal })
}

impl Arguments {
    fn models(&self) -> Vec<LocalOptions> {
        let mut paths: Vec<_> = self.model.iter().cloned().map(Some).collect();
        paths.resize(paths.len().max(1), None);
        let options = |model| LocalOptions {
            model,
            dialect: self.dialect.choice(),
            threads: self.threads.map(usize::from),
            beside_arm: true,
            ..LocalOptions::default()
        };
        paths.into_iter().map(options).collect()
    }
}

/// The model alone, beside the control loop of an emulated arm.
fn measure(
    workload: &Workload,
    options: &LocalOptions,
    output: &Output,
) -> anyhow::Result<Outcome> {
    let contender = workload.prepare(options)?;
    let control_loop = LoopBench::start();
    let model = workload.measure(contender);
    // A machine too busy for the emulated arm should not cost the model's figures.
    let control_loop = (control_loop.and_then(LoopBench::finish))
        .inspect_err(|error| output.note(format_args!("no loop figures: {error:#}")));
    Ok(Outcome { model: model?, control_loop: control_loop.ok(), on_arm: None })
}

fn workload(arguments: &Arguments) -> anyhow::Result<Workload> {
    let mut episodes = Vec::new();
    for path in &arguments.episodes {
        let files =
            if path.is_dir() { frames::files_in(path, &["json"])? } else { vec![path.clone()] };
        for file in files {
            episodes.push(read_episode(&file)?);
        }
    }
    if episodes.is_empty() {
        episodes.push(Episode::synthetic());
    }
    let frames = match &arguments.frames {
        Some(folder) => {
            frames::images_in(folder)?.iter().map(read_image).collect::<Result<_, _>>()?
        }
        None => vec![RgbImage::from_fn(640, 480, |x, y| Rgb([x as u8, y as u8, (x ^ y) as u8]))],
    };
    let usual_steps = if arguments.on_arm.seconds.is_some() { usize::MAX } else { USUAL_STEPS };
    Ok(Workload {
        episodes,
        frames,
        steps: arguments.steps.map_or(usual_steps, usize::from),
        changing_steps: arguments.changing_steps.into(),
        baseline_steps: arguments.baseline_steps.into(),
    })
}

fn read_episode(file: &Path) -> anyhow::Result<Episode> {
    let EpisodeFile { instruction, states, actions, .. } = EpisodeFile::load(file)?;
    ensure!(
        !actions.is_empty() && states.len() == actions.len() + 1,
        "{} needs at least one action, and one more state than actions",
        file.display()
    );
    Ok(Episode { instruction, states, actions })
}
