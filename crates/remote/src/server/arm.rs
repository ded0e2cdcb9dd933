//! The arm server's protocol: one msgpack map each way for every request, over a WebSocket.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::SinkExt;
use image::RgbImage;
use serde::Serialize;
use tendon_motion::control::STEP_SECONDS;
use tendon_types::{Action, ToolState};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::{Reason, Refusal, Seat, websocket};
use crate::value::{Format, Value};
use crate::{Socket, Stream, array};

/// Goes up whenever an older client would misread a reply.
const PROTOCOL: i64 = 1;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// Room for two 4K frames.
const MAX_UNSENT_BYTES: usize = 64 << 20;
/// A client that has just closed its connection may open the next before we have noticed.
const HANDOVER: Duration = Duration::from_millis(500);
/// A client's machine that answers no ping for this long has gone, and gives up its place.
const PING_EVERY: Duration = Duration::from_secs(10);

/// Where a step or a move leads.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// A displacement, as Bridge's actions are.
    By(Action),
    /// A Bridge state.
    Pose(ToolState),
    /// Six joint angles, and the gripper's opening.
    Joints([f64; 6], f64),
}

/// What a client asks for. Its numbers are finite, and otherwise unchecked.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum ArmRequest {
    Observe,
    /// With `seconds`, the reply does not wait for the move's end.
    Step {
        target: Target,
        seconds: Option<f64>,
    },
    GoTo(Target),
    Reset {
        seed: Option<u64>,
        instruction: Option<String>,
    },
    Park,
}

/// What every request is answered with.
#[derive(Default, Serialize)]
#[allow(missing_docs)]
pub struct ArmReply {
    /// Seconds on the arm's clock.
    pub time: f64,
    pub state: ToolState,
    pub joints: [f64; 6],
    /// What has held the arm back since the last reply, in words.
    pub limited: Vec<String>,
    /// The cause of a latched stop.
    pub stopped: Option<&'static str>,
    pub instruction: String,
    /// Whether the simulator's judge finds the task done.
    pub success: bool,
    pub simulated: bool,
    #[serde(skip)]
    pub image: Option<Arc<RgbImage>>,
    #[serde(skip)]
    pub wrist_image: Option<Arc<RgbImage>>,
}

/// For whoever holds the arm.
#[allow(missing_docs)]
pub enum ArmJob {
    Asked(ArmRequest, oneshot::Sender<Result<ArmReply, Refusal>>),
    /// The client has gone.
    Left,
}

/// Passes one client's requests on, one at a time.
pub struct ArmService {
    jobs: mpsc::Sender<ArmJob>,
    place: Arc<Mutex<()>>,
}

/// The one client's place. Giving it up tells the arm.
pub(super) struct Turn {
    jobs: mpsc::Sender<ArmJob>,
    _place: OwnedMutexGuard<()>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.jobs.send(ArmJob::Left);
    }
}

impl ArmService {
    /// A client waits for each reply, so at most one request is ever in `jobs`.
    pub fn new(jobs: mpsc::Sender<ArmJob>) -> Self {
        Self { jobs, place: Arc::default() }
    }

    pub(super) async fn admit(&self) -> Result<Turn, Refusal> {
        let place = timeout(HANDOVER, self.place.clone().lock_owned()).await;
        let busy = |_| Refusal(Reason::Busy, "another client has the arm; close it first".into());
        Ok(Turn { _place: place.map_err(busy)?, jobs: self.jobs.clone() })
    }
}

/// Until the client goes.
pub(super) async fn converse(stream: Stream, turn: Turn, seat: &Seat) -> Result<(), Error> {
    let _keeps_its_place = seat.wait();
    let mut socket = websocket::open(stream, MAX_REQUEST_BYTES, MAX_UNSENT_BYTES).await;
    let greeting = [("server", "tendon-arm".into()), ("protocol", Value::Integer(PROTOCOL))];
    socket.send(Value::map(greeting).encode(Format::Msgpack).into()).await?;
    loop {
        let request = receive(&mut socket).await?;
        let reply = answer(&request, &turn).await.unwrap_or_else(websocket::refuse);
        timeout(PING_EVERY, socket.send(reply)).await.map_err(|_| Error::ConnectionClosed)??;
    }
}

async fn receive(socket: &mut Socket) -> Result<hyper::body::Bytes, Error> {
    let mut is_overdue = false;
    loop {
        match timeout(PING_EVERY, websocket::next(socket)).await {
            Ok(message) => match message? {
                Some(request) => return Ok(request),
                None => is_overdue = false,
            },
            Err(_) if is_overdue => return Err(Error::ConnectionClosed),
            Err(_) => {
                is_overdue = true;
                socket.send(Message::Ping(Default::default())).await?;
            }
        }
    }
}

async fn answer(bytes: &[u8], turn: &Turn) -> Result<Message, Refusal> {
    let request = Value::decode(bytes, Format::Msgpack).and_then(|request| read(&request));
    let request = request.map_err(Refusal::bad)?;
    let (reply, answered) = oneshot::channel();
    let _ = turn.jobs.send(ArmJob::Asked(request, reply));
    let gone = |_| Refusal(Reason::Unavailable, "the arm's server is closing".into());
    let reply = answered.await.map_err(gone)??;
    let mut fields = Value::from_json(serde_json::json!(reply));
    for (key, image) in [("image", reply.image), ("wrist_image", reply.wrist_image)] {
        let pack = |image: Arc<RgbImage>| {
            let shape = [image.height() as usize, image.width() as usize, 3];
            array::pack_with_text_keys("|u1", &shape, Arc::unwrap_or_clone(image).into_raw())
        };
        fields = fields.with(key, image.map_or(Value::Nil, pack));
    }
    Ok(fields.encode(Format::Msgpack).into())
}

fn read(request: &Value) -> Result<ArmRequest, String> {
    Ok(match request.get("do").and_then(Value::text).unwrap_or_default() {
        "observe" => ArmRequest::Observe,
        "step" => ArmRequest::Step { target: target(request)?, seconds: step_seconds(request)? },
        "go_to" => ArmRequest::GoTo(target(request)?),
        "reset" => {
            let seed = |seed: &Value| seed.count().ok_or("`seed` must be a whole number from 0");
            let text =
                |text: &Value| text.text().map(Into::into).ok_or("`instruction` must be text");
            ArmRequest::Reset {
                seed: request.get("seed").map(seed).transpose()?.map(|seed| seed as u64),
                instruction: request.get("instruction").map(text).transpose()?,
            }
        }
        "park" => ArmRequest::Park,
        _ => return Err("`do` must be observe, step, go_to, reset or park".into()),
    })
}

fn target(request: &Value) -> Result<Target, String> {
    let mut given =
        ["by", "pose", "joints"].into_iter().filter_map(|key| Some((key, request.get(key)?)));
    let (Some((key, value)), None) = (given.next(), given.next()) else {
        return Err("give one of `by`, `pose` and `joints`".into());
    };
    let values @ [joints @ .., opening] = array::finite::<7>(value)
        .ok_or_else(|| format!("`{key}` must be seven finite numbers, the last for the gripper"))?;
    Ok(match key {
        "by" => Target::By(Action(values)),
        "pose" => Target::Pose(ToolState(values)),
        _ => Target::Joints(joints, opening),
    })
}

fn step_seconds(request: &Value) -> Result<Option<f64>, String> {
    let seconds = |rate| match array::numbers(rate)?.values[..] {
        [rate] if STEP_SECONDS.contains(&rate.recip()) => Ok(rate.recip()),
        _ => Err("`rate` must be 1 to 50 steps a second".to_owned()),
    };
    request.get("rate").map(seconds).transpose()
}
