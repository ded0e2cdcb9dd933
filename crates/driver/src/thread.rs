//! The control thread: absolute deadlines on the monotonic clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use firmware_bridge::link::Link;
use firmware_bridge::serial::monotonic_now;
use rustix::thread::{ClockId, Timespec, clock_nanosleep_absolute};
use tendon_motion::PERIOD;

use crate::priority::{CONTROL_PRIORITY, RealTimeRefused, lock_memory, raise_priority};
use crate::{Clock, ControlLoop};

/// Whether the thread may run without real-time rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduling {
    /// It may not.
    Required,
    /// It takes what it can get.
    BestEffort,
}

impl Scheduling {
    /// Tries for the rights on a spare thread, so that a refusal comes before the arm is touched.
    pub fn check(self) -> Result<(), RealTimeRefused> {
        std::thread::scope(|scope| scope.spawn(|| self.claim()).join()).unwrap_or(Ok(()))
    }

    fn claim(self) -> Result<(), RealTimeRefused> {
        let (priority, memory) = (raise_priority(CONTROL_PRIORITY), lock_memory());
        if self == Self::Required { priority.and(memory) } else { Ok(()) }
    }
}

/// A running control loop. Dropping it ends the loop; the servos then hold their last goals.
pub struct RealTimeThread {
    thread: JoinHandle<()>,
    running: Arc<AtomicBool>,
}

impl RealTimeThread {
    /// Starts ticking. The link's clock must be [`monotonic_now`].
    pub fn spawn<L: Link + Send + 'static>(
        mut control: ControlLoop<L>,
        scheduling: Scheduling,
    ) -> Result<Self, RealTimeRefused> {
        let running = Arc::new(AtomicBool::new(true));
        let (started, outcome) = mpsc::sync_channel(1);
        let keep_going = running.clone();
        let thread = std::thread::spawn(move || {
            let claimed = scheduling.claim();
            keep_going.fetch_and(claimed.is_ok(), Ordering::Relaxed);
            let _ = started.send(claimed);
            while keep_going.load(Ordering::Relaxed) {
                control.tick();
                sleep_until(control.due());
            }
        });
        let this = Self { thread, running };
        outcome.recv().unwrap_or(Ok(())).map(|()| this)
    }
}

fn sleep_until(deadline: Duration) {
    let Ok(deadline) = Timespec::try_from(deadline) else { return };
    while clock_nanosleep_absolute(ClockId::Monotonic, &deadline) == Err(rustix::io::Errno::INTR) {}
}

impl Clock for RealTimeThread {
    fn wait(&mut self) -> bool {
        std::thread::sleep(PERIOD / 4);
        !self.thread.is_finished()
    }

    fn now(&self) -> Duration {
        monotonic_now()
    }
}

impl Drop for RealTimeThread {
    fn drop(&mut self) {
        self.running.store(false, Ordering::Relaxed);
        // A hung thread must not keep the process from exiting.
        let give_up = monotonic_now() + 20 * PERIOD;
        while self.wait() && monotonic_now() < give_up {}
    }
}
