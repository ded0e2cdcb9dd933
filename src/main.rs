//! The `tendon` command: arguments, one call into the libraries, and its result.

#![forbid(unsafe_code)]

mod args;
mod commands;
mod terminal;

use std::process::ExitCode;

use terminal::{Exit, Output, console};

fn main() -> ExitCode {
    let arguments = commands::parse();
    let output = Output::default();
    console::install(arguments.json, arguments.verbose);
    let status = match commands::run(arguments.command, &output) {
        Ok(Exit::Normal) if output.is_lost() => ExitCode::FAILURE,
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            output.fail(&error);
            ExitCode::FAILURE
        }
    };
    console::flush();
    status
}
