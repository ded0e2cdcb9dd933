//! The one supervisor that reads the simulator's state.

use std::cell::RefCell;

use tendon_runtime::Supervisor;
use tendon_tabletop::{MultiStepTask, Verdict};

use crate::Simulation;

pub struct Judge {
    pub simulation: Simulation,
    /// A task that is judged only once its episode has ended.
    pub parts: RefCell<Option<MultiStepTask>>,
}

impl Supervisor for Judge {
    fn begin_task(&self, task: &str, has_plan: bool) {
        let table = &mut self.simulation.world().table;
        // With no task on the table, the judge cannot end a step of a plan.
        let is_known = table.set_task_by_words(if has_plan { "" } else { task });
        let parts = (!is_known).then(|| MultiStepTask::from_words(table, task)).flatten();
        if !is_known && parts.is_none() {
            tracing::info!(
                "The simulator's judge does not know this task, so it will not call a success."
            );
        }
        self.parts.replace(parts);
    }

    fn is_done(&self) -> bool {
        self.simulation.world().table.verdict() == Verdict::Success
    }

    fn count_parts(&self) -> Option<[usize; 2]> {
        Some(self.parts.borrow().as_ref()?.progress(&self.simulation.world().table).into())
    }
}
