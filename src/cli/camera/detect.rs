//! `tendon camera detect`

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use image::RgbImage;
use serde::Serialize;
use serde_json::json;
use tendon::dataset::pictures;
use tendon::runner::files;
use tendon::runner::rig::Rig;
use tendon::runner::sight::{Appearance, Detector, Finding, exemplar};
use tendon_camera::{CameraError, Exemplar, HandModel, Video, is_picture, read_image};
use tendon_host::{Kind, OutputFile};
use tendon_model::dino::{Detail, WIDTH};
use tendon_record::text::count;

use super::Output;
use crate::cli::detector::DetectorArgs;

const MAX_EXEMPLAR_BYTES: u64 = 16 * 1024;
const MAX_HAND_MODEL_BYTES: u64 = 1024 * 1024;
const FEATURES: Kind = Kind {
    name: "a file of features",
    extensions: &["bin", "f32"],
    recognise: |_, length| length == (Detail::Fine.patches() * WIDTH * size_of::<f32>()) as u64,
};

type Frames = Box<dyn Iterator<Item = Result<RgbImage, CameraError>>>;

#[derive(clap::Args)]
pub struct Args {
    /// A JPEG or PNG file; or a video or a folder of frames, to follow the gripper through
    #[arg(value_name = "IMAGE|VIDEO|FOLDER")]
    source: PathBuf,
    /// Also use this rig's exemplar [default: ~/.config/tendon/rig.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    /// Use only this exemplar, made by `camera learn`
    #[arg(long, value_name = "FILE", conflicts_with = "rig")]
    exemplar: Option<PathBuf>,
    /// Use only this hand model, made by calibration/hand/train.py
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rig", "exemplar"])]
    hand_model: Option<PathBuf>,
    /// Save the unit-length features of each patch of an image, as little-endian 32-bit floats
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
    #[command(flatten)]
    detector: DetectorArgs,
}

/// What was made of one frame.
#[derive(Serialize)]
struct Sought {
    pixel: Option<[f64; 2]>,
    score: f64,
    seconds: f64,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<()> {
    match is_picture(&args.source) {
        true => detect_once(&args, output),
        false => follow(&args, output),
    }
}

fn detect_once(args: &Args, output: &Output) -> anyhow::Result<()> {
    let frame = read_image(&args.source)?;
    let features = args.features.as_ref().map(|path| OutputFile::check(path, FEATURES));
    let features = features.transpose()?;
    let mut detector = start_detector(args)?;
    if let Some(file) = features {
        let Detector::Appearance(appearance) = &mut detector else {
            bail!("--features is for --detector appearance");
        };
        let values = appearance.network().features(&frame, || Ok(()))?.patches().concat();
        file.write(&values.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>())?;
    }
    let sought = seek(&mut detector, &frame)?;
    output.report(&json!(sought), sought.words())
}

fn follow(args: &Args, output: &Output) -> anyhow::Result<()> {
    ensure!(args.features.is_none(), "--features is for one image, not a video or a folder");
    let mut frames = open_frames(&args.source)?;
    let first = frames.next().with_context(|| {
        format!("{} holds no frames; give a video, or JPEG or PNG files", args.source.display())
    })??;
    let mut detector = start_detector(args)?;
    let mut all = Vec::new();
    for frame in std::iter::once(Ok(first)).chain(frames) {
        let sought = seek(&mut detector, &frame?)?;
        output.note(format!("{:>4}  {}", all.len(), sought.words()));
        all.push(sought);
    }
    let lost: Vec<_> = (0..all.len()).filter(|&index| all[index].pixel.is_none()).collect();
    let mut words = format!(
        "The gripper was found in {} of {}.",
        all.len() - lost.len(),
        count(all.len(), "frame")
    );
    words.extend(lost.first().map(|first| format!(" A run would stop at frame {first}.")));
    output.report(&json!({ "frames": all, "lost": lost }), words)
}

fn open_frames(source: &Path) -> anyhow::Result<Frames> {
    Ok(match source.is_dir() {
        true => Box::new(pictures::in_order(source)?.into_iter().map(read_image)),
        false => Box::new(Video::open(source)?),
    })
}

fn start_detector(args: &Args) -> anyhow::Result<Detector> {
    if args.exemplar.is_none() && args.hand_model.is_none() {
        let rig = args.rig.clone().or(Some(Rig::default_path()).filter(|path| path.exists()));
        let rig = rig.map_or_else(|| Ok(Rig::default()), |path| Rig::load(&path))?;
        return args.detector.detector(&rig, false);
    }
    let exemplar = args.exemplar.as_deref().map(read_exemplar).transpose()?;
    let hand = args.hand_model.as_deref().map(read_hand_model).transpose()?;
    let network = (args.detector.network(false)?)
        .context("--exemplar and --hand-model are for --detector appearance")?;
    Ok(Detector::Appearance(Appearance::new(network, hand, exemplar).into()))
}

fn read_exemplar(path: &Path) -> anyhow::Result<Exemplar> {
    exemplar::from_file(&files::read_text(path, MAX_EXEMPLAR_BYTES)?)
        .with_context(|| format!("cannot use {}", path.display()))
}

fn read_hand_model(path: &Path) -> anyhow::Result<HandModel> {
    HandModel::parse(&files::read_text(path, MAX_HAND_MODEL_BYTES)?, WIDTH).with_context(|| {
        format!("{} is no hand model of this version; train it again", path.display())
    })
}

fn seek(detector: &mut Detector, frame: &RgbImage) -> anyhow::Result<Sought> {
    let start = Instant::now();
    let Finding { pixel, score } = detector.follow(frame)?;
    Ok(Sought { pixel, score, seconds: start.elapsed().as_secs_f64() })
}

impl Sought {
    fn words(&self) -> String {
        let score = self.score;
        match self.pixel {
            Some([x, y]) => format!("The gripper is at {x:.0}, {y:.0} (score {score:.2})."),
            None => format!("The gripper is not in view (best score {score:.2})."),
        }
    }
}
