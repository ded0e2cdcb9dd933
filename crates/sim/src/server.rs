//! The simulator in real time: servos on a pty, and the camera as MJPEG over HTTP.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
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
use tendon_runtime::{camera, http};
use tendon_tabletop::{Tabletop, Verdict};
use tokio::time::MissedTickBehavior;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::IntervalStream;

use crate::{Physics, PlannedFault, PtyArm, World};

const FRAME_PERIOD: Duration = Duration::from_millis(66);

/// A server that is ready for clients. Dropping it removes its link.
pub struct SimServer {
    arm: Arc<PtyArm>,
    listener: TcpListener,
    faults: Vec<PlannedFault>,
    /// What clients need to know.
    pub served: Served,
}

/// Where a server's arm and camera are, and its table's task.
#[derive(serde::Serialize, derive_more::Display)]
#[display("Port: {}\nCamera: {camera}\nTask: {task}", link.display())]
pub struct Served {
    link: PathBuf,
    camera: String,
    task: String,
}

impl SimServer {
    /// Starts the arm, binds the camera's address, and only then makes `link`.
    pub fn start(
        seed: u64,
        mut faults: Vec<PlannedFault>,
        link: &Path,
        listen: SocketAddr,
    ) -> anyhow::Result<Self> {
        if let Some(PlannedFault { fault, .. }) =
            faults.iter().find(|planned| !planned.fault.is_physical())
        {
            bail!(
                "{fault} happens in the client, not in the arm; inject it with `tendon run --sim --fault`"
            );
        }
        ensure!(
            !link.exists(),
            "{} already exists; stop the server that uses it, or choose another --link",
            link.display()
        );
        if link.read_link().is_ok_and(|target| target.starts_with("/dev/pts")) {
            std::fs::remove_file(link)
                .with_context(|| format!("cannot replace the stale link {}", link.display()))?;
        }
        let listener = http::listen(listen, "--listen")?;
        let mut world =
            World::new(Tabletop::new(seed), Physics::default(), seed).without_base_plate();
        faults
            .extract_if(.., |planned| planned.at == 0)
            .for_each(|planned| world.inject(planned.fault));
        let camera = format!("http://{}/", listener.local_addr()?);
        let served = Served { link: link.into(), camera, task: world.table.instruction() };
        let arm = PtyArm::start(world).context("cannot open a pty")?;
        std::os::unix::fs::symlink(arm.path(), link).with_context(|| {
            format!("cannot make the link {}; choose a folder that you can write", link.display())
        })?;
        Ok(Self { arm: Arc::new(arm), listener, faults, served })
    }

    /// Serves until a signal, staging each fault at its second and reporting each new verdict.
    pub fn serve(&mut self, mut on_verdict: impl FnMut(Verdict)) -> anyhow::Result<()> {
        let routes = Router::new()
            .route("/state", get(state))
            .fallback(get(camera))
            .with_state(self.arm.clone());
        let supervise = async {
            let mut verdict = Verdict::Failure;
            loop {
                tokio::time::sleep(FRAME_PERIOD).await;
                let mut world = self.arm.world();
                let second = world.now().as_secs();
                let due = self.faults.extract_if(.., |planned| u64::from(planned.at) <= second);
                due.for_each(|planned| world.inject(planned.fault));
                let latest = world.table.verdict();
                drop(world);
                if std::mem::replace(&mut verdict, latest) != latest {
                    on_verdict(latest);
                }
            }
        };
        http::block_until_signal(async {
            let listener = tokio::net::TcpListener::from_std(self.listener.try_clone()?)?;
            tokio::select! {
                served = axum::serve(listener, routes) => Ok(served?),
                never = supervise => never,
            }
        })
    }
}

impl Drop for SimServer {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.served.link);
    }
}

/// The truth, for tests that judge a client from the arm's side.
async fn state(State(arm): State<Arc<PtyArm>>) -> impl IntoResponse {
    let World { mechanics, chain, table, .. } = &*arm.world();
    Json(json!({
        "joints": mechanics.joints,
        "speeds": mechanics.speeds,
        "finger_offset": mechanics.finger_offset(),
        "tool": <[f64; 3]>::from(tool_position(&mechanics.joints)),
        "torque_on": chain.servos.iter().map(|servo| servo.has_torque()).collect::<Vec<_>>(),
        "gripper_pwm": chain.servos[GRIPPER].get(GOAL_PWM),
        "holding": table.held().is_some(),
        "writes": chain.writes_heard,
        "verdict": table.verdict().to_string(),
    }))
}

async fn camera(State(arm): State<Arc<PtyArm>>) -> impl IntoResponse {
    let mut interval = tokio::time::interval(FRAME_PERIOD);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut part = Vec::new();
    let parts = IntervalStream::new(interval).map(move |_| {
        let mut world = arm.world();
        world.shot.frame_number += 1;
        let table = world.table.clone();
        let state = world.arm_state();
        let shot = world.shot;
        let frozen = world.camera_frozen_at.is_some();
        drop(world);
        // A frozen camera goes on serving its last picture.
        if !frozen || part.is_empty() {
            let jpeg = camera::jpeg(&table.render(&state, &shot));
            let header = format!(
                "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n",
                jpeg.len()
            );
            part = [header.as_bytes(), &jpeg, b"\r\n"].concat();
        }
        Ok::<_, Infallible>(part.clone())
    });
    ([(CONTENT_TYPE, "multipart/x-mixed-replace; boundary=frame")], Body::from_stream(parts))
}
