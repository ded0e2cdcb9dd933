//! The outside's view of the control loop: send commands, follow reports, wait for rest.

use std::collections::VecDeque;
use std::time::Duration;

use ringbuf::traits::{Consumer, Observer, Producer};
use tendon_motion::PERIOD;
use tendon_motion::arm::{Joints, Purpose, SERVO_COUNT, largest_difference};
use tendon_motion::control::{
    Command, CommandId, NoRoute, Report, Route, route_to, route_to_sleep, straight_route,
};
use tendon_motion::safety::{Cause, HEAT_WARNING_MARGIN, Limits};

use crate::{Channels, StopHandle};

/// How many reports are kept: ten seconds.
pub const HISTORY_TICKS: usize = 1000;
/// A live thread that has not reported for this long is hung. A shorter stall ends by itself, and
/// the loop then stops for its late cycles.
const HUNG_AFTER: Duration = Duration::from_secs(2);

/// Whatever makes the loop tick. Dropping it ends the loop.
pub trait Clock {
    /// Lets up to a tick go by. Returns false if the loop has died.
    fn wait(&mut self) -> bool;
    /// The loop's time.
    fn now(&self) -> Duration;
    /// Whether time stands still until [`Self::wait`] is called.
    fn is_virtual(&self) -> bool {
        false
    }
}

/// The arm did not get where it was sent.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TravelError {
    #[error(transparent)]
    NoRoute(#[from] NoRoute),
    #[error("safety stop ({0})")]
    Stopped(Cause),
}

/// The arm did not reach its cradle, so torque stays on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ParkError {
    #[error(transparent)]
    NoRoute(#[from] NoRoute),
    #[error(
        "the arm did not reach its cradle{}, so it is still holding; clear its way and park again, or support it and run `tendon park --release`",
        .0.map(|cause| format!(" ({cause})")).unwrap_or_default()
    )]
    NotThere(Option<Cause>),
}

/// What passes between a handle and its loop.
#[derive(Clone, Copy)]
pub enum Traffic<'a> {
    /// A command was queued.
    Command(CommandId, &'a Command),
    /// A report was taken.
    Report(&'a Report),
}

/// Drives a control loop from an ordinary thread.
pub struct ArmHandle {
    /// `None` once the loop has been shut down.
    clock: Option<Box<dyn Clock>>,
    is_virtual: bool,
    channels: Channels,
    history: VecDeque<Report>,
    latest: Report,
    last_sent: CommandId,
    dead: bool,
    tap: Box<dyn FnMut(Traffic)>,
}

impl ArmHandle {
    /// Waits for the loop's first report.
    pub fn new(clock: Box<dyn Clock>, channels: Channels) -> Self {
        let latest = Report {
            readings: channels.attached.readings,
            intended: channels.attached.goals,
            ..Report::default()
        };
        let mut handle = Self {
            is_virtual: clock.is_virtual(),
            clock: Some(clock),
            channels,
            history: VecDeque::with_capacity(HISTORY_TICKS),
            latest,
            last_sent: CommandId::default(),
            dead: false,
            tap: Box::new(|_| {}),
        };
        handle.next_report();
        handle
    }

    /// Shows `tap` all traffic from now on, on the handle's thread. It replaces any earlier tap.
    pub fn tap(&mut self, tap: Box<dyn FnMut(Traffic)>) {
        self.tap = tap;
    }

    /// The last report taken.
    pub fn latest(&self) -> &Report {
        &self.latest
    }

    /// The last [`HISTORY_TICKS`] reports, oldest first.
    pub fn history(&self) -> impl Iterator<Item = &Report> {
        self.history.iter()
    }

    /// The loop's clock.
    pub fn now(&self) -> Duration {
        self.clock.as_ref().map_or(self.latest.time, |clock| clock.now())
    }

    /// Whether that clock stands still until a report is waited for.
    pub fn has_virtual_clock(&self) -> bool {
        self.is_virtual
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.channels.limits
    }

    /// How many ticks after an action is reported finished the goals pass its target.
    pub fn blend_delay_ticks(&self) -> usize {
        self.channels.blend_delay_ticks
    }

    /// For stopping the arm from other threads.
    pub fn stop_handle(&self) -> &StopHandle {
        &self.channels.stop
    }

    /// Whether the arm was attached only to be read.
    pub fn is_only_watching(&self) -> bool {
        self.channels.attached.purpose == Purpose::Watch
    }

    /// Ends the loop and lets go of the port. The servos hold.
    pub fn shut_down(&mut self) {
        self.clock = None;
        self.dead = true;
    }

    /// Whether the loop can no longer reach the servos, so that only attaching again can help.
    pub fn is_cut_off(&self) -> bool {
        self.dead || self.latest.readings.link_lost
    }

    /// The servos that are close to being stopped for heat.
    pub fn warm_servos(&self) -> impl Iterator<Item = usize> {
        let limits = self.channels.attached.temperature_limits;
        (0..SERVO_COUNT).filter(move |&servo| {
            self.latest.readings.servos[servo].celsius
                >= limits[servo].saturating_sub(HEAT_WARNING_MARGIN)
        })
    }

    /// Whether [`Self::next_report`] is due, for a caller that has more than the arm to wait for. A
    /// virtual clock is due only for a stop, and a real one also once its loop seems to have died.
    pub fn has_news(&self) -> bool {
        match self.is_virtual {
            true => !self.dead && self.channels.stop.pending().is_some(),
            false => {
                !self.channels.reports.is_empty()
                    || (!self.dead && self.now() > self.latest.time + 10 * PERIOD)
            }
        }
    }

    /// Takes the next tick's report, waiting for it if need be. A dead loop reads as a stopped arm.
    pub fn next_report(&mut self) -> &Report {
        let give_up = self.now() + HUNG_AFTER;
        let mut alive = !self.dead;
        loop {
            if let Some(report) = self.channels.reports.try_pop().filter(|_| !self.dead) {
                if self.history.len() == HISTORY_TICKS {
                    self.history.pop_front();
                }
                self.history.push_back(report);
                self.latest = report;
                break;
            }
            if !alive || self.now() > give_up {
                // Should a hung loop wake after all, it must not go on with its queue.
                self.channels.stop.stop(Cause::ControlPanic);
                self.dead = true;
                self.latest.cause.get_or_insert(Cause::ControlPanic);
                self.latest.fault = Some(Cause::ControlPanic);
                self.latest.finished = None;
                self.latest.refused = None;
                break;
            }
            alive = self.clock.as_mut().is_some_and(|clock| clock.wait());
        }
        (self.tap)(Traffic::Report(&self.latest));
        &self.latest
    }

    /// Says that the operator has asked for something since the last stop. Until then every command
    /// is discarded, so call it where their key is read, and never for a move of the program's own.
    pub fn acknowledge_stop(&mut self) {
        self.channels.stop.acknowledge();
    }

    /// Queues a command. Returns false, having sent nothing, if the queue is full.
    pub fn try_send(&mut self, command: Command) -> bool {
        let consent = self.channels.stop.consent();
        let sent = self.channels.commands.try_push((command, consent)).is_ok();
        if sent {
            self.last_sent.0 += 1;
            (self.tap)(Traffic::Command(self.last_sent, &command));
        }
        sent
    }

    /// Whether every command has been taken and the arm has come to rest since.
    pub fn is_settled(&self) -> bool {
        self.dead
            || (self.latest.settled
                && self.latest.last_taken == self.last_sent
                && self.channels.stop.pending().is_none())
    }

    /// Waits for the arm to come to rest, and returns the latched cause if there is one.
    pub fn settle(&mut self) -> Result<(), Cause> {
        while !self.is_settled() {
            self.next_report();
        }
        self.latest.cause.map_or(Ok(()), Err)
    }

    /// Sends a command and waits for rest.
    pub fn perform(&mut self, command: Command) -> Result<(), Cause> {
        while !self.try_send(command) && !self.dead {
            self.next_report();
        }
        self.settle()
    }

    /// Calls a stop and waits until the arm holds. Returns the first cause, which may be another.
    pub fn stop(&mut self, cause: Cause) -> Cause {
        // Calling the latched cause again would end the easing that follows a collision.
        if self.latest.cause != Some(cause) {
            self.channels.stop.stop(cause);
        }
        while self.next_report().cause.is_none() && !self.latest.released {}
        let first = self.settle().err().unwrap_or(cause);
        self.poll_every_servo();
        first
    }

    /// Goes to `joints` by a safe route.
    pub fn travel(&mut self, joints: &Joints) -> Result<(), TravelError> {
        self.set_off(joints)?;
        self.arrive(joints)
    }

    /// Goes to `joints` with the tool on a straight line, or not at all.
    pub fn travel_straight(&mut self, joints: &Joints) -> Result<(), TravelError> {
        self.send_route(straight_route, joints)?;
        self.arrive(joints)
    }

    /// The first half of [`Self::travel`], for a caller that has something to watch on the way.
    pub fn set_off(&mut self, joints: &Joints) -> Result<(), TravelError> {
        self.send_route(route_to, joints)
    }

    /// Its second half: waits for rest, and fails unless the arm is at `joints`.
    pub fn arrive(&mut self, joints: &Joints) -> Result<(), TravelError> {
        self.settle().map_err(TravelError::Stopped)?;
        if largest_difference(&self.latest.intended, joints) > 1e-6 {
            return Err(NoRoute.into());
        }
        Ok(())
    }

    fn send_route(
        &mut self,
        find: fn(&Limits, &Joints, &Joints) -> Result<Route, NoRoute>,
        joints: &Joints,
    ) -> Result<(), TravelError> {
        self.settle().map_err(TravelError::Stopped)?;
        let route = find(self.limits(), &self.latest.intended, joints)?;
        self.try_send(Command::Travel(route));
        Ok(())
    }

    /// Folds the arm onto its cradle, latched or not, and only then turns torque off. A stop that
    /// the operator has not answered forbids both.
    pub fn park(&mut self) -> Result<(), ParkError> {
        let _ = self.settle();
        let route = route_to_sleep(self.limits(), &self.latest.intended)?;
        self.try_send(Command::Recover(route));
        // The latch keeps its first cause, so what ends this move is the last fault that was new.
        let mut stopped = self.latest.fault;
        while !self.is_settled() {
            let before = self.latest.fault;
            stopped = self.next_report().fault.filter(|fault| before != Some(*fault)).or(stopped);
        }
        let _ = self.perform(Command::Release);
        if !self.latest.released {
            return Err(ParkError::NotThere(self.channels.stop.standing().or(stopped)));
        }
        self.poll_every_servo();
        Ok(())
    }

    /// Torque switches are read one servo a tick.
    fn poll_every_servo(&mut self) {
        for _ in 0..=SERVO_COUNT {
            self.next_report();
        }
    }
}
