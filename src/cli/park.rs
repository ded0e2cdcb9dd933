//! `tendon park`

use std::path::Path;

use anyhow::ensure;
use firmware_bridge::bus::Bus;
use firmware_bridge::serial::SerialLink;
use serde_json::json;
use tendon::runner::station::Station;
use tendon_motion::arm::{self, BAUD, Purpose};
use tendon_tabletop::Tabletop;

use super::operator::Operator;
use super::options::ArmArgs;
use super::{Exit, Output, aftermath};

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

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    if let Some(port) = args.arm.port.as_ref().filter(|_| args.release) {
        return release(port, args.supported, output);
    }
    let (rig, arm) = (args.arm.rig()?, args.arm.open(Tabletop::empty())?);
    let operator = Operator::start(!args.arm.sim)?;
    let mut station = Station::attach(arm, rig, Purpose::Park, operator.stop.clone())?;
    let parked = station.pilot.park();
    let (cause, words) = match parked {
        Ok(()) => (None, "The arm is parked, and torque is off.".to_owned()),
        Err(tendon_motion::realtime::ParkError::NotThere(Some(cause))) => {
            aftermath::report_stop(cause, &station);
            (Some(cause.name()), format!("Not parked: {}.", parked.unwrap_err()))
        }
        Err(failure) => return Err(failure.into()),
    };
    let outcome = if cause.is_some() { "stopped" } else { "parked" };
    output.report(&json!({ "outcome": outcome, "cause": cause, "torque_on": station.pilot.latest().readings.torque_on() }), words)?;
    Ok(if cause.is_some() { Exit::SafetyStop } else { Exit::Normal })
}

fn release(port: &Path, is_supported: bool, output: &Output) -> anyhow::Result<Exit> {
    let mut bus = Bus::new(SerialLink::open(port, BAUD)?);
    let operator = Operator::start(true)?;
    if !is_supported && operator.is_present() && arm::could_fall(&mut bus)? {
        let question = "The arm is raised, and will fall when torque goes off. Are you holding it?";
        let answer = std::iter::repeat_with(|| operator.confirmation(question)).flatten().next();
        ensure!(answer == Some(true), "torque is still on; hold the arm, or use `tendon park`");
    }
    if let Some(cause) = operator.stop.standing() {
        output.report(
            &json!({ "outcome": "stopped", "cause": cause.name(), "torque_on": true }),
            "Stopped. Torque is as it was.",
        )?;
        return Ok(Exit::SafetyStop);
    }
    arm::release(&mut bus)?;
    output.report(
        &json!({ "outcome": "released", "cause": null, "torque_on": false }),
        "Torque is off on every servo that answers.",
    )?;
    Ok(Exit::Normal)
}
