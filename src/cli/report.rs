//! `tendon report`

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use tendon::runner::evaluation::read_results;
use tendon::runner::files;
use tendon_record::evaluation::RESULTS_FILE;
use tendon_record::recording::is_recording;
use tendon_record::report;

use super::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// A recording, or an evaluation's folder
    file: PathBuf,
    /// The HTML page to write [default: beside FILE]
    #[arg(long, value_name = "PAGE")]
    out: Option<PathBuf>,
    /// Also write a recording's frames and reasoning as an animated GIF
    #[arg(long, value_name = "FILE")]
    animation: Option<PathBuf>,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let source = if args.file.is_dir() { args.file.join(RESULTS_FILE) } else { args.file };
    let is_evaluation = source.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("json"));
    let out = args.out.unwrap_or_else(|| source.with_extension("html"));
    check_replaceable(&out, b"<!doctype html", "a page")?;
    if let Some(path) = &args.animation {
        ensure!(
            !is_evaluation,
            "an animation shows one run; name one of the evaluation's recordings"
        );
        ensure!(*path != out, "the page and the animation need different names");
        check_replaceable(path, b"GIF8", "an animation")?;
    }

    let page = if is_evaluation {
        let folder = source.with_file_name("");
        report::evaluation_page(&read_results(&source)?, &folder, |failure| {
            output.note(format_args!("Left out: {failure}"));
        })
    } else {
        report::run_page(&source)?
    };
    files::write_atomically(&out, page.as_bytes())?;
    let mut words = format!("The report is in {}", out.display());
    if let Some(path) = &args.animation {
        report::animate(&source)?.save(path)?;
        words += &format!(", and the animation in {}", path.display());
    }
    let animation = args.animation.map(|path| path.display().to_string());
    output.report(&json!({ "page": out.display().to_string(), "animation": animation }), words)?;
    Ok(Exit::Normal)
}

/// A slip in the arguments must not cost a recording or an evaluation's results.
fn check_replaceable(path: &Path, signature: &[u8], kind: &str) -> anyhow::Result<()> {
    let mut start = Vec::new();
    if path.is_file() {
        std::fs::File::open(path)?.take(signature.len() as u64).read_to_end(&mut start)?;
    }
    ensure!(
        !path.exists()
            || (path.is_file() && (start.is_empty() || start.eq_ignore_ascii_case(signature))),
        "{} is {}, and will not be overwritten; choose another name",
        path.display(),
        if is_recording(path) { "a recording".into() } else { format!("not {kind}") }
    );
    Ok(())
}
