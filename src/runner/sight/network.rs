//! DINOv2-small in a child process, so that an abort in ggml cannot take the control thread.
//!
//! The child writes one line when it is ready. Then each frame, already resized, goes to it as
//! bytes, after one that gives the detail. Its features come back as floats. The detail fixes the
//! size of both.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use image::RgbImage;
use tendon_camera::Features;
use tendon_model::convert::read_dino;
use tendon_model::dino::{Detail, Dino, WIDTH};
use tendon_model::{Device, Heartbeat, resize_to};

/// The hidden subcommand that must call [`serve`].
pub const WORKER_COMMAND: &str = "detector-worker";
/// A frame takes under a second of one core.
const PATIENCE: Duration = Duration::from_secs(30);

/// The parent's side. No call blocks for longer than it is told to.
pub struct Network {
    weights: PathBuf,
    description: String,
    /// After a failure, the next frame starts another.
    process: anyhow::Result<Process>,
    begun: Instant,
}

impl Network {
    /// Starts the child on the checkpoint in `weights`, and returns once it is loaded.
    ///
    /// Call it from an ordinary thread: a child inherits real-time scheduling.
    pub fn start(weights: &Path) -> anyhow::Result<Self> {
        let mut process = Process::spawn(weights)?;
        // Starting CUDA from a slow card takes far longer than a frame.
        let Poll::Ready(News::Ready(description)) = process.news(10 * PATIENCE)? else {
            anyhow::bail!("the gripper detector did not start; check for swapping with `free -h`");
        };
        Ok(Self {
            weights: weights.into(),
            description,
            process: Ok(process),
            begun: Instant::now(),
        })
    }

    /// What it runs on.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Starts work on a frame. The features of any earlier one are dropped.
    pub fn begin(&mut self, frame: &RgbImage, detail: Detail) {
        if self.process.is_err() {
            self.process = Process::spawn(&self.weights);
        }
        if let Ok(process) = &mut self.process {
            // If the child has gone, `poll` finds out why.
            let _ = process.frames.send((frame.clone(), detail));
            process.unanswered += 1;
        }
        self.begun = Instant::now();
    }

    /// Waits up to `wait` for the features of the last frame.
    pub fn poll(&mut self, wait: Duration) -> Poll<anyhow::Result<Features>> {
        let failure =
            match self.process.as_mut().map(|process| (process.news(wait), process.unanswered)) {
                Ok((Ok(Poll::Ready(News::Features(features))), 0)) => {
                    return Poll::Ready(Ok(features));
                }
                Ok((Ok(_), _)) if self.begun.elapsed() < PATIENCE => return Poll::Pending,
                Ok((Ok(_), _)) => format!("the gripper detector gave no answer in {PATIENCE:?}"),
                Ok((Err(failure), _)) => format!("{failure:#}"),
                Err(failure) => format!("{failure:#}"),
            };
        self.process = Err(anyhow!(failure.clone()));
        Poll::Ready(Err(anyhow!(failure)))
    }

    /// A frame's fine features, calling `meanwhile` until they come.
    pub fn features(
        &mut self,
        frame: &RgbImage,
        mut meanwhile: impl FnMut() -> anyhow::Result<()>,
    ) -> anyhow::Result<Features> {
        self.begin(frame, Detail::Fine);
        loop {
            match self.poll(Duration::from_millis(2)) {
                Poll::Ready(features) => return features,
                Poll::Pending => meanwhile()?,
            }
        }
    }
}

enum News {
    Ready(String),
    Features(Features),
    /// With what it last wrote on standard error.
    Ended(String),
}

struct Process {
    child: Child,
    frames: mpsc::Sender<(RgbImage, Detail)>,
    news: mpsc::Receiver<News>,
    unanswered: usize,
}

impl Process {
    fn spawn(weights: &Path) -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        // In a group of its own, Ctrl-C reaches only the parent, which first stops the arm.
        command.args([WORKER_COMMAND, "--"]).arg(weights).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("GGML_NO_BACKTRACE", "1").env("OMP_WAIT_POLICY", "passive");
        let mut child = command.spawn().context("cannot start the gripper detector")?;
        let ((frames, inbox), (outbox, news)) = (mpsc::channel(), mpsc::channel());
        let (input, output) =
            (child.stdin.take().expect("piped"), child.stdout.take().expect("piped"));
        let errors = BufReader::new(child.stderr.take().expect("piped"));
        let last_words = thread::spawn(move || errors.lines().map_while(Result::ok).last());
        thread::spawn(move || {
            let _ = relay(input, BufReader::new(output), &inbox, &outbox);
            outbox.send(News::Ended(last_words.join().ok().flatten().unwrap_or_default()))
        });
        Ok(Self { child, frames, news, unanswered: 0 })
    }

    fn news(&mut self, wait: Duration) -> anyhow::Result<Poll<News>> {
        let words = match self.news.recv_timeout(wait) {
            Ok(News::Ended(words)) => words,
            Ok(news) => {
                self.unanswered -= usize::from(matches!(news, News::Features(_)));
                return Ok(Poll::Ready(news));
            }
            Err(RecvTimeoutError::Timeout) => return Ok(Poll::Pending),
            Err(RecvTimeoutError::Disconnected) => String::new(),
        };
        Err(match words.trim_start_matches("error: ") {
            "" => anyhow!("the gripper detector's process was killed"),
            words => anyhow!("the gripper detector failed: {words}"),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has already been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Owns the pipes, so that a frozen child blocks no caller.
fn relay(
    mut input: impl Write,
    mut output: impl BufRead,
    frames: &mpsc::Receiver<(RgbImage, Detail)>,
    news: &mpsc::Sender<News>,
) -> io::Result<()> {
    let description = output.by_ref().lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let _ = news.send(News::Ready(description));
    for (frame, detail) in frames {
        input.write_all(&[detail as u8])?;
        input.write_all(&resize_to(&frame, detail.size()))?;
        let mut bytes = vec![0; detail.patches() * WIDTH * size_of::<f32>()];
        output.read_exact(&mut bytes)?;
        let values: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
        let _ = news.send(News::Features(Features::new(&values, detail.grid())));
    }
    Ok(())
}

/// The child's side. It serves until its parent goes.
pub fn serve(weights: &Path) -> anyhow::Result<()> {
    // When memory runs out, the kernel should not pick the process that holds the arm.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // The policy is at work on the same frame, and has far more to do.
    let threads = thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
    let device = Device::open(threads, Heartbeat(Box::new(|| ())))?;
    let mut dino = Dino::load(read_dino(weights)?, &device)?;
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    if Device::IS_GPU {
        // CUDA starts with the first frame, and may be slow or fail.
        dino.features(&RgbImage::new(1, 1), Detail::Coarse)?;
    }
    writeln!(output, "DINOv2-small on {}", device.description())?;
    let mut number = [0];
    while input.read_exact(&mut number).is_ok() {
        let detail = *Detail::ALL.get(usize::from(number[0])).context("an unknown detail")?;
        let [width, height] = detail.size();
        let mut frame = RgbImage::new(width, height);
        input.read_exact(&mut frame)?;
        let features = dino.features(&frame, detail)?;
        let bytes: Vec<_> = features.into_iter().flat_map(f32::to_ne_bytes).collect();
        output.write_all(&bytes).and_then(|()| output.flush())?;
    }
    Ok(())
}
