//! `tendon model convert`

use std::path::PathBuf;

use serde_json::json;
use tendon_dataset::calibration;
use tendon_model::convert::{Conversion, convert_chat};
use tendon_model::{Card, Level, PromptFormat, memory};
use tendon_runtime::download::until_interrupted;

use crate::args::DialectArgs;
use crate::terminal::{Exit, Output};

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
    /// F32, F16, Q8_0, Q6_K, Q5_K_M, Q4_K_M, Q4_0, IQ4_XS or Q3_K_M
    #[arg(long, value_name = "LEVEL", default_value = "Q4_K_M")]
    quant: Level,
    /// Round with the most care the weights that these frames use most. It converts twice
    #[arg(long, value_name = "RECORDING|DATASET")]
    calibrate_on: Option<PathBuf>,
    /// The level of the vision towers [default: Q8_0, or --quant if that is finer]
    #[arg(long, value_name = "LEVEL")]
    tower_quant: Option<Level>,
    /// emma-x, openvla or ecot; needed unless the hub name or the checkpoint says which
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
        importance: Default::default(),
    };
    let card = until_interrupted(|monitor| match &arguments.calibrate_on {
        Some(frames) => calibration::convert(&conversion, frames, monitor),
        None => Ok(conversion.run(monitor)?),
    })?;

    let out = conversion.out.display();
    let bytes = conversion.out.metadata()?.len();
    let fields = json!({
        "file": out.to_string(),
        "bytes": bytes,
        "quant": card.quant,
        "tower_quant": card.tower_quant,
        "prompt_format": card.prompt_format,
        "answer_layout": card.answer_layout,
        "gripper_point": card.gripper_point,
        "center_crop": card.center_crop,
        "heads": card.heads(),
        "calibrated": card.calibrated,
        "revision": card.revision,
        "unnorm_key": card.unnorm_key,
        "peak_memory_bytes": memory::peak_resident(std::process::id()),
    });
    let frames = if card.center_crop { "the middle 90% of each frame" } else { "whole frames" };
    let Card { quant, tower_quant, prompt_format, unnorm_key, .. } = card;
    let summary = format!(
        "wrote {out}: {:.1} MB, {quant} with {tower_quant} towers, {prompt_format} prompts, {frames}, actions scaled for {unnorm_key}",
        bytes as f64 / 1e6,
    );
    output.report(&fields, summary)
}

pub fn run_planner(arguments: PlannerArguments, output: &Output) -> anyhow::Result<Exit> {
    let PlannerArguments { source, out, quant } = arguments;
    let files = until_interrupted(|monitor| convert_chat(&source, &out, quant, monitor))?;
    let (model, mmproj) = (files.model.display().to_string(), files.mmproj.display().to_string());
    let fields = json!({ "file": model, "mmproj": mmproj });
    output.report(&fields, format_args!("wrote {model} and {mmproj}"))
}
