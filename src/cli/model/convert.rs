//! `tendon model convert`

use std::{
    cell::RefCell,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use tendon_model::{
    Level, PromptFormat,
    convert::{Conversion, ConvertError, Monitor, convert_chat},
    memory,
};

use super::{Exit, Output, dialect::DialectArgs};
use tendon_record::text::printable;

#[derive(clap::Args)]
pub struct Arguments {
    /// A checkpoint's folder, or its hub name, such as declare-lab/Emma-X
    source: PathBuf,
    /// The hub's branch, tag or commit [default: main]
    #[arg(long)]
    revision: Option<String>,
    /// The model file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// F32, F16, Q8_0, Q6_K, Q5_K_M, Q4_K_M or Q4_0
    #[arg(long, value_name = "LEVEL", default_value = "Q4_K_M")]
    quant: Level,
    /// The level of the vision towers [default: Q8_0, or --quant if that is finer]
    #[arg(long, value_name = "LEVEL")]
    tower_quant: Option<Level>,
    /// emma-x or openvla; needed unless the hub name or the checkpoint says which
    #[arg(long, value_name = "FORMAT")]
    prompt_format: Option<PromptFormat>,
    /// The data set whose statistics scale the actions; needed if the checkpoint has several
    #[arg(long, value_name = "KEY")]
    unnorm_key: Option<String>,
    /// Show the model the middle 90% of each frame [default: on for an OpenVLA fine-tune]
    #[arg(long, alias = "centre-crop", value_name = "on|off", num_args = 0..=1, default_missing_value = "on", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    center_crop: Option<bool>,
    #[command(flatten)]
    dialect: DialectArgs,
}

#[derive(clap::Args)]
pub struct PlannerArguments {
    /// A checkpoint's folder, or its hub name, such as HuggingFaceTB/SmolVLM-256M-Instruct
    source: PathBuf,
    /// The model file to write. Its image encoder goes beside it, as mmproj-FILE
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// F32, F16, Q8_0, Q6_K, Q5_K_M, Q4_K_M or Q4_0 [default: Q8_0]
    #[arg(long, value_name = "LEVEL")]
    quant: Option<Level>,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let conversion = Conversion {
        source: arguments.source,
        revision: arguments.revision,
        out: arguments.out,
        quant: arguments.quant,
        tower_quant: arguments.tower_quant,
        prompt_format: arguments.prompt_format,
        dialect: arguments.dialect.choice(),
        center_crop: arguments.center_crop,
        unnorm_key: arguments.unnorm_key,
    };
    let card = with_progress(|monitor| conversion.run(monitor))?;

    let (out, bytes) = (conversion.out.display(), conversion.out.metadata()?.len());
    let fields = json!({
        "file": out.to_string(),
        "bytes": bytes,
        "quant": card.quant,
        "tower_quant": card.tower_quant,
        "prompt_format": card.prompt_format,
        "answer_layout": card.answer_layout,
        "gripper_point": card.gripper_point,
        "center_crop": card.center_crop,
        "revision": card.revision,
        "unnorm_key": card.unnorm_key,
        "peak_memory_bytes": memory::peak_resident(std::process::id()),
    });
    let frames = if card.center_crop { "the middle 90% of each frame" } else { "whole frames" };
    let summary = format!(
        "wrote {out}: {:.1} MB, {} with {} towers, {} prompts, {frames}, actions scaled for {}",
        bytes as f64 / 1e6,
        card.quant,
        card.tower_quant,
        card.prompt_format,
        card.unnorm_key,
    );
    output.report(&fields, summary)?;
    Ok(Exit::Normal)
}

pub fn run_planner(arguments: PlannerArguments, output: &Output) -> anyhow::Result<Exit> {
    let PlannerArguments { source, out, quant } = arguments;
    let files = with_progress(|monitor| convert_chat(&source, &out, quant, monitor))?;
    let (model, mmproj) = (files.model.display().to_string(), files.mmproj.display().to_string());
    let fields = json!({ "file": model, "mmproj": mmproj });
    output.report(&fields, format_args!("wrote {model} and {mmproj}"))?;
    Ok(Exit::Normal)
}

/// Runs a download or conversion under a progress bar.
fn with_progress<T>(work: impl FnOnce(&Monitor) -> Result<T, ConvertError>) -> anyhow::Result<T> {
    // Caught, so that the partial file is removed. A file size limit then shows as a write error.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM, SIGXFSZ] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    show_progress(&interrupted, work)
}

/// The same for a command that has signals of its own to handle.
pub fn show_progress<T>(
    interrupted: &AtomicBool,
    work: impl FnOnce(&Monitor) -> Result<T, ConvertError>,
) -> anyhow::Result<T> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let last_logged = RefCell::new(Duration::ZERO);
    let progress = |activity: &str, done: u64, total: u64| {
        if bar.message() != printable(activity) {
            bar.set_message(printable(activity));
            bar.reset_eta();
        }
        bar.set_length(total);
        bar.set_position(done);
        // A log gets a line now and then in place of the bar.
        if bar.is_hidden() && bar.elapsed() >= *last_logged.borrow() + Duration::from_secs(5) {
            last_logged.replace(bar.elapsed());
            tracing::info!("{activity}: {} of {} MB", done / 1_000_000, total / 1_000_000);
        }
    };
    Ok(work(&Monitor { progress: &progress, interrupted })?)
}
