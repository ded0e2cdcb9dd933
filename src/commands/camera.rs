//! `tendon camera`

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use tendon_camera::{CameraError, Video, is_picture, list_devices, read_image};
use tendon_dataset::pictures;
use tendon_host::OutputFile;
use tendon_record::text::count;
use tendon_runtime::camera::{self, PictureFile};
use tendon_runtime::locator::{
    self, Appearance, CameraCalibration, Detector, dino_worker, exemplar, labels,
};
use tendon_runtime::{Rig, overlay};

use crate::args::{DetectorArgs, WeightsArgs};
use crate::terminal::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the V4L2 cameras
    List,
    /// Save one frame
    Snap {
        /// A V4L2 device, or an MJPEG stream over HTTP
        #[arg(long, value_name = "DEVICE|URL")]
        camera: String,
        /// A .png or .jpg file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Find the gripper in an image, or follow it through a video or a folder of frames
    Detect(DetectArgs),
    /// Show the live view on a reference frame, to put the camera back where it was
    Overlay(OverlayArgs),
    /// Learn an exemplar of the fingers from labelled images
    Learn(LearnArgs),
}

#[derive(clap::Args)]
pub struct DetectArgs {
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

#[derive(clap::Args)]
pub struct OverlayArgs {
    /// A V4L2 device, or an MJPEG stream over HTTP
    #[arg(long, value_name = "DEVICE|URL")]
    camera: String,
    /// The frame to match, such as one from the training data [default: the view at calibration]
    #[arg(long, value_name = "IMAGE")]
    reference: Option<PathBuf>,
    /// The rig whose view at calibration to match [default: ~/.config/tendon/rig.toml]
    #[arg(long, value_name = "FILE", conflicts_with = "reference")]
    rig: Option<PathBuf>,
    /// Save one overlay as .png or .jpg, instead of serving it to a browser
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Where to serve it. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8082", conflicts_with = "out")]
    listen: SocketAddr,
}

#[derive(clap::Args)]
pub struct LearnArgs {
    /// JSON: {"frames": [{"file": "a.png", "fingertips": [[x, y], [x, y]]}, …]}
    labels: PathBuf,
    /// The exemplar file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    weights: WeightsArgs,
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::List => list(output),
        Command::Snap { camera, out } => {
            let picture = PictureFile::check(&out)?;
            let frame = camera::snap(&camera)?;
            picture.save(&frame)?;
            let (width, height) = frame.dimensions();
            let fields = json!({ "file": out.to_string_lossy(), "size": [width, height] });
            output
                .report(&fields, format_args!("Saved {width}×{height} pixels in {}", out.display()))
        }
        Command::Detect(args) if is_picture(&args.source) => args.detect_once(output),
        Command::Detect(args) => args.follow(output),
        Command::Overlay(args) => args.show(output),
        Command::Learn(args) => args.learn(output),
    }
}

fn list(output: &Output) -> anyhow::Result<Exit> {
    let mut cameras = Vec::new();
    let mut lines = Vec::new();
    for device in list_devices() {
        let path = device.path.to_string_lossy();
        let problem = device.problem.as_ref();
        let state = problem.map_or(device.formats.join(" "), |why| format!("unusable: {why}"));
        lines.push(format!("{path}  {}  {state}", device.name));
        cameras.push(json!({
            "path": path,
            "name": device.name,
            "formats": device.formats,
            "problem": device.problem,
        }));
    }
    if lines.is_empty() {
        lines.push(
            "No V4L2 camera was found. Plug one in, or give --camera an MJPEG stream's URL.".into(),
        );
    }
    output.report(&json!({ "cameras": cameras }), lines.join("\n"))
}

impl DetectArgs {
    fn detect_once(&self, output: &Output) -> anyhow::Result<Exit> {
        let frame = read_image(&self.source)?;
        let check = |path: &PathBuf| OutputFile::check(path, dino_worker::FEATURES_FILE);
        let features = self.features.as_ref().map(check).transpose()?;
        let mut detector = self.start_detector()?;
        if let Some(file) = features {
            let Detector::Appearance(appearance) = &mut detector else {
                bail!("--features is for --detector appearance");
            };
            let values =
                appearance.worker().features(&frame, || anyhow::Ok(()))?.patches().concat();
            file.write(&values.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>())?;
        }
        output.show(&detector.seek(&frame)?)
    }

    fn follow(&self, output: &Output) -> anyhow::Result<Exit> {
        ensure!(self.features.is_none(), "--features is for one image, not a video or a folder");
        let mut frames: Box<dyn Iterator<Item = Result<_, CameraError>>> =
            match self.source.is_dir() {
                true => Box::new(pictures::in_order(&self.source)?.into_iter().map(read_image)),
                false => Box::new(Video::open(&self.source)?),
            };
        let first = frames.next().with_context(|| {
            format!("{} holds no frames; give a video, or JPEG or PNG files", self.source.display())
        })??;
        output.show(&self.start_detector()?.survey(std::iter::once(Ok(first)).chain(frames))?)
    }

    fn start_detector(&self) -> anyhow::Result<Detector> {
        let choice = self.detector.choice();
        if self.exemplar.is_none() && self.hand_model.is_none() {
            let rig = self.rig.clone().or(Some(Rig::default_path()).filter(|path| path.exists()));
            return choice.detector(Rig::load_or_default(rig.as_deref())?.exemplar(), false);
        }
        let exemplar = self.exemplar.as_deref().map(exemplar::read).transpose()?;
        let hand = self.hand_model.as_deref().map(locator::read_hand_model).transpose()?;
        let worker = choice
            .worker(false)?
            .context("--exemplar and --hand-model are for --detector appearance")?;
        Ok(Detector::Appearance(Appearance::new(worker, hand, exemplar).into()))
    }
}

impl OverlayArgs {
    fn show(self, output: &Output) -> anyhow::Result<Exit> {
        let reference = match self.reference {
            Some(path) => read_image(path)?,
            None => {
                let rig = self.rig.unwrap_or_else(Rig::default_path);
                read_image(CameraCalibration::reference_path(&rig)).context("no view was saved at calibration; run `tendon calibrate camera`, or give --reference")?
            }
        };
        if let Some(out) = self.out {
            return output.show(&overlay::save(&self.camera, &reference, &out)?);
        }
        overlay::serve(&self.camera, &reference, self.listen, |url| {
            let words = format!("Open {url} in a browser. Ctrl-C ends this.");
            output.report(&json!({ "url": url }), words).map(drop)
        })?;
        Ok(Exit::Normal)
    }
}

impl LearnArgs {
    fn learn(&self, output: &Output) -> anyhow::Result<Exit> {
        let out = OutputFile::check(&self.out, exemplar::FILE)?;
        let frames = labels::read(&self.labels)?;
        let mut worker = self.weights.choice().start_worker()?;
        let learnt = exemplar::learn(&frames, |frame| worker.features(frame, || anyhow::Ok(())))?
            .context(
            "the labelled places look no different with the hand painted over; check the labels",
        )?;
        out.write(format!("{}\n", exemplar::encode(&learnt)).as_bytes())?;
        let file = self.out.to_string_lossy();
        output.report(
            &json!({ "file": file, "frames": frames.len(), "threshold": learnt.threshold }),
            format_args!("Learnt from {}. Saved in {file}", count(frames.len(), "frame")),
        )
    }
}
