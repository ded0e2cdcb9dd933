//! One client of openpi's protocol. An error is a text message, and the client may then ask again.

use std::time::Instant;

use futures_util::{SinkExt, StreamExt};
use hyper::body::Bytes;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::{MAX_REQUEST_BYTES, Refusal, Seat, Service, messages};
use crate::value::Format;
use crate::{Stream, websocket_limits};

/// Many times the longest reply.
const MAX_UNSENT_BYTES: usize = 1 << 20;

type Socket = WebSocketStream<Box<dyn Stream>>;

/// Until the client goes.
pub async fn converse(
    stream: Box<dyn Stream>,
    service: &Service,
    seat: &Seat,
) -> Result<(), Error> {
    let limits = websocket_limits(MAX_REQUEST_BYTES, MAX_UNSENT_BYTES);
    let mut socket = Socket::from_raw_socket(stream, Role::Server, Some(limits)).await;
    socket.send(messages::metadata(service).encode(Format::Msgpack).into()).await?;
    let mut early = None;
    loop {
        let request = match early.take() {
            Some(request) => request,
            None => receive(&mut socket).await?,
        };
        let mut answering = std::pin::pin!(answer(request, service, seat));
        // Reading meanwhile answers pings, and withdraws the question of a client that has gone.
        let reply = loop {
            tokio::select! {
                biased;
                reply = &mut answering => break reply,
                next = receive(&mut socket), if early.is_none() => early = Some(next?),
            }
        };
        socket.send(reply.unwrap_or_else(refuse)).await?;
    }
}

async fn answer(request: Bytes, service: &Service, seat: &Seat) -> Result<Message, Refusal> {
    let received = Instant::now();
    let observation =
        messages::observation(service, &messages::decode(&request, Format::Msgpack)?)?;
    drop(request);
    let served = service.ask(observation, seat).await?;
    Ok(messages::answer(service, &served, Format::Msgpack, received).encode(Format::Msgpack).into())
}

async fn receive(socket: &mut Socket) -> Result<Bytes, Error> {
    loop {
        match socket.next().await.ok_or(Error::ConnectionClosed)? {
            Ok(message @ (Message::Binary(_) | Message::Text(_))) => return Ok(message.into_data()),
            Ok(_) => {}
            Err(error @ Error::Capacity(_)) => {
                socket.send(refuse(Refusal::too_large())).await?;
                socket.close(Some(CloseFrame { code: CloseCode::Size, reason: "".into() })).await?;
                return Err(error);
            }
            Err(error) => return Err(error),
        }
    }
}

fn refuse(Refusal(reason, message): Refusal) -> Message {
    format!("{}: {message}", reason.describe().0).into()
}
