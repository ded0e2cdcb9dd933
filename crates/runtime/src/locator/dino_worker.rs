//! DINOv2-small in a child process, so that an abort in ggml cannot take the control thread.

use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use image::RgbImage;
use serde::{Deserialize, Serialize};
use tendon_camera::Features;
use tendon_host::Kind;
use tendon_model::child::{self, Child};
use tendon_model::convert::read_dino;
use tendon_model::dino::{Detail, Dino, WIDTH};
use tendon_model::{Device, Heartbeat, Processor, Tuning, memory};

/// The hidden subcommand that must call [`serve`].
pub const WORKER_COMMAND: &str = "detector-worker";
/// A file of one frame's fine features.
pub const FEATURES_FILE: Kind = Kind {
    name: "a file of features",
    extensions: &["bin", "f32"],
    recognise: |_, length| length == (Detail::Fine.patches() * WIDTH * size_of::<f32>()) as u64,
};
/// A frame takes under a second of one core.
const PATIENCE: Duration = Duration::from_secs(30);

/// A frame's pixels follow it. The first message is the weights' folder instead.
#[derive(Serialize, Deserialize)]
struct Request {
    size: [u32; 2],
    is_fine: bool,
}

/// The features follow theirs, as floats.
#[derive(Serialize, Deserialize)]
enum Header {
    Ready(String),
    Features { is_fine: bool },
}

enum News {
    Ready(String),
    Features(Features),
}

/// The parent's side. No call blocks for longer than it is told to.
pub struct DinoWorker {
    weights: PathBuf,
    /// What it runs on.
    pub(super) description: String,
    /// After a failure, the next frame starts another.
    child: Result<Child<News>, String>,
    unanswered: usize,
    begun: Instant,
}

impl DinoWorker {
    /// Starts the child on the checkpoint in `weights`, and returns once it is loaded.
    pub fn start(weights: &Path) -> anyhow::Result<Self> {
        let mut child = spawn(weights).map_err(anyhow::Error::msg)?;
        // Starting CUDA from a slow card takes far longer than a frame.
        let description = match child.event(10 * PATIENCE) {
            Ok(Some(News::Ready(description))) => description,
            Ok(_) => bail!("the gripper detector did not start; check for swapping with `free -h`"),
            Err(reason) => bail!("the gripper detector failed: {reason}"),
        };
        Ok(Self {
            weights: weights.into(),
            description,
            child: Ok(child),
            unanswered: 0,
            begun: Instant::now(),
        })
    }

    /// Starts work on a frame. The features of any earlier one are dropped.
    pub fn begin(&mut self, frame: &RgbImage, detail: Detail) {
        if self.child.is_err() {
            self.child = spawn(&self.weights);
            self.unanswered = 0;
        }
        if let Ok(child) = &self.child {
            let size = frame.dimensions().into();
            child.send(&Request { size, is_fine: detail == Detail::Fine }, frame);
            self.unanswered += 1;
        }
        self.begun = Instant::now();
    }

    /// Waits up to `wait` for the features of the last frame.
    pub fn poll(&mut self, wait: Duration) -> Poll<anyhow::Result<Features>> {
        let news = self.child.as_mut().map_err(|reason| reason.clone());
        let reason = match news.and_then(|child| child.event(wait)) {
            Ok(Some(News::Features(features))) => {
                self.unanswered -= 1;
                let is_newest = self.unanswered == 0;
                return if is_newest { Poll::Ready(Ok(features)) } else { Poll::Pending };
            }
            Ok(_) if self.begun.elapsed() < PATIENCE => return Poll::Pending,
            Ok(_) => format!("it gave no answer in {PATIENCE:?}"),
            Err(reason) => reason,
        };
        let failure = anyhow!("the gripper detector failed: {reason}");
        self.child = Err(reason);
        Poll::Ready(Err(failure))
    }

    /// A frame's fine features, calling `meanwhile` until they come.
    pub fn features<E: From<anyhow::Error>>(
        &mut self,
        frame: &RgbImage,
        mut meanwhile: impl FnMut() -> Result<(), E>,
    ) -> Result<Features, E> {
        self.begin(frame, Detail::Fine);
        loop {
            match self.poll(Duration::from_millis(2)) {
                Poll::Ready(features) => return Ok(features?),
                Poll::Pending => meanwhile()?,
            }
        }
    }
}

fn detail(is_fine: bool) -> Detail {
    if is_fine { Detail::Fine } else { Detail::Coarse }
}

fn spawn(weights: &Path) -> Result<Child<News>, String> {
    let child = Child::spawn_reading(WORKER_COMMAND, Tuning::Tendon, read_news)
        .map_err(|error| format!("it did not start: {error}"))?;
    child.send(&weights.as_os_str(), &[]);
    Ok(child)
}

fn read_news(mut pipe: &mut dyn BufRead) -> Option<News> {
    let detail = match child::receive(&mut pipe)? {
        Header::Ready(description) => return Some(News::Ready(description)),
        Header::Features { is_fine } => detail(is_fine),
    };
    let mut bytes = vec![0; detail.patches() * WIDTH * size_of::<f32>()];
    pipe.read_exact(&mut bytes).ok()?;
    let values: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    Some(News::Features(Features::new(&values, detail.grid())))
}

/// The child's side. It serves until its parent goes.
pub fn serve() -> anyhow::Result<()> {
    child::volunteer_for_oom();
    let input = &mut io::stdin().lock();
    let weights: std::ffi::OsString = child::receive(input).context("no weights were named")?;
    // The policy is at work on the same frame, and has far more to do.
    let threads =
        std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
    let processor = if memory::is_small_jetson() { Processor::Cpu } else { Processor::chosen()? };
    let device = Device::open_on(processor, threads, Heartbeat(Box::new(|| ())))?;
    let mut dino = Dino::load(read_dino(weights.as_ref())?, &device)?;
    if device.is_gpu() {
        // CUDA starts with the first frame, and may be slow or fail.
        dino.features(&RgbImage::new(1, 1), Detail::Coarse)?;
    }
    child::tell(&Header::Ready(format!("DINOv2-small on {}", device.description())));
    while let Some(Request { size: [width, height], is_fine }) = child::receive(input) {
        let mut frame = RgbImage::new(width, height);
        input.read_exact(&mut frame)?;
        let features = dino.features(&frame, detail(is_fine))?;
        let bytes: Vec<_> = features.into_iter().flat_map(f32::to_ne_bytes).collect();
        child::tell_with(&Header::Features { is_fine }, &bytes);
    }
    Ok(())
}
