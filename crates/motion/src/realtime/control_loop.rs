//! One cycle's input and output: read, decide, write, report.

use std::time::Duration;

use firmware_bridge::bus::{Bus, BusError};
use firmware_bridge::control_table::{GOAL_POSITION, GOAL_PWM, TORQUE_ENABLE};
use firmware_bridge::link::Link;
use ringbuf::traits::{Consumer, Producer, Split};
use ringbuf::{HeapCons, HeapProd, HeapRb};

use super::stop::{Consent, StopHandle};
use crate::PERIOD;
use crate::arm::{Attached, GRIPPER, JOINTS, Purpose, READ_BUDGET, SERVO_COUNT, SERVOS, Sensors};
use crate::control::{Command, Controller, Inputs, Report};
use crate::safety::{Approved, Cause, Limits};

/// Five seconds of reports. Should the reader fall further behind, the newest are dropped.
const REPORT_CAPACITY: usize = 512;
const COMMAND_CAPACITY: usize = 8;
/// When, in a cycle, the poll after the write gives up.
const POLL_BUDGET: Duration = Duration::from_micros(9000);

/// Read every cycle; true means stop. It must not allocate or block.
pub type StopButton = Box<dyn FnMut() -> bool + Send>;

/// The outside's ends of the loop's queues.
pub struct Channels {
    pub(super) commands: HeapProd<(Command, Consent)>,
    pub(super) reports: HeapCons<Report>,
    pub(super) stop: StopHandle,
    pub(super) limits: Limits,
    pub(super) attached: Attached,
    pub(super) blend_delay_ticks: usize,
}

/// The controller with its bus and queues.
pub struct ControlLoop<L> {
    bus: Bus<L>,
    sensors: Sensors,
    controller: Controller,
    zero_offsets: [i32; SERVO_COUNT],
    writes: bool,
    commands: HeapCons<(Command, Consent)>,
    reports: HeapProd<Report>,
    stop: StopHandle,
    button: Option<StopButton>,
    button_down: bool,
    due: Option<Duration>,
}

impl<L: Link> ControlLoop<L> {
    /// A loop for an attached arm, and the ends of its queues.
    pub fn new(
        bus: Bus<L>,
        attached: &Attached,
        limits: Limits,
        stop: StopHandle,
        button: Option<StopButton>,
    ) -> (Self, Channels) {
        let zero_offsets = limits.zero_offsets;
        let attached = &attached.calibrated(&zero_offsets);
        let (command_in, commands) = HeapRb::new(COMMAND_CAPACITY).split();
        let (mut reports, mut report_out) = HeapRb::new(REPORT_CAPACITY).split();
        // Touch every page now, so that the tick never waits for the kernel to supply one.
        reports.push_iter(std::iter::repeat(Report::default()));
        report_out.clear();
        let controller = Controller::new(limits.clone(), attached);
        let channels = Channels {
            commands: command_in,
            reports: report_out,
            stop: stop.clone(),
            limits,
            attached: *attached,
            blend_delay_ticks: controller.blend_delay_ticks(),
        };
        (
            Self {
                bus,
                sensors: Sensors::new(attached.readings, zero_offsets),
                zero_offsets,
                writes: attached.purpose != Purpose::Watch,
                controller,
                commands,
                reports,
                stop,
                button,
                button_down: false,
                due: None,
            },
            channels,
        )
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

        self.sensors.read(&mut self.bus, now + READ_BUDGET);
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
            readings: self.sensors.readings(),
            stop: self.stop.take(),
            button_down,
            command: command.as_ref().map(|(command, _)| command),
            is_cancelled: command.is_some_and(|(_, consent)| !self.stop.honours(consent)),
        };
        let (approved, report) = self.controller.tick(&inputs);
        let computed_in = self.bus.now().saturating_sub(computing_from);

        if self.writes && self.write(approved.as_ref()).is_err() {
            self.sensors.lose_link();
        }
        let _ = self.reports.try_push(Report { woke_late_by, computed_in, ..report });
        self.sensors.poll(&mut self.bus, now + POLL_BUDGET);
    }

    fn write(&mut self, approved: Option<&Approved>) -> Result<(), BusError> {
        let Some(approved) = approved else {
            return self.bus.sync_write(TORQUE_ENABLE, SERVOS.iter().map(|servo| (servo.id, 0)));
        };
        let masters = || JOINTS.iter().map(|joint| joint.master().id);
        let goals: [i32; 6] = std::array::from_fn(|joint| {
            approved.goals[joint].0 + self.zero_offsets[JOINTS[joint].servos[0]]
        });
        self.bus.sync_write(GOAL_POSITION, masters().zip(goals))?;
        if approved.shadow_offsets != [0; 6] {
            // A shadow obeys its twin's goal too, so its own must come afterwards.
            let shadows = (0..6).filter_map(|joint| {
                let shadow = &SERVOS[*JOINTS[joint].servos.get(1)?];
                Some((shadow.id, goals[joint] + approved.shadow_offsets[joint]))
            });
            self.bus.sync_write(GOAL_POSITION, shadows)?;
        }
        self.bus.sync_write(
            GOAL_PWM,
            masters().zip(approved.pwm_caps).chain([(SERVOS[GRIPPER].id, approved.gripper_pwm)]),
        )
    }
}
