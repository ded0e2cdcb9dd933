//! Stages each planned fault at its step.

use std::cell::RefCell;
use std::task::Poll;
use std::time::Duration;

use tendon_driver::ArmHandle;
use tendon_motion::safety::{Cause, PARSE_FAILURE_VALUE};
use tendon_runtime::{Event, Events, Proposal, Supervisor};
use tendon_types::Action;

use crate::{Fault, PlannedFault, Simulation};

pub struct FaultStage {
    simulation: Simulation,
    planned: RefCell<Vec<PlannedFault>>,
    /// Those of the present step.
    due: RefCell<Vec<Fault>>,
}

impl FaultStage {
    pub fn new(simulation: Simulation, planned: Vec<PlannedFault>) -> Self {
        Self { simulation, planned: planned.into(), due: RefCell::default() }
    }

    pub fn is_due(&self, fault: Fault) -> bool {
        self.due.borrow().contains(&fault)
    }

    /// The same, but true only once.
    pub fn take(&self, fault: Fault) -> bool {
        self.due.borrow_mut().extract_if(.., |due| *due == fault).count() > 0
    }
}

impl Supervisor for FaultStage {
    fn begin_step(&self, step: usize, arm: &ArmHandle, events: &Events) {
        let mut planned = self.planned.borrow_mut();
        let due = planned.extract_if(.., |planned| planned.at as usize <= step);
        self.due.replace(due.map(|planned| planned.fault).collect());
        for &fault in self.due.borrow().iter() {
            inject(fault, &self.simulation, events);
        }
        if self.is_due(Fault::StopKey) {
            arm.stop_handle().stop(Cause::StopKey);
        }
    }

    /// Makes the first action what a broken policy would send.
    fn review(&self, proposal: &mut Proposal) -> Poll<bool> {
        for fault in self.due.borrow().iter() {
            match (fault, proposal.actions.first_mut()) {
                (Fault::FailureVector | Fault::ParseFailure, Some(action)) => {
                    *action = Action([PARSE_FAILURE_VALUE; 7]);
                }
                // Millimetres where metres are meant.
                (Fault::AbsurdAction, Some(action)) => action[0] = 25.0,
                (Fault::NanAction, Some(action)) => action[0] = f64::NAN,
                (Fault::StaleAction, _) => proposal.observed_at = Duration::ZERO,
                _ => {}
            }
        }
        Poll::Ready(true)
    }
}

/// Stages the world's share of `fault`, where a recording will hear of it.
pub fn inject(fault: Fault, simulation: &Simulation, events: &Events) {
    simulation.world().inject(fault);
    events.emit(Event::Fault(&fault.to_string()));
}
