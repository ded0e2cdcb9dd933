//! `tendon model compare`

use std::path::PathBuf;

use tendon_eval::compare::{compare, gather};
use tendon_policy::LocalOptions;

use crate::args::{DialectArgs, PixelArgs};
use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file, usually the finer one
    a: PathBuf,
    /// Another
    b: PathBuf,
    /// A folder of JPEG or PNG frames, or a recording
    #[arg(long, value_name = "FOLDER|FILE")]
    frames: PathBuf,
    /// What the arm should do in them [default for a recording: what it was told]
    #[arg(long)]
    instruction: Option<String>,
    #[command(flatten)]
    dialect: DialectArgs,
    #[command(flatten)]
    pixel: PixelArgs,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let mut questions = gather(&arguments.frames, arguments.instruction.as_deref())?;
    for posed in &mut questions {
        posed.gripper = arguments.pixel.gripper.or(posed.gripper);
    }
    let models = [arguments.a, arguments.b].map(|model| LocalOptions {
        model: Some(model),
        dialect: arguments.dialect.choice(),
        reproducible: true,
        ..LocalOptions::default()
    });
    output.show(&compare(models, &questions, &arguments.pixel.detector.choice())?)
}
