//! `tendon model inspect`

use std::{fmt::Write, path::PathBuf};

use serde_json::json;
use tendon_model::{Card, ModelFile, PromptFormat};
use tendon_policy::local::open_model;

use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file [default: the demo model]
    file: Option<PathBuf>,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let file = open_model(arguments.file.as_deref())?;
    let mut fields = json!(file.card);
    fields["bytes"] = json!(file.size());
    fields["heads"] = json!(file.card.heads());
    fields["fingerprint"] = json!(file.fingerprint());
    fields["tensors"] = json!(file.groups());
    fields["llama_offset"] = json!(file.llama_offset()?);
    output.report(&fields, describe(&file)?.trim_end())
}

fn describe(file: &ModelFile) -> Result<String, std::fmt::Error> {
    let Card { name, prompt_format, quant, tower_quant, image_size, language, .. } = &file.card;
    let mut text = format!("{}: {:.1} MB, from {name}\n", file.name(), file.size() as f64 / 1e6);
    let mut row = |label: &str, value: String| writeln!(text, "{label:<11} {value}");
    if let Some(revision) = &file.card.revision {
        row("revision", revision.clone())?;
    }
    row("prompt", prompt_format.to_string())?;
    if file.card.dialect().takes_pixel() {
        row("  pixel of", format!("the {}", file.card.gripper_point))?;
    }
    if *prompt_format == PromptFormat::EmmaX {
        row("answer", file.card.answer_layout.to_string())?;
    }
    let heads: Vec<_> = file.card.heads().iter().map(ToString::to_string).collect();
    row("--head", heads.join(", "))?;
    let calibrated = if file.card.calibrated { " with an importance matrix" } else { "" };
    row("level", format!("{quant}{calibrated}, towers {tower_quant}"))?;
    row("image", format!("{image_size}×{image_size} in {} patches", file.card.patches()))?;
    if file.card.center_crop {
        row("  cropped", "to the middle 90% of its area".into())?;
    }
    for tower in &file.card.towers {
        row("tower", format!("{} blocks of width {}", tower.blocks, tower.width))?;
    }
    let (layers, width, tokens) = (language.layers, language.width, language.vocabulary);
    row("llama", format!("{layers} layers of width {width}, {tokens} tokens"))?;
    row("actions", format!("scaled for {}", file.card.unnorm_key))?;
    row("  lowest", format!("{:+.4?}", file.card.statistics.q01))?;
    row("  highest", format!("{:+.4?}", file.card.statistics.q99))?;
    for (part, group) in file.groups() {
        let types: Vec<_> = group.types.iter().map(|(name, n)| format!("{n} {name}")).collect();
        let (millions, megabytes) = (group.parameters as f64 / 1e6, group.bytes as f64 / 1e6);
        row(part, format!("{millions:.2} M weights, {megabytes:.1} MB: {}", types.join(", ")))?;
    }
    Ok(text)
}
