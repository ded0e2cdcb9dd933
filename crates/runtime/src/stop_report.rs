//! After a stop: its cause and remedy in words, and the ten seconds before it in a file.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firmware_bridge::control_table::hardware_error;
use serde_json::json;
use tendon_driver::{ArmHandle, BUSY_HOST_REMEDY, describe_missing};
use tendon_motion::arm::{JOINTS, Readings, SERVOS, SILENT_CYCLES};
use tendon_motion::control::Report;
use tendon_motion::safety::{Cause, MAX_STEP_METRES, MAX_STEP_RADIANS};
use tendon_policy::PolicyError;

use crate::Stop;

const VERSION: u32 = 1;

/// What happened and what to do about it.
pub fn explain(cause: Cause, arm: &ArmHandle) -> String {
    let now = &arm.latest().readings;
    let then =
        arm.history().find(|report| report.cause.is_some()).map_or(now, |report| &report.readings);
    let words = match cause {
        Cause::StopKey => "a key, or Stop on the live page, was pressed",
        Cause::StopButton => {
            "the stop button's circuit is open; release the button, or check its wiring"
        }
        Cause::Interrupt => "the program was interrupted",
        Cause::Terminate => "the program was told to end",
        Cause::Hangup => {
            "the terminal was closed or its connection dropped; check the link before running again"
        }
        Cause::TerminalBlocked => {
            "the terminal stopped taking output, so nobody could follow the run; press Ctrl-Q, or check the connection"
        }
        Cause::ParseFailure => {
            "an answer could not be parsed, or was a vector of -100; check that the model suits this scene, with `tendon model ask`"
        }
        Cause::GripperLost => "three frames in a row did not show the gripper where it should be",
        Cause::CameraFrozen => {
            "the camera gave no new picture for half a second; check its cable and its server"
        }
        Cause::PolicyTimeout => {
            "the policy made no progress for 30 seconds; check for swapping with `free -h`"
        }
        Cause::PolicyCrashed => {
            "the policy's process ended; if memory ran out, use a smaller quantization level"
        }
        Cause::PolicyDisconnected => {
            "the connection to the policy's server was lost; check the server and the network"
        }
        Cause::PolicyError => "the policy's server replied with an error; see its log",
        Cause::MalformedReply => {
            "the policy's reply was not what was expected; check --preset, or the policy file's keys and `width`"
        }
        Cause::OversizedReply => {
            "the policy's reply was too large; have its server send only the actions"
        }
        Cause::ControlPanic => {
            "the control thread died or hung; this is a bug, so please report it with the saved file"
        }
        Cause::LateCycles => {
            "the control loop missed ten cycles in a row; close other real-time work, and check with `tendon bench loop`"
        }
        Cause::LinkLost => "the serial link failed; plug the USB adapter in again",
        Cause::OutsideWorkspace => {
            "the arm was measured outside its limits; check for a heavy load, or something pushing it"
        }
        Cause::AbsurdAction => &format!(
            "an action was not finite, or led over {MAX_STEP_METRES} m or {MAX_STEP_RADIANS} rad from the last target; actions are in metres and radians, with the gripper from 0 (closed) to 1"
        ),
        Cause::ServoSilent => &describe_silence(arm),
        Cause::Collision { joint } => &format!(
            "the {} joint hit something, is jammed, or was blocked in ten moves running; clear its way or lighten the load. If the task needs force, raise `contact_force` in the rig file, and if nothing touched the arm, run `tendon calibrate load`",
            JOINTS[joint].name
        ),
        Cause::TwinsDisagree { joint } => &format!(
            "the two {0} servos read far apart, and pulled against each other; park, check their horns, then run `tendon servo provision {0}_shadow`",
            JOINTS[joint].name
        ),
        Cause::Overheat { servo } => &format!(
            "{} is at {} °C; park the arm now and let it cool",
            SERVOS[servo], now.servos[servo].celsius
        ),
        Cause::ServoError { servo } => &format!(
            "{} reports a hardware error ({}) and may be limp; park, remove the cause, then run `tendon servo reboot {}`",
            SERVOS[servo],
            hardware_error::describe(now.servos[servo].hardware_error),
            SERVOS[servo].id
        ),
        Cause::TorqueLost { servo } => &format!(
            "{} has restarted and is limp; park, then check the power supply and its cable",
            SERVOS[servo]
        ),
        Cause::Voltage { servo } => &format!(
            "{} measured {:.1} V; check the 12 V supply and its plug",
            SERVOS[servo], then.servos[servo].volts
        ),
    };
    words.into()
}

/// As [`explain`], with the stop's own detail.
pub fn explain_stop(stop: &Stop, arm: &ArmHandle) -> String {
    let words = explain(stop.cause(), arm);
    match stop {
        Stop::GripperLost(why) => format!("{words} ({why}); {}", why.remedy()),
        Stop::CameraFrozen(Some(why)) => {
            format!("{words} ({why}); start the camera again, with the settings that it had")
        }
        Stop::Policy(failure @ PolicyError::Remote { .. }) => {
            let remedy = match (stop.cause(), words.split_once("; ")) {
                (Cause::PolicyTimeout, _) => {
                    "check the server, or raise `timeout_s` in a policy file"
                }
                (Cause::MalformedReply | Cause::OversizedReply, Some((_, remedy))) => remedy,
                _ => "check the server, its log and the network",
            };
            format!("{failure}; {remedy}")
        }
        _ => words,
    }
}

/// Servos that are still silent, or else those that were when the arm stopped.
fn describe_silence(arm: &ArmHandle) -> String {
    let silent = |readings: &Readings| -> Vec<u8> {
        let servos = SERVOS.iter().zip(readings.servos);
        servos.filter(|(_, servo)| servo.missed >= SILENT_CYCLES).map(|(spec, _)| spec.id).collect()
    };
    let now = silent(&arm.latest().readings);
    if !now.is_empty() {
        return describe_missing(&now);
    }
    let mut before = arm.history().map(|report| &report.readings);
    match before.find(|readings| !silent(readings).is_empty()) {
        // The first servos may have answered before the host fell behind.
        Some(then) if then.blank_cycles >= SILENT_CYCLES - 1 => {
            format!("no servo's reply came for three cycles, and now all do; {BUSY_HOST_REMEDY}")
        }
        Some(then) => format!(
            "replies were lost for three cycles, and have come back. Then: {}",
            describe_missing(&silent(then))
        ),
        None => "replies were lost for three cycles, and have come back; check the cables".into(),
    }
}

/// Writes the arm's history to a new file in `folder`.
pub fn save(stop: &Stop, arm: &ArmHandle, folder: &Path) -> anyhow::Result<PathBuf> {
    let stamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let path = folder.join(format!("{stamp}-{}-{}.json", std::process::id(), stop.cause()));
    let record = json!({
        "format": "tendon-stop",
        "version": VERSION,
        "cause": stop.cause(),
        "explanation": explain_stop(stop, arm),
        "ticks": arm.history().map(tick_fields).collect::<Vec<_>>(),
    });
    tendon_host::write(&path, &serde_json::to_vec(&record)?)?;
    Ok(path)
}

fn tick_fields(report: &Report) -> serde_json::Value {
    let servos = &report.readings.servos;
    json!({
        "time": report.time.as_secs_f64(),
        "stopped": report.cause.is_some(),
        "intended": report.intended,
        "goals": report.goals.map(|goal| goal.0),
        "gripper_pwm": report.gripper_pwm,
        "positions": servos.map(|servo| servo.position.0),
        "torques": servos.map(|servo| (servo.torque * 1e3).round() / 1e3),
        "volts": servos.map(|servo| servo.volts),
        "celsius": servos.map(|servo| servo.celsius),
        "torque_on": servos.map(|servo| servo.torque_on),
        "missed": servos.map(|servo| servo.missed),
        "lost_replies": servos.map(|servo| servo.lost_replies),
    })
}
