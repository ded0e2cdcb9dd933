//! openpi's protocol: the server's metadata, then one msgpack map each way for every question.

use futures_util::{SinkExt, StreamExt};
use hyper::StatusCode;
use hyper::body::Bytes;
use tendon_policy::RemoteFault;
use tokio_tungstenite::client_async_with_config;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::error::CapacityError;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::errand::{Errand, News};
use super::link;
use super::replies::{self, Greeting};
use super::request::{Failure, MAX_REPLY_BYTES, too_large};
use crate::value::Format;
use crate::{Socket, websocket_limits};

/// Room for the most and largest pictures that a policy file can ask for.
const MAX_UNSENT_BYTES: usize = 16 << 20;

/// Until it fails, or there can be no more questions.
pub async fn converse(Errand { options, questions, news }: &mut Errand) -> Result<(), Failure> {
    let url = format!("{}{}", options.address, options.address.path_and_query);
    let mut request = url.into_client_request().map_err(failure)?;
    link::introduce(options, request.headers_mut());
    let stream = link::connect(options).await?;
    let limits = websocket_limits(MAX_REPLY_BYTES, MAX_UNSENT_BYTES);
    let (mut socket, _) =
        client_async_with_config(request, stream, Some(limits)).await.map_err(failure)?;

    let greeting = Greeting::read(&replies::decode(&receive(&mut socket).await?, Format::Msgpack)?);
    options.layout.image_size = options.layout.image_size.or(greeting.image_size);
    let _ = news.send(News::Connected(greeting));
    loop {
        // Reading while idle answers pings, and notices a dropped link while the arm still moves.
        let asked = tokio::select! {
            biased;
            message = receive(&mut socket) => {
                message?;
                // It would be taken for the answer about the next frame.
                return Err((RemoteFault::Malformed, "it answered without being asked".into()));
            }
            asked = questions.recv() => asked,
        };
        let Some(asked) = asked else { return Ok(()) };
        let observation =
            options.layout.observation(Format::Msgpack, &asked.frame, &asked.question);
        socket.send(observation.encode(Format::Msgpack).into()).await.map_err(failure)?;
        let reply = replies::decode(&receive(&mut socket).await?, Format::Msgpack)?;
        let _ = news.send(News::Answered(replies::read(options, &reply, &asked)?));
    }
}

async fn receive(socket: &mut Socket) -> Result<Bytes, Failure> {
    loop {
        match socket.next().await.transpose().map_err(failure)? {
            Some(Message::Binary(bytes)) => return Ok(bytes),
            Some(Message::Text(text)) => return Err(replies::error(&text)),
            Some(Message::Close(Some(frame))) => {
                let problem = format!("it closed the connection: {} {}", frame.code, frame.reason);
                return Err((RemoteFault::Disconnected, problem));
            }
            Some(Message::Close(None)) | None => return Err(failure(Error::ConnectionClosed)),
            Some(Message::Ping(_) | Message::Pong(_) | Message::Frame(_)) => {}
        }
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Capacity(CapacityError::MessageTooLong { .. }) => too_large(),
        Error::Http(reply) => {
            let words: &[u8] = match (reply.status(), reply.body()) {
                (StatusCode::FORBIDDEN, Some(body)) if !body.is_empty() => body,
                _ => b"check the URL's path, and use http:// for a server of OpenVLA's kind",
            };
            link::declined(reply.status(), words)
        }
        error => link::lost("the connection was lost", &error),
    }
}
