//! `tendon camera overlay`

mod status;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::uri::Authority;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Json, Router, middleware};
use image::RgbImage;
use serde_json::json;
use tendon::runner::camera::{self, FROZEN_AFTER, PictureFile};
use tendon::runner::rig::Rig;
use tendon::runner::sight::CameraCalibration;
use tendon_camera::{Feed, blend, read_image};
use tokio::sync::watch;

use super::Output;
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

#[derive(clap::Args)]
pub struct Args {
    /// A V4L2 device, or an MJPEG stream over HTTP
    #[arg(long, value_name = "DEVICE|URL")]
    camera: String,
    /// The frame to match, such as one from the training data [default: the view at calibration]
    #[arg(long, value_name = "IMAGE")]
    reference: Option<PathBuf>,
    /// The rig whose view at calibration to match [default: ~/.config/tendon/rig.toml]
    #[arg(long, value_name = "FILE", conflicts_with = "reference")]
    rig: Option<PathBuf>,
    /// Save one overlay as .png or .jpg, instead of serving it to a browser
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Where to serve it. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8082", conflicts_with = "out")]
    listen: SocketAddr,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<()> {
    let reference = match args.reference {
        Some(path) => read_image(path)?,
        None => read_image(CameraCalibration::reference_path(
            &args.rig.unwrap_or_else(Rig::default_path),
        ))
        .context(
            "no view was saved at calibration; run `tendon calibrate camera`, or give --reference",
        )?,
    };
    if let Some(out) = args.out {
        let file = PictureFile::check(&out)?;
        let live = camera::snap(&args.camera)?;
        file.save(&blend(&reference, &live))?;
        let status = Status::of(&reference, &live);
        let mut fields = json!(status);
        fields["file"] = json!(out.to_string_lossy());
        return output.report(&fields, status.words());
    }
    let feed = camera::open_feed(&args.camera)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(args.listen).await.with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", args.listen)
        })?;
        let url = format!("http://{}/", listener.local_addr()?);
        output.report(
            &json!({ "url": url }),
            format_args!("Open {url} in a browser. Ctrl-C ends this."),
        )?;
        let (sender, views) = watch::channel(None);
        let routes = Router::new()
            .route("/", get(Html(include_str!("page.html"))))
            .route("/status", get(serve_status))
            .route("/view.jpg", get(serve_picture))
            .layer(middleware::map_request(refuse_other_names))
            .with_state(views);
        tokio::select! {
            served = axum::serve(listener, routes) => Ok(served?),
            drawn = draw(&feed, &reference, sender, output) => drawn,
        }
    })
}

/// Blends frames until the camera fails, and prints the advice whenever it changes.
async fn draw(
    feed: &Feed,
    reference: &RgbImage,
    views: watch::Sender<Option<View>>,
    output: &Output,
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
            if said.replace(status.clone()).is_none_or(|said| said.words() != status.words()) {
                output.note(status.words());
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
