//! `tendon camera overlay`

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use image::RgbImage;
use serde_json::json;
use tendon::runner::camera::{self, FROZEN_AFTER};
use tendon::runner::rig::Rig;
use tendon::runner::sight::CameraCalibration;
use tendon_camera::{Feed, blend, read_image, view_shift};
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::IntervalStream;

use super::Output;

const FRAME_PERIOD: Duration = Duration::from_millis(100);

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
        let live = camera::snap(&args.camera)?;
        camera::save(&blend(&reference, &live), &out)?;
        let shift = view_shift(&reference, &live);
        return output
            .report(&json!({ "file": out.to_string_lossy(), "shift": shift }), advice(shift));
    }
    let feed = Feed::open(&args.camera)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(args.listen).await.with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", args.listen)
        })?;
        let url = format!("http://{}/", listener.local_addr()?);
        output.report(
            &json!({ "url": url }),
            format_args!("Open {url} in a browser. Ctrl-C ends this."),
        )?;
        let (sender, parts) = watch::channel(Vec::new());
        let routes = Router::new().route("/", get(move |headers| stream(headers, parts.clone())));
        tokio::select! {
            served = axum::serve(listener, routes) => Ok(served?),
            drawn = draw(&feed, &reference, sender, output) => drawn,
        }
    })
}

/// Blends frames until the camera fails, and says each second which way to turn it.
async fn draw(
    feed: &Feed,
    reference: &RgbImage,
    parts: watch::Sender<Vec<u8>>,
    output: &Output,
) -> anyhow::Result<()> {
    let mut said = String::new();
    for count in 0u64.. {
        ensure!(
            feed.age() < 4 * FROZEN_AFTER,
            "the camera gives no new picture; check its cable and its server"
        );
        if let Some(live) = feed.newest().and_then(|frame| frame.decode().ok()) {
            parts.send_replace(camera::stream_part(&blend(reference, &live)));
            let words = (count % 10 == 0).then(|| advice(view_shift(reference, &live)));
            if let Some(words) = words.filter(|words| *words != said) {
                output.note(&words);
                said = words;
            }
        }
        tokio::time::sleep(FRAME_PERIOD).await;
    }
    Ok(())
}

async fn stream(headers: HeaderMap, parts: watch::Receiver<Vec<u8>>) -> impl IntoResponse {
    // A web page that points its own name at this address must not get to watch the camera.
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_direct =
        |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if !host.is_some_and(|authority| is_direct(authority.host())) {
        return Err((StatusCode::FORBIDDEN, "Use the address in numbers, or localhost.\n"));
    }
    let mut interval = tokio::time::interval(FRAME_PERIOD);
    interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let parts =
        IntervalStream::new(interval).map(move |_| Ok::<_, Infallible>(parts.borrow().clone()));
    Ok(([(CONTENT_TYPE, camera::STREAM_TYPE)], Body::from_stream(parts)))
}

fn advice(shift: Option<[f64; 2]>) -> String {
    let Some([right, down]) = shift else {
        return "The two views are too different to compare; line them up by eye.".into();
    };
    // Turning towards the side that the scene has slid to brings it back.
    let turns: Vec<_> = [(right, ["left", "right"]), (down, ["up", "down"])]
        .into_iter()
        .filter(|(pixels, _)| pixels.abs() > 2.0)
        .map(|(pixels, ways)| {
            format!("{} by {:.0} pixels", ways[usize::from(pixels > 0.0)], pixels.abs())
        })
        .collect();
    match turns.is_empty() {
        true => "The views match to 2 pixels.".into(),
        false => format!("Turn the camera {}.", turns.join(", and ")),
    }
}
