//! A robot and the operator beside it: reporting a stop, and their choices while the arm holds.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::task::Poll;

use tendon_motion::PERIOD;
use tendon_motion::arm::Purpose;
use tendon_motion::control::{Command, Report};
use tendon_motion::safety::Cause;
use tendon_record::recording::{Model, NoteKind};
use tracing::{error, info, warn};

use crate::journal::{Journal, Recording};
use crate::live::LiveView;
use crate::operator::FinishKey;
use crate::{Hardware, Operator, Rig, Robot, Stop, stop_report};

/// Dropping it closes the recording, and leaves the servos holding.
#[allow(missing_docs)]
pub struct Session {
    pub robot: Robot,
    pub operator: Rc<dyn Operator>,
    /// Where the time before each stop is saved.
    pub stops_folder: PathBuf,
    journal: Option<Rc<RefCell<Journal>>>,
}

/// What a session leaves behind.
pub struct Closed {
    /// The arm's last report.
    pub last: Report,
    /// Where it was recorded.
    pub recording: Option<String>,
}

impl Session {
    /// Takes the arm over where it is. Everything that can be refused should come before this.
    pub fn open(
        hardware: Hardware,
        rig: Rig,
        purpose: Purpose,
        operator: Rc<dyn Operator>,
    ) -> anyhow::Result<Self> {
        operator.take_over();
        let mut robot = Robot::attach(hardware, rig, purpose, operator.stop_handle().clone())?;
        robot.supervisors.push(Rc::new(FinishKey(operator.clone())));
        let stops_folder = tendon_host::state_folder().join("stops");
        Ok(Self { robot, operator, stops_folder, journal: None })
    }

    /// From now on everything goes to `recording` and `view`, in place of any before.
    pub fn record(&mut self, recording: Recording, model: Option<Model>, view: Option<LiveView>) {
        self.journal = Journal::open(&self.robot, recording, model, view)
            .map(|journal| self.robot.events.subscribe(journal));
    }

    /// Closes the recording, and returns its path. The live page goes on.
    pub fn end_recording(&mut self) -> Option<String> {
        self.journal.as_ref()?.borrow_mut().recording.close()
    }

    /// Closes a frozen camera, and opens it again.
    pub fn reopen_camera(&mut self) -> anyhow::Result<()> {
        let reopened = self.robot.camera.reopen();
        if let Some(journal) = &self.journal {
            journal.borrow().view.iter().for_each(|view| view.follow(self.robot.camera.as_ref()));
        }
        reopened
    }

    /// Stops the arm and reports it. Returns the first stop, which may be another.
    pub fn halt(&mut self, stop: Stop) -> Stop {
        let stop = self.robot.stop(stop);
        self.report_stop(&stop);
        stop
    }

    /// Prints a stop's cause and remedy, and saves the time before it.
    pub fn report_stop(&self, stop: &Stop) {
        let explanation = stop_report::explain_stop(stop, &self.robot.arm);
        error!("Safety stop ({}): {explanation}.", stop.cause());
        self.robot.events.note(NoteKind::Remedy, &explanation);
        match stop_report::save(stop, &self.robot.arm, &self.stops_folder) {
            Ok(path) => info!("The last ten seconds are in {}", path.display()),
            Err(failure) => warn!("The last ten seconds were not saved: {failure:#}"),
        }
    }

    /// Watches the arm and obeys the operator until they leave or it is parked.
    pub fn offer_menu(&mut self) {
        self.offer_choices(None, &mut |_| {});
    }

    /// The same, but with `choices` it offers going on, and each of those keys with its words,
    /// once the latch is reset. Returns the key, or `c`. `meanwhile` is called each tick.
    pub fn offer_choices(
        &mut self,
        choices: Option<&[(u8, &str)]>,
        meanwhile: &mut dyn FnMut(&mut Robot),
    ) -> Option<u8> {
        while self.operator.wants_menu() && !self.robot.arm.is_only_watching() {
            let latched = self.is_latched();
            let mut offered = vec![(b'p', "park"), (b'o', "open the gripper")];
            match choices {
                _ if latched => offered.push((b'r', "reset")),
                Some(choices) => offered.extend([(b'c', "continue")].iter().chain(choices)),
                None => {}
            }
            offered.push((b'q', "quit"));
            let words =
                offered.iter().map(|&(key, words)| format!("[{}] {words}", char::from(key)));
            let menu = format!("The arm is holding. {}", words.collect::<Vec<_>>().join("  "));
            let keys: Vec<_> = offered.iter().map(|(key, _)| *key).collect();
            // One that comes out of turn shows the menu again.
            let heard = [&keys[..], b"rc"].concat();
            let chosen = self.operator.clone().choose(&menu, &heard, &mut || {
                self.hold();
                meanwhile(&mut self.robot);
            });
            match chosen? {
                b'p' if self.take_request() => match self.robot.arm.park() {
                    Ok(()) => break,
                    Err(failure) => error!("Not parked: {failure}"),
                },
                b'o' if self.take_request() => drop(self.open_gripper()),
                b'r' if latched && self.reset() => info!("Reset. Nothing moves until you say so."),
                b'q' => break,
                b'p' | b'o' | b'r' => {}
                key if keys.contains(&key) && !self.is_latched() => return Some(key),
                _ => {}
            }
        }
        None
    }

    /// The same after a normal ending. Only a real arm is worth waiting beside.
    pub fn offer_parking(&mut self) {
        if !self.robot.arm.has_virtual_clock() {
            self.offer_menu();
        }
    }

    /// Whether a stop is latched.
    pub fn is_latched(&self) -> bool {
        self.robot.arm.latest().cause.is_some()
    }

    /// At the operator's request. Fails with the latched cause, if there is one afterwards.
    pub fn open_gripper(&mut self) -> Result<(), Cause> {
        self.robot.arm.acknowledge_stop();
        self.robot.arm.perform(Command::Grip(1.0))
    }

    /// Clears the latch at the operator's request, or says why not.
    pub fn reset(&mut self) -> bool {
        if !self.take_request() {
            return false;
        }
        let Err(cause) = self.robot.arm.perform(Command::Reset) else { return true };
        let fault = self.robot.arm.latest().fault.unwrap_or(cause);
        error!("Not reset: {}.", stop_report::explain(fault, &self.robot.arm));
        false
    }

    /// The operator has asked for something, which answers the last stop. Returns whether the arm
    /// can be reached to do it.
    fn take_request(&mut self) -> bool {
        self.robot.arm.acknowledge_stop();
        let reached = if self.robot.arm.is_cut_off() { self.robot.reattach() } else { Ok(()) };
        reached.inspect_err(|failure| error!("Cannot reach the arm: {failure:#}")).is_ok()
    }

    /// Watches the arm until the operator has chosen one of `keys`. `None` if they have gone.
    pub fn choose(&mut self, question: &str, keys: &[u8]) -> Option<u8> {
        self.operator.clone().choose(question, keys, &mut || self.hold())
    }

    /// Watches the arm until a line has been typed. `None` if none will be.
    pub fn ask_line(&mut self, question: &str) -> Option<String> {
        loop {
            match self.operator.poll_line(question) {
                Poll::Ready(line) => return line,
                Poll::Pending => self.hold(),
            }
        }
    }

    /// One tick of waiting for a person. Heat can still build up, so new faults are announced.
    pub fn hold(&mut self) {
        let before = self.robot.arm.latest().fault;
        let _ = self.robot.tick();
        let arm = &self.robot.arm;
        if let Some(fault) = arm.latest().fault
            && before != Some(fault)
            && fault != Cause::StopKey
        {
            warn!("Note: {}.", stop_report::explain(fault, arm));
        }
        if arm.has_virtual_clock() || arm.is_cut_off() {
            std::thread::sleep(PERIOD);
        }
    }

    /// Says how the arm is left, and lets go of it and of the operator.
    pub fn close(self) -> Closed {
        let Self { robot, operator, journal, .. } = self;
        report_rest(&robot);
        let last = *robot.arm.latest();
        drop((robot, operator));
        let recording = journal.and_then(|journal| journal.borrow_mut().recording.close());
        if let Some(path) = &recording {
            info!("Recorded in {path}. See it with `tendon report`.");
        }
        Closed { last, recording }
    }
}

fn report_rest(Robot { arm, .. }: &Robot) {
    let last = arm.latest();
    if arm.is_only_watching() {
        info!("Nothing was sent to the arm.");
    } else if last.released {
        info!("The arm is parked, and torque is off.");
    } else if !arm.is_cut_off() && !last.readings.torque_on() {
        warn!("Some servos are limp or unpowered; the rest hold. Support the arm if it sags.");
    } else if !arm.has_virtual_clock() || last.cause.is_some() {
        info!(
            "The arm is holding, with torque on. Fold it with `tendon park` before you cut power."
        );
    }
}
