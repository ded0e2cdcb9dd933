//! `tendon report`

use std::path::PathBuf;

use anyhow::ensure;
use serde_json::json;
use tendon_dataset::Dataset;
use tendon_eval::read_results;
use tendon_host::{Kind, OutputFile};
use tendon_record::evaluation::RESULTS_FILE;
use tendon_record::report;
use tendon_runtime::journal::Recording;
use tracing::{info, warn};

use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// A recording, or an evaluation's or a dataset's folder [default: the latest recording]
    file: Option<PathBuf>,
    /// The HTML page to write [default: beside FILE]
    #[arg(long, value_name = "PAGE")]
    out: Option<PathBuf>,
    /// Also write a recording's frames and reasoning as an animated GIF
    #[arg(long, value_name = "FILE")]
    animation: Option<PathBuf>,
    /// Name the models of a blind comparison that is not finished
    #[arg(long)]
    unblind: bool,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let file = args.file.map_or_else(Recording::latest, Ok)?;
    let is_dataset = Dataset::is_at(&file);
    let within = if is_dataset { "dataset.json" } else { RESULTS_FILE };
    let source = if file.is_dir() { file.join(within) } else { file.clone() };
    let is_evaluation = source.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("json"));
    let out = args.out.unwrap_or_else(|| source.with_extension("html"));
    let page_file = OutputFile::check(&out, report::PAGE)?;
    if let Some(path) = &args.animation {
        ensure!(
            !is_evaluation,
            "an animation shows one run; name one of the evaluation's recordings"
        );
        ensure!(*path != out, "the page and the animation need different names");
    }
    let film =
        args.animation.as_ref().map(|path| OutputFile::check(path, Kind::GIF)).transpose()?;

    let mut is_cut = false;
    let page = if is_dataset {
        tendon_dataset::page::page(&file.display().to_string(), &Dataset::open(&file)?.episodes()?)
    } else if is_evaluation {
        let results = read_results(&source)?;
        if results.is_blind() && !args.unblind {
            info!("The comparison is not finished, so the page hides which model is which.");
            report::blind_page(&results)
        } else {
            report::evaluation_page(&results, &source.with_file_name(""), |failure| {
                warn!("Left out: {failure}");
            })
        }
    } else {
        let run = report::Run::read(&source)?;
        is_cut = !run.is_closed();
        report::run_page(&run)
    };
    page_file.write(page.as_bytes())?;
    if is_cut {
        warn!("Warning: the recording is cut short, so the page lacks the end of the run.");
    }
    let mut words = format!("The report is in {}", out.display());
    if let Some(film) = &film {
        report::animate(&source)?.save(film)?;
        words += &format!(", and the animation in {}", film.path().display());
    }
    let animation = args.animation.map(|path| path.display().to_string());
    let fields =
        json!({ "page": out.display().to_string(), "animation": animation, "cut": is_cut });
    output.report(&fields, words)
}
