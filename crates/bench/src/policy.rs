//! Models on recorded answers, one after another.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use image::{Rgb, RgbImage};
use serde::Serialize;
use tendon_camera::read_image;
use tendon_host::{Kind, OutputFile, files_in};
use tendon_motion::safety::Cause;
use tendon_policy::bench::{Workload, compare_with_f16};
use tendon_policy::{LocalOptions, recorded};
use tendon_runtime::episode_file;
use tendon_types::BridgeEpisode;
use tracing::info;

use crate::control_loop::LoopBench;
use crate::on_arm::OnArm;
use crate::plot;
use crate::table::{self, Outcome};

const FIGURES: Kind = Kind {
    name: "a benchmark's figures",
    extensions: &["json"],
    recognise: |start, _| start.starts_with(b"{\n  \"answers\": \"Answers are forced"),
};

/// Every model's figures.
#[derive(Serialize, derive_more::Display)]
#[display("{words}")]
pub struct PolicyReport {
    /// Where the answers came from.
    answers: String,
    models: Vec<Outcome>,
    #[serde(skip)]
    words: String,
}

impl PolicyReport {
    /// The cause of the stop that ended it.
    pub fn cause(&self) -> Option<Cause> {
        self.models.last()?.on_arm.as_ref()?.cause
    }
}

/// Times each of `models`, and writes the figures and a plot in the folder `out`. `open_arm` is
/// called for each, and without an arm the model runs beside an emulated one.
pub fn run(
    models: &[LocalOptions],
    workload: &Workload,
    out: &Path,
    open_arm: impl Fn() -> anyhow::Result<Option<OnArm>>,
) -> anyhow::Result<PolicyReport> {
    // A bad last model or folder should not cost the minutes spent on the first.
    models.iter().try_for_each(|options| options.open().map(drop))?;
    let figures_file = OutputFile::check(&out.join("bench-policy.json"), FIGURES)?;
    let plot_file = OutputFile::check(&out.join("bench-policy.svg"), Kind::PLOT)?;

    let mut outcomes = Vec::new();
    for options in models {
        info!("timing {}", options.open()?.name());
        let Some(arm) = open_arm()? else {
            outcomes.push(measure(workload, options)?);
            continue;
        };
        let (model, figures) = arm.measure(workload, options)?;
        let is_last = figures.was_cut_short;
        outcomes.push(Outcome { model, control_loop: None, on_arm: Some(figures) });
        if is_last {
            break;
        }
    }
    compare_with_f16(&mut Vec::from_iter(outcomes.iter_mut().map(|outcome| &mut outcome.model)));

    let is_synthetic = workload.episodes == [recorded::synthetic()];
    let source = if is_synthetic { "a synthetic episode" } else { "recorded episodes" };
    let answers = format!("Answers are forced, made from {source} with invented reasoning.");
    let wrote = format!("Wrote bench-policy.json and bench-policy.svg in {}.", out.display());
    let words = format!("{}\n{answers}\n{wrote}", table::table(&outcomes)?);
    let report = PolicyReport { answers, models: outcomes, words };
    figures_file.write(&serde_json::to_vec_pretty(&report)?)?;
    plot_file.write(plot::stages(&report.models, &report.answers)?.as_bytes())?;
    Ok(report)
}

fn measure(workload: &Workload, options: &LocalOptions) -> anyhow::Result<Outcome> {
    let contender = workload.prepare(options)?;
    let control_loop = LoopBench::start();
    let model = workload.measure(contender);
    // A machine too busy for the emulated arm should not cost the model's figures.
    let control_loop = control_loop
        .and_then(LoopBench::finish)
        .inspect_err(|error| info!("no loop figures: {error:#}"));
    Ok(Outcome { model: model?, control_loop: control_loop.ok(), on_arm: None })
}

/// The episodes in these files and folders, or else a synthetic one.
pub fn read_episodes(paths: &[PathBuf]) -> anyhow::Result<Vec<BridgeEpisode>> {
    let mut episodes = Vec::new();
    for path in paths {
        for file in if path.is_dir() { files_in(path, &["json"])? } else { vec![path.clone()] } {
            let episode = episode_file::load(&file)?;
            ensure!(
                !episode.actions.is_empty() && episode.states.len() == episode.actions.len() + 1,
                "{} needs at least one action, and one more state than actions",
                file.display()
            );
            episodes.push(episode);
        }
    }
    Ok(if paths.is_empty() { vec![recorded::synthetic()] } else { episodes })
}

/// The frames in a folder, or else a test pattern.
pub fn read_frames(folder: Option<&Path>) -> anyhow::Result<Vec<RgbImage>> {
    let Some(folder) = folder else {
        let pattern = RgbImage::from_fn(640, 480, |x, y| Rgb([x as u8, y as u8, (x ^ y) as u8]));
        return Ok(vec![pattern]);
    };
    let files = files_in(folder, &["jpg", "jpeg", "png"])?;
    Ok(files.iter().map(read_image).collect::<Result<_, _>>()?)
}
