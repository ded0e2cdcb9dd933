//! The live view over a reference frame, to put a camera back where it was.

mod status;

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::uri::Authority;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Json, Router, middleware};
use image::RgbImage;
use serde::Serialize;
use tendon_camera::{CameraStream, blend};
use tokio::sync::watch;

use crate::camera::{self, FROZEN_AFTER, PictureFile};
use crate::http;
use status::Status;

const FRAME_PERIOD: Duration = Duration::from_millis(100);
/// Comparing two views costs far more than blending them.
const FRAMES_PER_STATUS: u64 = 5;

/// What the page shows. There is none while the camera gives no new picture.
struct View {
    jpeg: Vec<u8>,
    status: Status,
}

type Views = watch::Receiver<Option<View>>;

/// One overlay, saved.
#[derive(Serialize, derive_more::Display)]
#[display("{status}")]
pub struct SavedOverlay {
    #[serde(flatten)]
    status: Status,
    file: String,
}

/// Saves the view of the camera at `source` over `reference`.
pub fn save(source: &str, reference: &RgbImage, path: &Path) -> anyhow::Result<SavedOverlay> {
    let file = PictureFile::check(path)?;
    let live = camera::snap(source)?;
    file.save(&blend(reference, &live))?;
    Ok(SavedOverlay { status: Status::of(reference, &live), file: path.display().to_string() })
}

/// Serves the same to a browser, until the camera fails. `announce` is given the page's URL.
pub fn serve(
    source: &str,
    reference: &RgbImage,
    address: SocketAddr,
    announce: impl FnOnce(&str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let feed = camera::open_stream(source)?;
    let listener = http::listen(address, "--listen")?;
    announce(&format!("http://{}/", listener.local_addr()?))?;
    let (sender, views) = watch::channel(None);
    let routes = Router::new()
        .route("/", get(Html(include_str!("page.html"))))
        .route("/status", get(serve_status))
        .route("/view.jpg", get(serve_picture))
        .layer(middleware::map_request(refuse_other_names))
        .with_state(views);
    http::block_on(async {
        tokio::select! {
            served = axum::serve(tokio::net::TcpListener::try_from(listener)?, routes) => Ok(served?),
            drawn = draw(&feed, reference, sender) => drawn,
        }
    })
}

/// Blends frames until the camera fails, and logs the advice whenever it changes.
async fn draw(
    feed: &CameraStream,
    reference: &RgbImage,
    views: watch::Sender<Option<View>>,
) -> anyhow::Result<()> {
    let mut said: Option<Status> = None;
    for count in 0u64.. {
        let failure = feed.failure();
        ensure!(
            failure.is_none() && feed.age() < 4 * FROZEN_AFTER,
            "the camera gives no new picture{}; check its cable and its server",
            failure.map(|failure| format!(" ({failure})")).unwrap_or_default()
        );
        if feed.age() >= FROZEN_AFTER {
            views.send_replace(None);
        } else if let Some(live) = feed.newest().and_then(|frame| frame.decode().ok()) {
            let recent = said.clone().filter(|_| count % FRAMES_PER_STATUS != 0);
            let status = recent.unwrap_or_else(|| Status::of(reference, &live));
            let before = said.replace(status.clone());
            if before.is_none_or(|before| before.to_string() != status.to_string()) {
                tracing::info!("{status}");
            }
            views.send_replace(Some(View { jpeg: camera::jpeg(&blend(reference, &live)), status }));
        }
        tokio::time::sleep(FRAME_PERIOD).await;
    }
    Ok(())
}

async fn serve_status(State(views): State<Views>) -> impl IntoResponse {
    let status = views.borrow().as_ref().map(|view| Json(view.status.clone()));
    status.ok_or(StatusCode::SERVICE_UNAVAILABLE)
}

async fn serve_picture(State(views): State<Views>) -> impl IntoResponse {
    let jpeg = views.borrow().as_ref().map(|view| view.jpeg.clone());
    jpeg.map(|jpeg| ([(CONTENT_TYPE, "image/jpeg")], jpeg)).ok_or(StatusCode::SERVICE_UNAVAILABLE)
}

/// A web page that points its own name at this address must not get to watch the camera.
async fn refuse_other_names(request: Request) -> Result<Request, (StatusCode, &'static str)> {
    let host = request.headers().get(HOST);
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_direct =
        |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    match host.is_some_and(|authority| is_direct(authority.host())) {
        true => Ok(request),
        false => Err((StatusCode::FORBIDDEN, "Use the address in numbers, or localhost.\n")),
    }
}
