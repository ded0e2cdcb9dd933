//! `tendon camera learn`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::json;
use tendon::runner::files;
use tendon::runner::sight::exemplar::{self, Labelled};
use tendon_camera::read_image;
use tendon_host::{Kind, OutputFile};
use tendon_record::text::count;

use super::Output;
use crate::cli::detector::WeightsArgs;

const MAX_LABELS_BYTES: u64 = 256 * 1024;
const MAX_FRAMES: usize = 64;
/// In a view like Bridge's, as shares of the frame's width: from a fingertip up to the finger's
/// middle, and from between the fingertips to the corners of a box around the hand.
const FINGER_MIDDLE: f64 = 0.04;
const HAND: [[f64; 2]; 2] = [[-0.17, -0.23], [0.17, 0.06]];
const EXEMPLAR: Kind = Kind {
    name: "an exemplar",
    extensions: &["txt"],
    recognise: |start, _| exemplar::from_file(&String::from_utf8_lossy(start)).is_ok(),
};

#[derive(clap::Args)]
pub struct Args {
    /// JSON: {"frames": [{"file": "a.png", "fingertips": [[x, y], [x, y]]}, …]}
    labels: PathBuf,
    /// The exemplar file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    weights: WeightsArgs,
}

#[derive(Deserialize)]
struct Labels {
    frames: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    file: PathBuf,
    fingertips: [[f64; 2]; 2],
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<()> {
    let out = OutputFile::check(&args.out, EXEMPLAR)?;
    let Labels { frames } = serde_json::from_str(&files::read_text(
        &args.labels,
        MAX_LABELS_BYTES,
    )?)
    .with_context(|| {
        format!("cannot read the labels in {}; --help shows their form", args.labels.display())
    })?;
    ensure!(
        (1..=MAX_FRAMES).contains(&frames.len()),
        "give 1 to {MAX_FRAMES} frames, not {}",
        frames.len()
    );
    let read = |Label { file, fingertips: [a, b] }| {
        let frame = read_image(args.labels.with_file_name(&file))?;
        let (width, height) = (f64::from(frame.width()), f64::from(frame.height()));
        ensure!(
            [a, b].iter().all(|[x, y]| (0.0..=width).contains(x) && (0.0..=height).contains(y)),
            "a fingertip lies outside {}; give pixels of the image itself",
            file.display()
        );
        let tool = [a[0].midpoint(b[0]), a[1].midpoint(b[1])];
        let fingers = [a, b].map(|[x, y]| [x, (y - FINGER_MIDDLE * width).max(0.0)]);
        let hand = HAND.map(|[x, y]| [tool[0] + x * width, tool[1] + y * width]);
        Ok(Labelled { frame, fingers, tool, hand })
    };
    let frames: Vec<_> = frames.into_iter().map(read).collect::<anyhow::Result<_>>()?;
    let mut network = args.weights.start()?;
    let learnt = exemplar::learn(&frames, |frame| network.features(frame, || Ok(())))?.context(
        "the labelled places look no different with the hand painted over; check the labels",
    )?;
    out.write(format!("{}\n", exemplar::encode(&learnt)).as_bytes())?;
    let file = args.out.to_string_lossy();
    output.report(
        &json!({ "file": file, "frames": frames.len(), "threshold": learnt.threshold }),
        format_args!("Learnt from {}. Saved in {file}", count(frames.len(), "frame")),
    )
}
