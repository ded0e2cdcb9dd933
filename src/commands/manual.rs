//! `tendon manual`

use std::path::PathBuf;

use clap_complete::Shell;

use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them
    folder: PathBuf,
}

pub fn run(Args { folder }: Args, command: clap::Command, output: &Output) -> anyhow::Result<Exit> {
    let made = tempfile::tempdir()?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut command.clone(), "tendon", made.path())?;
    }
    clap_mangen::generate_to(command, made.path())?;
    // The folder may be a shared one, such as man1, so only Tendon's own names in it are replaced.
    for file in made.path().read_dir()? {
        let file = file?;
        tendon_host::write(&folder.join(file.file_name()), &std::fs::read(file.path())?)?;
    }
    output.report(
        &serde_json::json!({ "folder": folder }),
        format_args!("Wrote the man pages and completions to {}", folder.display()),
    )
}
