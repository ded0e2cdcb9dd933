//! `tendon manual`

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Arguments, Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them
    folder: PathBuf,
}

pub fn run(Args { folder }: Args, output: &Output) -> anyhow::Result<Exit> {
    let write = || {
        std::fs::create_dir_all(&folder)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut Arguments::command(), "tendon", &folder)?;
        }
        clap_mangen::generate_to(Arguments::command(), &folder)
    };
    write()
        .with_context(|| format!("cannot write to {}; choose another folder", folder.display()))?;
    output.report(
        &serde_json::json!({ "folder": folder }),
        format_args!("Wrote the man pages and completions to {}", folder.display()),
    )?;
    Ok(Exit::Normal)
}
