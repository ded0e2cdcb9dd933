//! A simulated world's starting state, in a form that a recording can keep.

use anyhow::Context;
use tendon_record::recording;
use tendon_tabletop::{Challenge, Tabletop};

use crate::{Fault, PlannedFault};

/// What is on the table.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Table {
    /// Nothing.
    Empty,
    /// The seed's own objects and task.
    Seeded,
    /// A task of the simulated suite.
    #[strum(transparent)]
    Staged(Challenge),
}

/// Everything that fixes a simulated run, but for its commands.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Scene {
    pub seed: u64,
    pub table: Table,
    pub faults: Vec<PlannedFault>,
    /// Its light, colours and camera pose are not the usual ones.
    pub varied: bool,
}

impl Scene {
    /// A seed's own objects and task, as they usually look.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, table: Table::Seeded, faults: Vec::new(), varied: false }
    }

    /// The table, and its own instruction.
    pub fn lay(&self) -> (Tabletop, String) {
        let worded = |table: Tabletop| (table.clone(), table.instruction());
        let (table, instruction) = match self.table {
            Table::Empty => worded(Tabletop::empty()),
            Table::Seeded => worded(Tabletop::new(self.seed)),
            Table::Staged(challenge) => challenge.stage(self.seed),
        };
        (if self.varied { table.varied() } else { table }, instruction)
    }

    /// Whether one of its faults happens to a local model's process.
    pub fn harms_policy(&self) -> bool {
        self.faults
            .iter()
            .any(|planned| matches!(planned.fault, Fault::PolicyCrashed | Fault::PolicyTimeout))
    }

    /// For a recording. Later faults are among its commands.
    pub fn describe(&self) -> recording::Scene {
        let table = self.table.to_string();
        let early = self.faults.iter().filter(|planned| planned.is_early());
        let faults = early.map(|planned| planned.fault.to_string()).collect();
        recording::Scene { seed: self.seed.to_string(), table, faults, varied: self.varied }
    }

    /// From a recording.
    pub fn recall(recorded: &recording::Scene) -> anyhow::Result<Self> {
        let parse = || -> Option<Self> {
            let table = match recorded.table.as_str() {
                "empty" => Table::Empty,
                "seeded" => Table::Seeded,
                name => Table::Staged(name.parse().ok()?),
            };
            let fault = |name: &String| Some(PlannedFault { fault: name.parse().ok()?, at: 0 });
            let faults = recorded.faults.iter().map(fault).collect::<Option<_>>()?;
            Some(Self { seed: recorded.seed.parse().ok()?, table, faults, varied: recorded.varied })
        };
        parse().context("this Tendon does not know the recording's scene; upgrade Tendon")
    }
}
