//! The arguments that choose an arm and its rig.

use std::path::PathBuf;

use tendon_driver::Scheduling;
use tendon_runtime::rig::RigChoice;
use tendon_runtime::{Hardware, Rig};
use tendon_sim::{PlannedFault, Scene, Simulator, Table};
use tendon_tabletop::Challenge;

use crate::terminal::confirm;

#[derive(clap::Args)]
#[command(next_help_heading = "Arm", group(clap::ArgGroup::new("arm").required(true).args(["sim", "port"])))]
pub struct ArmArgs {
    /// Use the simulator
    #[arg(long)]
    pub sim: bool,
    /// The simulator's scene and task
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "port")]
    pub seed: u64,
    /// Vary the simulator's light, colours and camera pose with the seed
    #[arg(long, conflicts_with = "port")]
    pub vary: bool,
    /// Inject a fault into the simulator at a step (from 1), or before attaching (0)
    #[arg(long, value_name = "NAME@STEP", conflicts_with = "port")]
    pub fault: Vec<PlannedFault>,
    /// The arm's serial port, such as /dev/ttyUSB0
    #[arg(long, value_name = "DEVICE")]
    pub port: Option<PathBuf>,
    /// Limits and keep-out boxes [default with --port: ~/.config/tendon/rig.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    pub rig: Option<PathBuf>,
    /// Drive a real arm even without real-time scheduling and locked memory
    #[arg(long)]
    allow_no_realtime: bool,
    /// Slow every move to this share of its speed, from 0.1 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = speed_share)]
    pub speed: f64,
}

fn speed_share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.1..=1.0).contains(share));
    share.ok_or("expected a number from 0.1 to 1, such as 0.5 for half speed")
}

/// For a command that stores something in the rig file.
#[derive(clap::Args)]
pub struct NewRigArgs {
    /// Start the file that --rig names, if it does not exist
    #[arg(long, requires = "rig", help_heading = "Arm")]
    pub new_rig: bool,
}

impl ArmArgs {
    /// Loads the rig, and says which it is.
    pub fn rig(&self) -> anyhow::Result<Rig> {
        self.rig_choice().load()
    }

    /// The rig for a command that writes to its file, and that file. If one that was named does
    /// not exist, the user is asked, unless the command `may_start` it.
    pub fn rig_to_update(&self, may_start: bool) -> anyhow::Result<(Rig, PathBuf)> {
        self.rig_choice().load_to_update(|question| may_start || confirm(question))
    }

    fn rig_choice(&self) -> RigChoice {
        RigChoice { named: self.rig.clone(), is_real: !self.sim, speed: self.speed }
    }

    /// The simulator's starting state.
    pub fn scene(&self, table: Table) -> Scene {
        Scene { seed: self.seed, table, faults: self.fault.clone(), varied: self.vary }
    }

    /// The arm on the port, or else a simulator of `scene` and its hardware.
    pub fn open(&self, scene: Scene, rig: &Rig) -> anyhow::Result<(Hardware, Option<Simulator>)> {
        let Some(port) = &self.port else {
            let simulator = Simulator::new(scene);
            return Ok((simulator.hardware(), Some(simulator)));
        };
        let scheduling =
            if self.allow_no_realtime { Scheduling::BestEffort } else { Scheduling::Required };
        Ok((Hardware::on_port(port, scheduling, rig)?, None))
    }

    /// The same for work that needs nothing on the table.
    pub fn open_bare(&self, rig: &Rig) -> anyhow::Result<Hardware> {
        Ok(self.open(self.scene(Table::Empty), rig)?.0)
    }
}

/// Parses the name of a task of the simulated suite.
pub fn challenge(name: &str) -> Result<Challenge, String> {
    name.to_lowercase().replace('-', "_").parse().map_err(|_| {
        let names: Vec<_> = Challenge::ALL.iter().map(Challenge::to_string).collect();
        format!("choose from {}", names.join(", "))
    })
}
