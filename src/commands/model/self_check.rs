//! `tendon model self-check`

use std::fmt::Write;
use std::path::PathBuf;

use tendon_bench::policy::read_frames;
use tendon_camera::read_image;
use tendon_host::{Kind, OutputFile};
use tendon_policy::actions::Difference;
use tendon_policy::local::{SelfCheck, open_model};

use crate::terminal::{Exit, Output};

/// The centre of the prompt's picture.
const GRIPPER: [i32; 2] = [112, 112];
const RESULTS: Kind = Kind {
    name: "a self-check's results",
    extensions: &["json"],
    recognise: |start, _| start.starts_with(b"{\n  \"format\": \"tendon-self-check\""),
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file [default: the rig's, or else the demo model]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// A JPEG or PNG frame [default: a test pattern]
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// What the model is asked to do
    #[arg(long, value_name = "TEXT", default_value = "pick up the red block")]
    instruction: String,
    /// The most tokens of the answer to compare
    #[arg(long, default_value_t = 160, value_parser = clap::value_parser!(u16).range(2..=512))]
    tokens: u16,
    /// The file for the results. It holds no picture and no text of yours but the model's name
    #[arg(long, value_name = "FILE", default_value = "self-check.json")]
    out: PathBuf,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let Arguments { model, image, instruction, tokens, out } = arguments;
    let results = OutputFile::check(&out, RESULTS)?;
    let frame = match image {
        Some(path) => read_image(&path)?,
        None => read_frames(None)?.remove(0),
    };
    let file = open_model(model.as_deref())?;
    let check = SelfCheck::run(file, &frame, &instruction, GRIPPER, tokens.into())?;
    results.write(&serde_json::to_vec_pretty(&check)?)?;
    let words = format!("{}Wrote {}.", describe(&check)?, out.display());
    anyhow::ensure!(
        check.ok,
        "the device disagrees with the CPU. Do not let it drive an arm: set TENDON_DEVICE=cpu, and send the file to Tendon's developers.\n{words}"
    );
    output.report(&serde_json::to_value(&check)?, words)
}

fn describe(check: &SelfCheck) -> Result<String, std::fmt::Error> {
    let mut text = format!("{}\n\ntowers s  prefill s  s a token\n", check.model);
    for speed in [&check.cpu, &check.device] {
        write!(text, "{:>8.3} {:>10.3} ", speed.towers_s, speed.prefill_s)?;
        writeln!(text, "{:>10.4}  {}", speed.seconds_per_token, speed.description)?;
    }
    text += "\nCosine similarity to the CPU:\n";
    for comparison in &check.comparisons {
        let verdict = if comparison.ok { "ok" } else { "FAIL" };
        writeln!(text, "{verdict:<4} {:.5}  {}", comparison.cosine, comparison.stage)?;
    }
    let SelfCheck { same_choices, tokens, .. } = check;
    writeln!(text, "It chooses the same token at {same_choices} of {tokens} positions.")?;
    let Difference { compared, max_mm, max_degrees, .. } = check.action_error;
    if compared > 0 {
        writeln!(text, "Its actions differ by up to {max_mm:.1} mm and {max_degrees:.1}°.")?;
    }
    Ok(text)
}
