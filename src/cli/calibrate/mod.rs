//! `tendon calibrate`

mod camera;

use std::path::Path;
use std::task::Poll;

use anyhow::{Context, bail, ensure};
use nalgebra::Vector3;
use serde_json::json;
use tendon::runner::calibrate::{Fit, Stopped, gripper, joints, load, workspace};
use tendon::runner::rig::{Rig, set_value};
use tendon::runner::station::Station;
use tendon_motion::arm::Purpose;
use tendon_motion::safety::Cause;
use tendon_tabletop::Tabletop;

use super::operator::Operator;
use super::options::{ArmArgs, NewRigArgs, number, numbers};
use super::{Exit, Output, aftermath, jog};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Each joint's zero, from twelve measurements with a level and a ruler
    Joints(Guided),
    /// The gripper's zero, from five measurements of its gap
    Gripper(Guided),
    /// The arm's masses, from its servos' current. The gripper must be empty
    Load(Guided),
    /// The camera's place and lens, from seeing the gripper at 48 poses. Clear the table first
    Camera(camera::Args),
    /// The table's height and the work area, by jogging the fingertips onto its corners
    Workspace {
        /// A corner on the table, in metres, instead of jogging to it. Give at least three
        #[arg(long, value_name = "X,Y,Z", allow_hyphen_values = true, value_parser = numbers::<3>)]
        point: Vec<[f64; 3]>,
        #[command(flatten)]
        new: NewRigArgs,
        #[command(flatten)]
        arm: ArmArgs,
    },
}

#[derive(clap::Args)]
pub struct Guided {
    /// Start moving without asking
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    new: NewRigArgs,
    #[command(flatten)]
    arm: ArmArgs,
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Joints(args) => guide(&args, output, |station, operator| {
            joints::run(station, &mut |station, question| ask_number(station, operator, question))
        }),
        Command::Gripper(args) => guide(&args, output, |station, operator| {
            gripper::run(station, &mut |station, question| ask_number(station, operator, question))
        }),
        Command::Load(args) => guide(&args, output, |station, _| load::run(station)),
        Command::Camera(args) => camera::run(args, output),
        Command::Workspace { point, new, arm } => {
            let (rig, path) = arm.rig_to_update(new.new_rig || !point.is_empty())?;
            let top = rig.limits.envelope.workspace.high.z;
            if !point.is_empty() {
                return store(
                    workspace::fit(&point.into_iter().map(Vector3::from).collect::<Vec<_>>(), top)?,
                    &path,
                    output,
                );
            }
            let operator = Operator::start(!arm.sim)?;
            ensure!(
                operator.is_present(),
                "jogging needs a terminal; in a script, give the corners with --point"
            );
            let rig = Rig { limits: workspace::teaching_limits(rig.limits), ..rig };
            let mut station = jog::attach(&arm, rig, &operator)?;
            let touches = jog::by_hand(
                &mut station,
                &operator,
                jog::Errand::Mark(
                    "Touch the table in each corner of the work area, and press Enter at each.",
                ),
            );
            aftermath::report_rest(&station);
            if let Some(cause) = station.pilot.latest().cause.filter(|_| operator.has_left()) {
                return report_stopped(cause, output);
            }
            store(workspace::fit(&touches, top)?, &path, output)
        }
    }
}

fn guide(
    args: &Guided,
    output: &Output,
    routine: impl FnOnce(&mut Station, &Operator) -> anyhow::Result<Fit>,
) -> anyhow::Result<Exit> {
    // Nothing real moves in the simulator, so there one word will do for both questions.
    let (rig, path) = args.arm.rig_to_update(args.new.new_rig || (args.yes && args.arm.sim))?;
    let arm = args.arm.open(Tabletop::empty())?;
    let operator = Operator::start(!args.arm.sim)?;
    if !args.yes && (operator.is_present() || !args.arm.sim) {
        ensure!(
            operator.is_present(),
            "the arm would move, and there is no terminal to ask at; clear the space around it, and add --yes"
        );
        let question = "The arm will move. Clear the space around it, then press Enter. While it moves, any key stops it.";
        let wait = || std::thread::sleep(tendon_motion::PERIOD);
        let any_key: Vec<u8> = (0..=u8::MAX).collect();
        let is_agreed = operator.choose(question, &any_key, wait) == Some(b'\n');
        ensure!(is_agreed, "cancelled; nothing moved");
    }
    let mut station = Station::attach(arm, rig, Purpose::Work, operator.stop.clone())?;
    let fit = routine(&mut station, &operator);
    if let Some(&Stopped(cause)) = fit.as_ref().err().and_then(|error| error.downcast_ref()) {
        aftermath::report_stop(station.stop(cause), &station);
        aftermath::attend(&mut station, &operator, false);
        aftermath::report_rest(&station);
        return report_stopped(cause, output);
    }
    aftermath::report_rest(&station);
    store(fit.context("the rig file is unchanged")?, &path, output)
}

fn report_stopped(cause: Cause, output: &Output) -> anyhow::Result<Exit> {
    let fields = json!({ "outcome": "stopped", "cause": cause.name() });
    output.report(&fields, "Stopped. The rig file is unchanged.")?;
    Ok(Exit::SafetyStop)
}

fn store(
    Fit { settings, residual, unit }: Fit,
    path: &Path,
    output: &Output,
) -> anyhow::Result<Exit> {
    let comment = format!("from `tendon calibrate`, residual {residual:.2} {unit}");
    Rig::update(path, |document| {
        settings
            .iter()
            .for_each(|(table, key, value)| set_value(document, table, key, value, &comment))
    })?;
    let mut fields =
        json!({ "outcome": "calibrated", "residual": residual, "unit": unit, "rig": path });
    let mut lines = String::new();
    for (table, key, value) in &settings {
        // A TOML number or list of numbers is also JSON.
        fields[key] = value.to_string().parse()?;
        // An exemplar is of no use to a reader.
        if !value.is_str() {
            lines += &format!("{table}.{key} = {value}\n");
        }
    }
    output.report(
        &fields,
        format_args!("{lines}Residual: {residual:.2} {unit}. Saved in {}", path.display()),
    )?;
    Ok(Exit::Normal)
}

fn ask_number(station: &mut Station, operator: &Operator, question: &str) -> anyhow::Result<f64> {
    loop {
        match operator.poll_line(question) {
            Poll::Pending => aftermath::watch(station),
            Poll::Ready(None) => {
                station.pilot.settle().map_err(Stopped)?;
                operator.check_input()?;
                bail!("the input ended before every question was answered")
            }
            Poll::Ready(Some(line)) => match measurement(&line) {
                Some(number) => return Ok(number),
                _ if operator.is_present() || line.trim().is_empty() => {
                    tracing::info!("Type one number, such as -1.5")
                }
                _ => bail!("expected one number, such as -1.5, and got {:?}", line.trim()),
            },
        }
        if let Some(cause) = station.pilot.latest().cause {
            return Err(Stopped(cause).into());
        }
    }
}

/// A number as people write it: with its unit, or with a decimal comma.
fn measurement(line: &str) -> Option<f64> {
    let bare = line.trim_matches(|c: char| c.is_whitespace() || "°m\u{feff}".contains(c));
    number(&bare.replace(',', ".")).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_measurement_keeps_its_sign() {
        for line in ["-1.5", "−1.5", "–1,5°", "\u{a0}−1.5 mm\r\n"] {
            assert_eq!(super::measurement(line), Some(-1.5), "{line}");
        }
        assert_eq!(super::measurement("1.5 cm"), None);
    }
}
