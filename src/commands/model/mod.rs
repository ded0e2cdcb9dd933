//! `tendon model`

mod ask;
mod compare;
mod convert;
mod inspect;
mod query;
mod quiz;
mod self_check;
mod trace;

use crate::terminal::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a model file from an Emma-X or OpenVLA checkpoint
    Convert(convert::Arguments),
    /// Make a planner's two GGUF files from a SmolVLM checkpoint
    ConvertPlanner(convert::PlannerArguments),
    /// Describe a model file
    Inspect(inspect::Arguments),
    /// Ask a model about one image; nothing moves
    Ask(ask::Arguments),
    /// Measure how far two models' actions differ on a folder of frames
    Compare(compare::Arguments),
    /// Score a model on a dataset's questions
    Quiz(quiz::Arguments),
    /// Compare the GPU's results with the CPU's, and time both
    SelfCheck(self_check::Arguments),
    /// Save each stage's values for one image, to check them against PyTorch
    Trace(trace::Arguments),
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Convert(arguments) => convert::run(arguments, output),
        Command::ConvertPlanner(arguments) => convert::run_planner(arguments, output),
        Command::Inspect(arguments) => inspect::run(arguments, output),
        Command::Ask(arguments) => ask::run(arguments, output),
        Command::Compare(arguments) => compare::run(arguments, output),
        Command::Quiz(arguments) => quiz::run(arguments, output),
        Command::SelfCheck(arguments) => self_check::run(arguments, output),
        Command::Trace(arguments) => trace::run(arguments, output),
    }
}
