//! The gate as a service: one client at a time observes the arm and moves it, within the rig's limits.

mod attendant;
mod recordings;
mod steps;

use std::net::TcpListener;
use std::rc::Rc;
use std::sync::mpsc;

use serde::Serialize;
use tendon_motion::arm::Purpose;
use tendon_motion::safety::Cause;
use tendon_remote::server::{self, Access, ArmService, Offer};

pub use recordings::Recordings;

use crate::live::LiveView;
use crate::{Hardware, Operator, Rig, Session, http};
use attendant::Attendant;

/// Hardware that has not been touched, and the task that comes with its scene, if one does.
pub type Setting = (Hardware, String);

/// An arm that is about to be served.
pub struct ArmServer<'a> {
    /// Opens it. A simulator's scene follows from the seed, and is made afresh at each reset.
    pub open: &'a dyn Fn(u64) -> anyhow::Result<Setting>,
    /// The first scene's.
    pub seed: u64,
    /// The limits.
    pub rig: Rig,
    /// Only they can reset a real arm's stop.
    pub operator: Rc<dyn Operator>,
    /// One for each episode.
    pub recordings: Recordings,
    /// Where to serve the live page, if anywhere.
    pub view: Option<std::net::SocketAddr>,
}

/// Where clients connect.
#[derive(Serialize, derive_more::Display)]
#[display("Arm: {websocket}")]
pub struct Endpoint {
    address: std::net::SocketAddr,
    websocket: String,
}

impl ArmServer<'_> {
    /// Serves until the operator ends it, after telling `announce` where. Returns the stop in which
    /// that leaves the arm.
    pub fn serve(
        mut self,
        listener: TcpListener,
        access: Access,
        announce: impl FnOnce(&Endpoint) -> anyhow::Result<()>,
    ) -> anyhow::Result<Option<Cause>> {
        let address = listener.local_addr()?;
        let endpoint = Endpoint { address, websocket: access.url("ws", address) };
        let (hardware, mut task) = (self.open)(self.seed)?;
        let serve = |address| LiveView::serve(address, &*self.operator, hardware.camera.as_ref());
        let view = self.view.map(serve).transpose()?;
        let recording = self.recordings.next(false)?;
        let mut session = self.attach(hardware)?;
        session.record(recording, None, view.clone());

        let (asked, jobs) = mpsc::channel();
        std::thread::spawn(move || {
            http::block_on(async {
                let offer = Offer::Arm(ArmService::new(asked));
                match server::serve(listener.try_into()?, access, offer).await {}
            })
        });
        announce(&endpoint)?;
        let mut reset = None;
        loop {
            let mut attendant = Attendant::new(&session.robot, task);
            let Some(asked) = attendant.attend(&mut session, &jobs, reset) else { break };
            let has_moved = attendant.has_moved;
            let is_kept = has_moved || attendant.is_worth_keeping;
            task = attendant.instruction;
            session.end_recording();
            if session.robot.arm.has_virtual_clock() || session.robot.arm.latest().released {
                self.seed = asked.seed.unwrap_or(self.seed.wrapping_add(has_moved.into()));
                // A port has one user at a time.
                drop(session);
                let (hardware, own_task) = (self.open)(self.seed)?;
                view.iter().for_each(|view| view.follow(hardware.camera.as_ref()));
                session = self.attach(hardware)?;
                task = if own_task.is_empty() { task } else { own_task };
            }
            session.record(self.recordings.next(is_kept)?, None, view.clone());
            reset = Some(asked);
        }
        Ok(session.close().last.cause)
    }

    fn attach(&self, hardware: Hardware) -> anyhow::Result<Session> {
        Session::open(hardware, self.rig.clone(), Purpose::Work, self.operator.clone())
    }
}
