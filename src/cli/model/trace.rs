//! `tendon model trace`

use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;
use tendon_camera::read_image;
use tendon_policy::local::{Trace, open_model};

use super::{Exit, Output, frames};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    query: frames::Query,
    /// The most tokens to decode
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u16).range(..=512))]
    tokens: u16,
    /// A new folder for the values, each a file of little-endian 32-bit floats
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let Arguments { query: frames::Query { instruction, image, gripper, model }, tokens, out } =
        arguments;
    anyhow::ensure!(!out.exists(), "{} exists; give --out a new folder", out.display());
    let frame = read_image(image)?;
    let (gripper, _) = frames::gripper(gripper, &frame);
    let file = open_model(model.as_deref())?;
    let trace = Trace::run(file, &frame, &instruction, gripper, tokens.into())?;

    let save = || {
        std::fs::create_dir_all(&out)?;
        trace.values.iter().try_for_each(|(name, values)| {
            let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            std::fs::write(out.join(format!("{name}.f32")), bytes)
        })
    };
    save().with_context(|| format!("cannot write to {}", out.display()))?;
    let fields =
        json!({ "prompt": trace.prompt, "tokens": trace.tokens, "towers_s": trace.towers_s });
    let names: Vec<_> = trace.values.iter().map(|(name, _)| name.as_str()).collect();
    output.report(&fields, format!("wrote {} to {}", names.join(", "), out.display()))?;
    Ok(Exit::Normal)
}
