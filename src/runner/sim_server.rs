//! The simulator in real time: servos on a pty, and the camera as MJPEG over HTTP.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use firmware_bridge::control_table::GOAL_PWM;
use serde_json::json;
use tendon_motion::arm::GRIPPER;
use tendon_motion::kinematics::tool_position;
use tendon_sim::{PlannedFault, PtyArm, World};
use tendon_tabletop::Verdict;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::MissedTickBehavior;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::IntervalStream;

use super::camera::{STREAM_TYPE, stream_part};

const FRAME_PERIOD: Duration = Duration::from_millis(66);

/// A server that is ready for clients. Dropping it removes its link.
pub struct SimServer {
    arm: Arc<PtyArm>,
    listener: TcpListener,
    link: PathBuf,
}

impl SimServer {
    /// Starts the arm, binds the camera's address, and only then makes `link`.
    pub fn start(world: World, link: &Path, listen: SocketAddr) -> anyhow::Result<Self> {
        ensure!(
            !link.exists(),
            "{} already exists; stop the server that uses it, or choose another --link",
            link.display()
        );
        if link.read_link().is_ok_and(|target| target.starts_with("/dev/pts")) {
            std::fs::remove_file(link)
                .with_context(|| format!("cannot replace the stale link {}", link.display()))?;
        }
        let listener = TcpListener::bind(listen).with_context(|| {
            format!("cannot listen on {listen}; choose another address with --listen")
        })?;
        listener.set_nonblocking(true)?;
        let arm = PtyArm::start(world).context("cannot open a pty")?;
        std::os::unix::fs::symlink(arm.path(), link).with_context(|| {
            format!("cannot make the link {}; choose a folder that you can write", link.display())
        })?;
        Ok(Self { arm: Arc::new(arm), listener, link: link.to_owned() })
    }

    /// The camera's URL.
    pub fn camera_url(&self) -> anyhow::Result<String> {
        Ok(format!("http://{}/", self.listener.local_addr()?))
    }

    /// Serves until a signal, staging each fault at its second and reporting each new verdict.
    pub fn serve(
        &self,
        mut faults: Vec<PlannedFault>,
        mut on_verdict: impl FnMut(Verdict),
    ) -> anyhow::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let routes = Router::new()
                .route("/state", get(state))
                .fallback(get(camera))
                .with_state(self.arm.clone());
            let listener = tokio::net::TcpListener::from_std(self.listener.try_clone()?)?;
            let supervise = async {
                let mut verdict = Verdict::Failure;
                loop {
                    tokio::time::sleep(FRAME_PERIOD).await;
                    let mut world = self.arm.world();
                    let second = world.now().as_secs();
                    faults
                        .extract_if(.., |planned| u64::from(planned.at) <= second)
                        .for_each(|planned| world.inject(planned.fault));
                    let latest = world.table.verdict();
                    drop(world);
                    if std::mem::replace(&mut verdict, latest) != latest {
                        on_verdict(latest);
                    }
                }
            };
            let [interrupt, terminate, hangup] =
                [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()]
                    .map(signal);
            let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
            tokio::select! {
                served = axum::serve(listener, routes) => served?,
                () = supervise => {}
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                _ = hangup.recv() => {}
            }
            Ok(())
        })
    }
}

impl Drop for SimServer {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.link);
    }
}

/// The word for a verdict in output.
pub fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Failure => "failure",
        Verdict::Half => "half",
        Verdict::Success => "success",
    }
}

/// The truth, for tests that judge a client from the arm's side.
async fn state(State(arm): State<Arc<PtyArm>>) -> impl IntoResponse {
    let world = arm.world();
    let (joints, servos, verdict) =
        (world.mechanics.joints, world.chain.servos.clone(), world.table.verdict());
    let finger_offset = world.mechanics.finger_offset();
    let (speeds, holding, writes) =
        (world.mechanics.speeds, world.table.held().is_some(), world.chain.writes_heard);
    drop(world);
    Json(json!({
        "joints": joints,
        "speeds": speeds,
        "finger_offset": finger_offset,
        "tool": <[f64; 3]>::from(tool_position(&joints)),
        "torque_on": servos.iter().map(|servo| servo.has_torque()).collect::<Vec<_>>(),
        "gripper_pwm": servos[GRIPPER].get(GOAL_PWM),
        "holding": holding,
        "writes": writes,
        "verdict": verdict_name(verdict),
    }))
}

async fn camera(State(arm): State<Arc<PtyArm>>) -> impl IntoResponse {
    let mut interval = tokio::time::interval(FRAME_PERIOD);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut part = Vec::new();
    let parts = IntervalStream::new(interval).map(move |_| {
        let mut world = arm.world();
        world.shot.frame_number += 1;
        let (table, state, shot, frozen) =
            (world.table.clone(), world.arm_state(), world.shot, world.camera_frozen_at.is_some());
        drop(world);
        // A frozen camera goes on serving its last picture.
        if !frozen || part.is_empty() {
            part = stream_part(&table.render(&state, &shot));
        }
        Ok::<_, Infallible>(part.clone())
    });
    ([(CONTENT_TYPE, STREAM_TYPE)], Body::from_stream(parts))
}
