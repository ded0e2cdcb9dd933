//! `tendon bench`

mod control_loop;
mod ik;
mod policy;

use super::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Time the control thread against the emulator on a pty
    Loop(control_loop::Args),
    /// Time inverse kinematics
    Ik(ik::Args),
    /// Time models on recorded answers, beside llama.cpp at its default settings
    Policy(Box<policy::Arguments>),
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Loop(args) => control_loop::run(args, output),
        Command::Ik(args) => ik::run(args, output),
        Command::Policy(arguments) => policy::run(*arguments, output),
    }
}
