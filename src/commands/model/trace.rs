//! `tendon model trace`

use std::path::PathBuf;

use serde_json::json;
use tendon_camera::read_image;
use tendon_host::{OutputFolder, WriteError};
use tendon_policy::local::{Trace, open_model};

use super::query::Query;
use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The most tokens to decode
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u16).range(..=512))]
    tokens: u16,
    /// A new folder for the values, each a file of little-endian 32-bit floats
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    #[command(flatten)]
    query: Query,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let Arguments { query, tokens, out } = arguments;
    let folder = OutputFolder::begin(&out)?;
    let frame = read_image(&query.image)?;
    let file = open_model(query.model.as_deref())?.with(query.dialect.choice())?;
    let (gripper, _) = query.locate(&frame, &file.card)?;
    let trace = Trace::run(file, &frame, &query.instruction, gripper, tokens.into())?;

    for (name, values) in &trace.values {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let file = folder.partial().join(format!("{name}.f32"));
        std::fs::write(file, bytes).map_err(WriteError::at(&out))?;
    }
    folder.commit()?;
    let fields =
        json!({ "prompt": trace.prompt, "tokens": trace.tokens, "towers_s": trace.towers_s });
    let names: Vec<_> = trace.values.iter().map(|(name, _)| name.as_str()).collect();
    output.report(&fields, format!("wrote {} to {}", names.join(", "), out.display()))
}
