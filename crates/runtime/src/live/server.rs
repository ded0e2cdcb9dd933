//! The live page's HTTP server.
//!
//! Every path begins with a secret, which keeps out other users of this machine and any site that
//! points its own name at it. Requests that a browser makes for another origin are refused even so.

use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use image::RgbImage;
use tendon_motion::safety::Cause;
use tendon_record::page;
use tokio::sync::watch;

use super::status::{Shared, lock};
use crate::http;

type Page = State<Arc<Mutex<Shared>>>;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// How long the program's end waits for open pages to hear of it, and then for the reply to leave.
const FAREWELL_WITHIN: Duration = Duration::from_millis(500);
const SEND_TIME: Duration = Duration::from_millis(50);

pub struct Server {
    pub url: String,
    /// Each open page holds a request to `/end`, and with it a receiver of this.
    has_ended: watch::Sender<bool>,
}

impl Server {
    pub fn start(address: SocketAddr, shared: Arc<Mutex<Shared>>) -> anyhow::Result<Self> {
        let listener = http::listen(address, "--view=ADDRESS")?;
        let mut secret = [0; 16];
        std::fs::File::open("/dev/urandom")?.read_exact(&mut secret)?;
        let root = format!("/{:032x}/", u128::from_le_bytes(secret));
        let url = format!("http://{}{root}", listener.local_addr()?);

        let has_ended = watch::Sender::new(false);
        let ending = has_ended.clone();
        let script = [page::COMMON_SCRIPT, include_str!("live.js")].concat();
        let style = [page::COMMON_STYLE, include_str!("live.css")].concat();
        let routes = Router::new()
            .route("/", get(Html(include_str!("live.html"))))
            .route("/live.js", get(([(header::CONTENT_TYPE, "text/javascript")], script)))
            .route("/live.css", get(([(header::CONTENT_TYPE, "text/css")], style)))
            .route("/status", get(status))
            .route("/end", get(move |page| end(page, ending.subscribe())))
            .route("/camera", get(camera))
            .route("/frame", get(|page: Page| jpeg(move || lock(&page).frame.clone())))
            .route("/wrist", get(|page: Page| jpeg(move || lock(&page).wrist_frame.clone())))
            .route("/ghost", get(|page: Page| jpeg(move || lock(&page).ghost.clone())))
            .route("/stop", post(stop));
        let routes = Router::new().nest(&root, routes).layer(middleware::from_fn(guard));

        let routes = routes.with_state(shared);
        std::thread::spawn(|| {
            http::block_on(async {
                Ok(axum::serve(tokio::net::TcpListener::try_from(listener)?, routes).await?)
            })
        });
        Ok(Self { url, has_ended })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let was_watched = self.has_ended.receiver_count() > 0;
        self.has_ended.send_replace(true);
        let start = Instant::now();
        while self.has_ended.receiver_count() > 0 && start.elapsed() < FAREWELL_WITHIN {
            std::thread::sleep(Duration::from_millis(1));
        }
        if was_watched {
            std::thread::sleep(SEND_TIME);
        }
    }
}

async fn guard(request: Request, next: Next) -> Response {
    let mut response = match is_own(request.headers()) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, "Open this address directly.").into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Whether the request is from the page itself, the address bar, or a program that is no browser.
fn is_own(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    text("sec-fetch-site").is_none_or(|site| matches!(site, "same-origin" | "none"))
        && text("origin").is_none_or(|origin| {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host"))
        })
}

async fn status(page: Page) -> Response {
    let status = lock(&page).status();
    Json(status).into_response()
}

/// The last status. A held request reaches a page even in a tab whose timers are slowed.
async fn end(page: Page, mut has_ended: watch::Receiver<bool>) -> Response {
    let _ = has_ended.wait_for(|has_ended| *has_ended).await;
    status(page).await
}

async fn stop(page: Page) -> StatusCode {
    lock(&page).stop.stop(Cause::StopKey);
    tracing::warn!("The live page's stop button was pressed.");
    StatusCode::NO_CONTENT
}

/// The camera's own bytes where it compresses them, so that watching costs no decoding.
async fn camera(page: Page) -> Response {
    let feed = lock(&page).feed.clone();
    let Some(frame) = feed.and_then(|feed| feed.newest()) else { return picture(None) };
    match frame.compressed() {
        Some(bytes) => picture(Some(bytes.to_vec())),
        None => jpeg(move || frame.decode().ok().map(Arc::new)).await,
    }
}

/// Encodes on another thread, so that a stop never queues behind a picture.
async fn jpeg(pixels: impl FnOnce() -> Option<Arc<RgbImage>> + Send + 'static) -> Response {
    let encoded = tokio::task::spawn_blocking(move || page::jpeg(&*pixels()?).ok());
    picture(encoded.await.ok().flatten())
}

fn picture(bytes: Option<Vec<u8>>) -> Response {
    match bytes {
        Some(bytes) => ([(header::CONTENT_TYPE, "image/jpeg")], bytes).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    }
}
