//! `tendon bench`

mod policy;

use super::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Time models on recorded answers, beside llama.cpp at its default settings
    Policy(policy::Arguments),
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Policy(arguments) => policy::run(arguments, output),
    }
}
