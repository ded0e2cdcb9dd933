//! Serves one model over several protocols on one port, or one arm.
//!
//! Connections only read and write. Whole questions go through a bounded queue to whoever runs the
//! model, so a slow client holds up nobody else.

mod access;
mod arm;
mod connections;
mod guard;
mod http;
mod messages;
mod seat;
mod vla_eval;
mod websocket;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use image::RgbImage;
use tendon_model::GripperPoint;
use tendon_policy::{Answer, Steer, Timings, Token};
use tokio::sync::oneshot;

pub use access::Access;
pub use arm::{ArmJob, ArmReply, ArmRequest, ArmService, Target};
pub use connections::{MAX_CONNECTIONS, serve};

use seat::Seat;

/// Room for a 1920 × 1080 frame in base64.
const MAX_REQUEST_BYTES: usize = 8 << 20;

/// What a server is for.
#[allow(missing_docs)]
pub enum Offer {
    Model(Service),
    Arm(ArmService),
}

/// How a model is served.
pub struct Service {
    /// What clients are told of the model.
    pub model: Description,
    /// To whoever runs it. Its bound is the queue's.
    pub jobs: mpsc::SyncSender<Job>,
    /// False while the model cannot answer.
    pub is_healthy: Arc<AtomicBool>,
    /// A shorter chunk is filled up to this many steps with ones that stay still.
    pub pad_to: usize,
}

/// The model, for a client's sake.
pub struct Description {
    /// One line.
    pub words: String,
    /// The side to which it squeezes a frame.
    pub image_size: usize,
    /// The point whose pixel its prompt holds.
    pub gripper_point: GripperPoint,
    /// The data set whose statistics scale its actions.
    pub unnorm_key: String,
    /// It is the demo model, and nobody has named it.
    pub is_for_simulator: bool,
}

/// A client's question.
pub struct Observation {
    /// Of any size.
    pub frame: RgbImage,
    /// The task, unchecked.
    pub instruction: String,
    /// The gripper's pixel in the frame squeezed to 224 × 224, if the client knows it.
    pub gripper: Option<[i32; 2]>,
    /// What the client dictates of the plan, unchecked.
    pub steer: Steer,
}

/// A question in the queue.
pub struct Job {
    /// What is asked.
    pub observation: Observation,
    /// Closed once the client has gone.
    pub reply: oneshot::Sender<Result<Served, Refusal>>,
}

/// A sound answer.
#[allow(missing_docs)]
pub struct Served {
    pub answer: Answer,
    pub text: String,
    pub tokens: Vec<Token>,
    pub forward_passes: usize,
    /// The pixel that the prompt held, if it holds one.
    pub gripper: Option<[i32; 2]>,
    pub timings: Timings,
}

/// Why a request gets no action, and the same in words.
#[derive(derive_more::Display)]
#[display("{_0}: {_1}")]
pub struct Refusal(pub Reason, pub String);

/// The kinds of [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum Reason {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    TooSlow,
    TooLarge,
    GripperLost,
    ParseFailure,
    AbsurdAction,
    Unavailable,
    Busy,
    Stopped,
}

impl Refusal {
    fn bad(words: impl ToString) -> Self {
        Self(Reason::BadRequest, words.to_string())
    }

    fn too_large(limit: usize) -> Self {
        let words = match limit >> 20 {
            0 => format!("a request may be {} KiB", limit >> 10),
            limit => format!("a request may be {limit} MiB; send a smaller image"),
        };
        Self(Reason::TooLarge, words)
    }

    fn unavailable() -> Self {
        Self(Reason::Unavailable, "the model's process is down; try again soon".into())
    }
}

impl Service {
    fn check_health(&self) -> Result<(), Refusal> {
        self.is_healthy.load(Ordering::Relaxed).then_some(()).ok_or_else(Refusal::unavailable)
    }

    async fn ask(&self, observation: Observation, seat: &Seat) -> Result<Served, Refusal> {
        self.check_health()?;
        let (reply, answered) = oneshot::channel();
        self.jobs.try_send(Job { observation, reply }).map_err(|error| match error {
            mpsc::TrySendError::Full(_) => {
                Refusal(Reason::Busy, "the queue is full; try again soon".into())
            }
            mpsc::TrySendError::Disconnected(_) => Refusal::unavailable(),
        })?;
        let _waiting = seat.wait();
        answered.await.unwrap_or_else(|_| Err(Refusal::unavailable()))
    }
}
