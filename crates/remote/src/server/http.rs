//! One connection's HTTP: the health check, `POST /act`, and the way to a WebSocket.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::Json;
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{RETRY_AFTER, UPGRADE, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::{
    Access, MAX_REQUEST_BYTES, Offer, Reason, Refusal, Seat, Service, arm, guard, messages,
    websocket,
};
use crate::Stream;
use crate::array::pack_f64;
use crate::value::{Format, Value};

/// For a handshake, for a request's head, and for its body.
pub const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 << 10;

/// What a WebSocket will be about.
enum Talk<'a> {
    Model(&'a Service),
    Arm(arm::Turn),
}

pub async fn converse(stream: Stream, access: &Access, offer: &Offer, seat: &Seat) {
    let upgrade = tokio::sync::Mutex::new(None);
    let respond = service_fn(|request| async {
        let response = route(request, access, offer, seat, &upgrade).await;
        Ok::<_, Infallible>(response.unwrap_or_else(refuse))
    });
    // A client that breaks off concerns nobody else.
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), respond)
        .with_upgrades()
        .await;
    if let Some((upgrade, talk)) = upgrade.into_inner()
        && let Ok(stream) = upgrade.await
    {
        let stream = Box::new(TokioIo::new(stream));
        let _ = match talk {
            Talk::Model(service) => websocket::converse(stream, service, seat).await,
            Talk::Arm(turn) => arm::converse(stream, turn, seat).await,
        };
    }
}

async fn route<'a>(
    mut request: Request<Incoming>,
    access: &Access,
    offer: &'a Offer,
    seat: &Seat,
    upgrade: &tokio::sync::Mutex<Option<(OnUpgrade, Talk<'a>)>>,
) -> Result<Response, Refusal> {
    guard::check_source(access, request.headers())?;
    let model = if let Offer::Model(service) = offer { Some(service) } else { None };
    // The second is the name that vla-eval asks for.
    let is_health = ["/healthz", "/health"].contains(&request.uri().path());
    if matches!(*request.method(), Method::GET | Method::HEAD) && is_health {
        return model.map_or(Ok(()), Service::check_health).map(|()| Response::new("OK\n".into()));
    }
    guard::check_key(access, request.headers())?;
    model.map_or(Ok(()), |service| guard::check_arm(service, request.headers()))?;
    let is_act = request.method() == Method::POST && request.uri().path() == "/act";
    if let Some(service) = model.filter(|_| is_act) {
        let body = read(request.into_body()).await?;
        act(body, service, seat).await.map(|reply| Json(reply).into_response())
    } else if request.headers().contains_key(UPGRADE) {
        let response =
            create_response_with_body(&request, axum::body::Body::empty).map_err(Refusal::bad)?;
        let talk = match offer {
            Offer::Model(service) => Talk::Model(service),
            Offer::Arm(service) => Talk::Arm(service.admit().await?),
        };
        *upgrade.lock().await = Some((hyper::upgrade::on(&mut request), talk));
        Ok(response)
    } else {
        let others = if model.is_some() { "POST /act, " } else { "" };
        Err(Refusal(Reason::NotFound, format!("use {others}GET /healthz or a WebSocket")))
    }
}

async fn read(body: Incoming) -> Result<Bytes, Refusal> {
    if body.size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return Err(Refusal::too_large(MAX_REQUEST_BYTES));
    }
    match tokio::time::timeout(PATIENCE, Limited::new(body, MAX_REQUEST_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err(Refusal::too_large(MAX_REQUEST_BYTES))
        }
        Ok(Err(error)) => Err(Refusal::bad(error)),
        Err(_) => Err(Refusal(Reason::TooSlow, format!("the request took over {PATIENCE:?}"))),
    }
}

async fn act(body: Bytes, service: &Service, seat: &Seat) -> Result<Value, Refusal> {
    let received = Instant::now();
    let mut request = messages::decode(&body, Format::Json)?;
    // For clients without json-numpy's patch, OpenVLA takes and gives JSON within JSON.
    let inner = request.get("encoded").and_then(Value::text);
    let is_nested = inner.is_some();
    if let Some(inner) = inner {
        request = messages::decode(inner.as_bytes(), Format::Json)?;
    }
    let wants_chunk = request.get("chunk") == Some(&Value::Bool(true));
    let observation = messages::observation(service, &request)?;
    drop((body, request));

    let served = service.ask(observation, seat).await?;
    let reply = match wants_chunk {
        true => messages::answer(service, &served, Format::Json, received),
        false => pack_f64(Format::Json, &[7], &served.answer.actions[0].0),
    };
    Ok(match is_nested {
        true => Value::Text(String::from_utf8_lossy(&reply.encode(Format::Json)).into()),
        false => reply,
    })
}

fn refuse(Refusal(reason, message): Refusal) -> Response {
    let status = match reason {
        Reason::BadRequest => StatusCode::BAD_REQUEST,
        Reason::Unauthorized => StatusCode::UNAUTHORIZED,
        Reason::Forbidden => StatusCode::FORBIDDEN,
        Reason::NotFound => StatusCode::NOT_FOUND,
        Reason::TooSlow => StatusCode::REQUEST_TIMEOUT,
        Reason::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Reason::GripperLost | Reason::ParseFailure | Reason::AbsurdAction => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        Reason::Unavailable | Reason::Busy => StatusCode::SERVICE_UNAVAILABLE,
        Reason::Stopped => StatusCode::CONFLICT,
    };
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Api-Key")]),
        StatusCode::SERVICE_UNAVAILABLE => Some([(RETRY_AFTER, "1")]),
        _ => None,
    };
    let body = json!({ "error": reason.to_string(), "message": message });
    (status, advice, Json(body)).into_response()
}
