//! `tendon camera detect`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail};
use serde_json::json;
use tendon::runner::files;
use tendon::runner::rig::Rig;
use tendon::runner::sight::{Detector, Finding, exemplar};
use tendon_camera::read_image;

use super::Output;
use crate::cli::detector::DetectorArgs;

const MAX_EXEMPLAR_BYTES: u64 = 16 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// A JPEG or PNG file
    image: PathBuf,
    /// Also use this rig's exemplar [default: ~/.config/tendon/rig.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    /// Use only this exemplar, made by `camera learn`
    #[arg(long, value_name = "FILE", conflicts_with = "rig")]
    exemplar: Option<PathBuf>,
    /// Save each patch's unit-length features, as little-endian 32-bit floats
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
    #[command(flatten)]
    detector: DetectorArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<()> {
    let frame = read_image(&args.image)?;
    let rig = args.rig.or(Some(Rig::default_path()).filter(|path| path.exists()));
    let rig = rig.map_or_else(|| Ok(Rig::default()), |path| Rig::load(&path))?;
    let mut detector = args.detector.detector(&rig, false)?;
    if let Detector::Appearance(network, exemplars) = &mut detector {
        if let Some(path) = &args.exemplar {
            let exemplar = exemplar::from_file(&files::read_text(path, MAX_EXEMPLAR_BYTES)?);
            *exemplars = vec![exemplar.with_context(|| format!("cannot use {}", path.display()))?];
        }
        if let Some(path) = &args.features {
            let values = network.features(&frame, || Ok(()))?.patches().concat();
            files::write_atomically(
                path,
                &values.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>(),
            )?;
        }
    } else if args.exemplar.is_some() || args.features.is_some() {
        bail!("--exemplar and --features are for --detector appearance");
    }

    let start = Instant::now();
    let Finding { pixel, score } = detector.find(&frame)?;
    let words = match pixel {
        Some([x, y]) => format!("The gripper is at {x:.0}, {y:.0} (score {score:.2})."),
        None => format!("The gripper is not in view (best score {score:.2})."),
    };
    output.report(
        &json!({ "pixel": pixel, "score": score, "seconds": start.elapsed().as_secs_f64() }),
        words,
    )
}
