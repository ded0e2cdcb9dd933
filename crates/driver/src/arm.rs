//! An arm that can be taken over, and the one on a serial port.

use std::path::{Path, PathBuf};

use firmware_bridge::bus::Bus;
use firmware_bridge::serial::{PortError, SerialLink};
use tendon_motion::arm::{BAUD, Purpose};
use tendon_motion::safety::Limits;

use crate::thread::RealTimeThread;
use crate::{ArmHandle, ButtonWiring, ControlLoop, Scheduling, StopHandle};

/// Servos that a control loop can be started on.
pub trait Arm {
    /// Takes the arm over where it is. After its link or its loop is lost, it can be called again.
    fn attach(
        &mut self,
        limits: Limits,
        purpose: Purpose,
        stop: StopHandle,
    ) -> anyhow::Result<ArmHandle>;
}

/// A serial port that no other program can open.
pub struct Port(pub(crate) Bus<SerialLink>);

impl Port {
    /// Sends nothing.
    pub fn open(path: &Path) -> Result<Self, PortError> {
        Ok(Self(Bus::new(SerialLink::open(path, BAUD)?)))
    }

    /// For [`diagnose`](crate::diagnose), [`could_fall`](crate::could_fall) and
    /// [`release`](crate::release).
    pub fn bus(&mut self) -> &mut Bus<SerialLink> {
        &mut self.0
    }
}

/// An arm on a serial port, driven in real time.
pub struct SerialArm {
    path: PathBuf,
    /// Until the first loop takes it.
    link: Option<SerialLink>,
    scheduling: Scheduling,
    button: Option<ButtonWiring>,
}

impl SerialArm {
    /// Opens the port exclusively, and checks for real-time rights. It sends nothing.
    pub fn open(
        path: &Path,
        scheduling: Scheduling,
        button: Option<ButtonWiring>,
    ) -> anyhow::Result<Self> {
        let link = Some(SerialLink::open(path, BAUD)?);
        scheduling.check()?;
        Ok(Self { path: path.into(), link, scheduling, button })
    }
}

impl Arm for SerialArm {
    fn attach(
        &mut self,
        limits: Limits,
        purpose: Purpose,
        stop: StopHandle,
    ) -> anyhow::Result<ArmHandle> {
        let link = self.link.take().map_or_else(|| SerialLink::open(&self.path, BAUD), Ok)?;
        let button = self.button.as_ref().map(ButtonWiring::open).transpose()?;
        let (control, channels) = ControlLoop::attach(link, limits, purpose, stop, button)?;
        Ok(ArmHandle::new(Box::new(RealTimeThread::spawn(control, self.scheduling)?), channels))
    }
}
