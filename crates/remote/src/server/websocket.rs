//! One client of a model, in openpi's protocol or vla-eval's. After an error it may ask again.

use std::time::Instant;

use futures_util::{SinkExt, StreamExt};
use hyper::body::Bytes;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::{MAX_REQUEST_BYTES, Refusal, Seat, Service, messages, vla_eval};
use crate::value::{Format, Value};
use crate::{Socket, Stream, websocket_limits};

/// Many times the longest reply.
const MAX_UNSENT_BYTES: usize = 1 << 20;

pub async fn open(stream: Stream, max_bytes: usize, max_unsent_bytes: usize) -> Socket {
    let limits = websocket_limits(max_bytes, max_unsent_bytes);
    Socket::from_raw_socket(stream, Role::Server, Some(limits)).await
}

/// Until the client goes.
pub async fn converse(stream: Stream, service: &Service, seat: &Seat) -> Result<(), Error> {
    let mut socket = open(stream, MAX_REQUEST_BYTES, MAX_UNSENT_BYTES).await;
    let greeting = vla_eval::with_hello(messages::metadata(service));
    socket.send(greeting.encode(Format::Msgpack).into()).await?;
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
        if let Some(reply) = reply.transpose() {
            socket.send(reply.unwrap_or_else(refuse)).await?;
        }
    }
}

/// `None` for a message that gets no reply.
async fn answer(bytes: Bytes, service: &Service, seat: &Seat) -> Result<Option<Message>, Refusal> {
    let received = Instant::now();
    let request = messages::decode(&bytes, Format::Msgpack)?;
    drop(bytes);
    let reply = match vla_eval::type_of(&request) {
        Some("observation") => {
            let seq = request.get("seq").and_then(Value::count).unwrap_or_default();
            let observation = vla_eval::observation(&request).map_err(Refusal::bad);
            drop(request);
            let served = async { service.ask(observation?, seat).await }.await;
            vla_eval::reply(served, Value::Integer(seq as i64))
        }
        // Each question stands alone, so episodes mean nothing here.
        Some(_) => return Ok(None),
        None => {
            let observation = messages::observation(service, &request)?;
            drop(request);
            let served = service.ask(observation, seat).await?;
            messages::answer(service, &served, Format::Msgpack, received)
        }
    };
    Ok(Some(reply.encode(Format::Msgpack).into()))
}

async fn receive(socket: &mut Socket) -> Result<Bytes, Error> {
    loop {
        if let Some(request) = next(socket).await? {
            return Ok(request);
        }
    }
}

/// The next request, or `None` for any other sign of life.
pub async fn next(socket: &mut Socket) -> Result<Option<Bytes>, Error> {
    match socket.next().await.ok_or(Error::ConnectionClosed)? {
        Ok(message @ (Message::Binary(_) | Message::Text(_))) => Ok(Some(message.into_data())),
        Ok(_) => Ok(None),
        Err(error @ Error::Capacity(_)) => {
            let limit = socket.get_config().max_message_size.unwrap_or_default();
            socket.send(refuse(Refusal::too_large(limit))).await?;
            socket.close(Some(CloseFrame { code: CloseCode::Size, reason: "".into() })).await?;
            Err(error)
        }
        Err(error) => Err(error),
    }
}

pub fn refuse(refusal: Refusal) -> Message {
    refusal.to_string().into()
}
