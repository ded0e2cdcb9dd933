//! A policy on a server. A thread owns the connection, so a stuck one blocks no caller.

mod errand;
mod link;
mod openpi;
mod openvla;
mod replies;
mod request;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use image::RgbImage;
use tendon_policy::{
    Cadence, PixelNeeds, Policy, PolicyError, PolicyInfo, Progress, Question, RemoteFault, prompt,
};
use tokio::sync::{mpsc as queue, oneshot};

use crate::Protocol;
use crate::layout::Layout;
use errand::{Errand, News};
use request::Asked;
pub use request::RemoteOptions;

/// For reaching a server, and hearing its first message.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A first answer may include compiling the model, so it gets this many times the usual time.
const WARM_UP_TIMEOUTS: u32 = 10;
/// Dropping it ends the thread, whatever that is waiting for.
struct Connection {
    questions: queue::UnboundedSender<Asked>,
    news: mpsc::Receiver<News>,
    _hang_up: oneshot::Sender<()>,
}

impl Connection {
    fn open(options: &RemoteOptions) -> Self {
        let ((questions, asked), (told, news)) = (queue::unbounded_channel(), mpsc::channel());
        let (_hang_up, hung_up) = oneshot::channel();
        let mut errand = Errand { options: options.clone(), questions: asked, news: told };
        std::thread::spawn(move || {
            let converse = async {
                let failure = match errand.options.address.protocol {
                    Protocol::Openpi => openpi::converse(&mut errand).await,
                    Protocol::OpenVla => openvla::converse(&mut errand).await,
                };
                failure.or_else(|failure| errand.news.send(News::Failed(failure)))
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map(|runtime| {
                runtime.block_on(async {
                    tokio::select! { _ = hung_up => {}, _ = converse => {} }
                })
            })
        });
        Self { questions, news, _hang_up }
    }
}

/// A model that something else runs.
pub struct RemotePolicy {
    options: RemoteOptions,
    connection: Result<Connection, PolicyError>,
    info: PolicyInfo,
    is_warm: bool,
    frame: Option<RgbImage>,
    /// When the open question was put.
    asked_at: Option<Instant>,
}

impl RemotePolicy {
    /// Returns once the server has been reached.
    pub fn connect(options: &RemoteOptions) -> Result<Self, PolicyError> {
        let connection = Connection::open(options);
        let unreached = |problem| {
            let problem =
                format!("{problem}; check that it runs, and the URL's scheme, host and port");
            Err(options.explain((RemoteFault::Disconnected, problem)))
        };
        let greeting = match connection.news.recv_timeout(CONNECT_TIMEOUT) {
            Ok(News::Connected(greeting)) => greeting,
            Ok(News::Failed((RemoteFault::Disconnected, problem))) => return unreached(problem),
            Ok(News::Failed(failure)) => return Err(options.explain(failure)),
            _ => return unreached(format!("it did not respond in {CONNECT_TIMEOUT:?}")),
        };
        let Layout { rate_hz, as_poses, prefetch, blend_steps, .. } = options.layout;
        let model = greeting.model.map(|model| format!("{}, at ", options.quote(&model)));
        let model = model.unwrap_or_default();
        let kind = if as_poses { "poses" } else { "displacements" };
        let takes_pixel = !options.layout.keys.gripper.is_empty() && !greeting.ignores_pixel;
        let step_seconds = rate_hz.recip();
        let info = PolicyInfo {
            description: format!("{model}{} ({kind} at {rate_hz} Hz)", options.address),
            fingerprint: options.layout.fingerprint(),
            needs: PixelNeeds { takes_pixel, wants_marker: greeting.wants_marker },
            cadence: Some(Cadence { step_seconds, as_poses, prefetch, blend_steps }),
            ..PolicyInfo::default()
        };
        Ok(Self {
            info,
            is_warm: greeting.is_warm,
            options: options.clone(),
            connection: Ok(connection),
            frame: None,
            asked_at: None,
        })
    }

    /// Whether its server may be slow over its first answer.
    pub fn needs_warming_up(&self) -> bool {
        let RemoteOptions { address, layout, .. } = &self.options;
        address.protocol == Protocol::Openpi && layout.warms_up && !self.is_warm
    }

    /// Asks about a blank picture, and waits far longer than usual. Only silence is a failure: a
    /// server may fairly refuse such a question, or answer it with nonsense.
    pub fn warm_up(&mut self) -> Result<(), PolicyError> {
        let patience = WARM_UP_TIMEOUTS * self.options.layout.timeout;
        let instruction = "stay still".into();
        self.look(&RgbImage::new(640, 480))?;
        self.ask(&Question { instruction, gripper: [112, 112], ..Question::default() })?;
        self.frame = None;
        self.asked_at = None;
        match self.poll(patience) {
            Ok(Progress::Done(_)) => Ok(()),
            Ok(_) => {
                let problem = format!(
                    "it gave no first answer in {patience:?}; see its log, or raise `timeout_s`"
                );
                Err(self.options.explain((RemoteFault::Silent, problem)))
            }
            Err(_) => Self::connect(&self.options).map(|fresh| *self = fresh),
        }
    }

    /// A reply does not say which question it is for, so an open one takes its connection with it.
    fn drop_question(&mut self) {
        if self.asked_at.take().is_some() {
            self.connection = Ok(Connection::open(&self.options));
        }
    }
}

impl Policy for RemotePolicy {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn check_instruction(&self, instruction: &str) -> Result<(), PolicyError> {
        prompt::check_text(instruction)
    }

    /// It keeps a deadline of its own.
    fn longest_silence(&self) -> Duration {
        Duration::MAX
    }

    /// It also connects again if need be, and `poll` tells how that went.
    fn begin_episode(&mut self) -> Result<(), PolicyError> {
        self.drop_question();
        if self.poll(Duration::ZERO).is_err() {
            self.connection = Ok(Connection::open(&self.options));
        }
        Ok(())
    }

    fn look(&mut self, frame: &RgbImage) -> Result<(), PolicyError> {
        self.frame = Some(frame.clone());
        Ok(())
    }

    fn ask(&mut self, question: &Question) -> Result<(), PolicyError> {
        self.check_instruction(&question.instruction)?;
        let frame = self.frame.clone().ok_or(PolicyError::NoFrame)?;
        self.drop_question();
        let connection = self.connection.as_ref().map_err(Clone::clone)?;
        let asked = Asked { frame, question: question.clone(), at: Instant::now() };
        self.asked_at = Some(asked.at);
        // If the thread has ended, `poll` finds out why.
        let _ = connection.questions.send(asked);
        Ok(())
    }

    /// The deadline is for the whole answer: pings and a trickle of bytes do not move it.
    fn poll(&mut self, wait: Duration) -> Result<Progress, PolicyError> {
        let (connection, timeout) =
            (self.connection.as_ref().map_err(Clone::clone)?, self.options.layout.timeout);
        let failure = match connection.news.recv_timeout(wait) {
            Ok(News::Connected(_)) => return self.poll(Duration::ZERO),
            Ok(News::Answered(reply)) => {
                self.asked_at = None;
                return Ok(Progress::Done(reply));
            }
            Ok(News::Failed(failure)) => failure,
            Err(RecvTimeoutError::Disconnected) => {
                (RemoteFault::Disconnected, "the thread that spoke to it has ended".into())
            }
            Err(_) if self.asked_at.is_some_and(|at| at.elapsed() >= timeout) => {
                (RemoteFault::Silent, format!("it gave no answer in {timeout:?}"))
            }
            Err(_) => return Ok(Progress::Silent),
        };
        let error = self.options.explain(failure);
        (self.connection, self.asked_at) = (Err(error.clone()), None);
        Err(error)
    }
}
