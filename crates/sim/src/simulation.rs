//! The control loop against a [`World`], on a virtual clock: the same bytes, and no waiting.

use std::cell::{RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use firmware_bridge::link::{Link, LinkLost};
use tendon_driver::{Arm, ArmHandle, AttachError, Channels, Clock, ControlLoop, StopHandle};
use tendon_motion::arm::Purpose;
use tendon_motion::safety::Limits;

use crate::World;

/// A shared handle on a [`World`]. It serves as the arm, the wire to its servos and the camera.
#[derive(Clone)]
pub struct Simulation {
    world: Rc<RefCell<World>>,
    button: Arc<AtomicBool>,
}

impl Simulation {
    /// Takes over `world`.
    pub fn new(world: World) -> Self {
        Self { world: Rc::new(RefCell::new(world)), button: Arc::default() }
    }

    /// The world. Let go of it before the loop ticks.
    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// Attaches to the arm, and returns a loop for the caller to tick.
    pub fn control_loop(
        &self,
        limits: Limits,
        purpose: Purpose,
        stop: StopHandle,
    ) -> Result<(ControlLoop<Self>, Channels), AttachError> {
        let button = self.button.clone();
        let is_pressed = Box::new(move || button.load(Ordering::Relaxed));
        ControlLoop::attach(self.clone(), limits, purpose, stop, Some(is_pressed))
    }

    /// Moves the clock on to when `control` wakes.
    pub fn wake(&self, control: &ControlLoop<Self>) {
        let due = control.due();
        let mut world = self.world();
        let stall = std::mem::take(&mut world.stall);
        world.advance_to(due + stall);
        self.button.store(world.button_pressed, Ordering::Relaxed);
    }

    fn plugged(&self) -> Result<RefMut<'_, World>, LinkLost> {
        let mut world = self.world();
        if std::mem::take(&mut world.panic_pending) {
            resume_unwind(Box::new("injected fault"));
        }
        if world.unplugged { Err(LinkLost) } else { Ok(world) }
    }
}

impl Arm for Simulation {
    /// Returns a handle whose waiting moves the clock.
    fn attach(
        &mut self,
        limits: Limits,
        purpose: Purpose,
        stop: StopHandle,
    ) -> anyhow::Result<ArmHandle> {
        let (control, channels) = self.control_loop(limits, purpose, stop)?;
        let clock = VirtualClock { simulation: self.clone(), control: Some(control) };
        Ok(ArmHandle::new(Box::new(clock), channels))
    }
}

struct VirtualClock {
    simulation: Simulation,
    control: Option<ControlLoop<Simulation>>,
}

impl Clock for VirtualClock {
    fn wait(&mut self) -> bool {
        let Some(control) = &mut self.control else { return false };
        self.simulation.wake(control);
        // A panic ends the loop and nothing else, as it would on its own thread.
        if catch_unwind(AssertUnwindSafe(|| control.tick())).is_err() {
            self.control = None;
        }
        self.control.is_some()
    }

    fn now(&self) -> Duration {
        self.simulation.world().now()
    }

    fn is_virtual(&self) -> bool {
        true
    }
}

/// Waiting on the wire moves the clock.
impl Link for Simulation {
    fn now(&self) -> Duration {
        self.world().now()
    }

    fn send(&mut self, bytes: &[u8]) -> Result<(), LinkLost> {
        let mut world = self.plugged()?;
        let now = world.now();
        world.chain.hear(now, bytes);
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8], deadline: Duration) -> Result<usize, LinkLost> {
        let mut world = self.plugged()?;
        let until = world.chain.next_reply_at().map_or(deadline, |due| due.min(deadline));
        world.advance_arm_to(until);
        let now = world.now();
        Ok(world.chain.take_replies(now, buffer))
    }

    fn set_baud(&mut self, baud: u32) -> Result<(), LinkLost> {
        self.plugged()?.chain.host_baud = baud;
        Ok(())
    }
}
