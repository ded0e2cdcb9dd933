//! `tendon bench`

use super::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {}
}
