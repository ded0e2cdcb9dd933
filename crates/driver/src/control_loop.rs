//! One cycle's input and output: read, decide, write, report.

use std::time::Duration;

use firmware_bridge::link::Link;
use ringbuf::traits::{Consumer, Producer, Split};
use ringbuf::{HeapCons, HeapProd, HeapRb};
use tendon_motion::PERIOD;
use tendon_motion::arm::{Attached, Purpose};
use tendon_motion::control::{Command, Controller, Inputs, Report};
use tendon_motion::safety::{Cause, Limits};

use crate::sensors::READ_BUDGET;
use crate::stop::{Consent, StopHandle};
use crate::{AttachError, ServoBus, StopButton};

/// Five seconds of reports. Should the reader fall further behind, the newest are dropped.
const REPORT_CAPACITY: usize = 512;
const COMMAND_CAPACITY: usize = 8;
/// When, in a cycle, the poll after the write gives up.
const POLL_BUDGET: Duration = Duration::from_micros(9000);

/// The outside's ends of the loop's queues.
pub struct Channels {
    pub(crate) commands: HeapProd<(Command, Consent)>,
    pub(crate) reports: HeapCons<Report>,
    pub(crate) stop: StopHandle,
    pub(crate) limits: Limits,
    pub(crate) attached: Attached,
    pub(crate) blend_delay_ticks: usize,
}

/// The controller with its bus and queues.
pub struct ControlLoop<L> {
    bus: ServoBus<L>,
    controller: Controller,
    writes: bool,
    commands: HeapCons<(Command, Consent)>,
    reports: HeapProd<Report>,
    stop: StopHandle,
    button: Option<StopButton>,
    button_down: bool,
    due: Option<Duration>,
}

impl<L: Link> ControlLoop<L> {
    /// Takes over the arm on `link`. Returns its loop, and the ends of that loop's queues.
    pub fn attach(
        link: L,
        limits: Limits,
        purpose: Purpose,
        stop: StopHandle,
        button: Option<StopButton>,
    ) -> Result<(Self, Channels), AttachError> {
        let (bus, attached) = ServoBus::attach(link, purpose, limits.zero_offsets)?;
        let (command_in, commands) = HeapRb::new(COMMAND_CAPACITY).split();
        let (mut reports, mut report_out) = HeapRb::new(REPORT_CAPACITY).split();
        // Touch every page now, so that the tick never waits for the kernel to supply one.
        reports.push_iter(std::iter::repeat(Report::default()));
        report_out.clear();
        let controller = Controller::new(limits.clone(), &attached);
        let channels = Channels {
            commands: command_in,
            reports: report_out,
            stop: stop.clone(),
            limits,
            attached,
            blend_delay_ticks: controller.blend_delay_ticks(),
        };
        let control = Self {
            bus,
            writes: purpose != Purpose::Watch,
            controller,
            commands,
            reports,
            stop,
            button,
            button_down: false,
            due: None,
        };
        Ok((control, channels))
    }

    /// When the next tick should begin.
    pub fn due(&self) -> Duration {
        self.due.unwrap_or_else(|| self.bus.now())
    }

    /// Runs one cycle. It never allocates, locks, logs or panics.
    pub fn tick(&mut self) {
        let now = self.bus.now();
        let due = self.due.unwrap_or(now);
        let woke_late_by = now.saturating_sub(due);
        let missed_cycles =
            u32::try_from(woke_late_by.as_nanos() / PERIOD.as_nanos()).unwrap_or(u32::MAX);
        // After a late start the schedule slips, so that goals never come in a burst.
        self.due = Some(if woke_late_by > PERIOD / 10 { now } else { due } + PERIOD);

        let readings = self.bus.read(now + READ_BUDGET);
        let button_down = self.button.as_mut().is_some_and(|is_down| is_down());
        if button_down && !self.button_down {
            self.stop.stop(Cause::StopButton);
        }
        self.button_down = button_down;
        let command = if self.controller.has_room() { self.commands.try_pop() } else { None };

        let computing_from = self.bus.now();
        let inputs = Inputs {
            now,
            missed_cycles,
            readings: &readings,
            stop: self.stop.take(),
            button_down,
            command: command.as_ref().map(|(command, _)| command),
            is_cancelled: command.is_some_and(|(_, consent)| !self.stop.honours(consent)),
        };
        let (approved, report) = self.controller.tick(&inputs);
        let computed_in = self.bus.now().saturating_sub(computing_from);

        match approved {
            _ if !self.writes => {}
            Some(approved) => self.bus.write(&approved),
            None => self.bus.release(),
        }
        let _ = self.reports.try_push(Report { woke_late_by, computed_in, ..report });
        self.bus.poll(now + POLL_BUDGET);
    }
}
