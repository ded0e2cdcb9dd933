//! `tendon park`

use tendon_driver::Port;
use tendon_motion::arm::Purpose;
use tendon_runtime::{Session, park};

use crate::args::ArmArgs;
use crate::terminal::{Exit, Output, Terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Turn torque off where the arm is, without folding it. It falls unless you are holding it
    #[arg(long, conflicts_with = "sim")]
    release: bool,
    /// With --release: you are holding the arm, so do not ask
    #[arg(long, requires = "release")]
    supported: bool,
    #[command(flatten)]
    arm: ArmArgs,
}

pub fn run(Args { release, supported, arm }: Args, output: &Output) -> anyhow::Result<Exit> {
    let report = match &arm.port {
        Some(port) if release => {
            park::release(Port::open(port)?, supported, &*Terminal::watch(true)?)?
        }
        _ => {
            let rig = arm.rig()?;
            let hardware = arm.open_bare(&rig)?;
            park::park(Session::open(hardware, rig, Purpose::Park, Terminal::watch(!arm.sim)?)?)?
        }
    };
    output.show(&report)?;
    Ok(Exit::after(report.cause))
}
