//! Why an arm is refused: what was found, what was expected, and what to do.

use std::fmt::Display;
use std::time::Duration;

use firmware_bridge::bus::BusError;
use firmware_bridge::control_table::hardware_error;
use firmware_bridge::link::LinkLost;
use itertools::Itertools;
use tendon_motion::arm::{SERVO_COUNT, SERVOS, SILENT_CYCLES, ServoSpec};

/// What to do when every servo's reply is late at once.
pub const BUSY_HOST_REMEDY: &str = "the host is probably too busy to pass the servos' replies on in time, so close other programs, or give the model fewer --threads";

/// The arm was not taken over, and is as it was: still holding if it held.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum AttachError {
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(transparent)]
    Link(#[from] LinkLost),
    #[error(
        "the port opens but no servo answers; check that the 12 V supply is on and the servo cable is in the adapter"
    )]
    Silence,
    #[error("{}", describe_missing(.0))]
    Missing(Vec<u8>),
    #[error("this is not the expected WidowX 250 S:{}\nCheck that the port is this arm's, or set a replacement servo up with `tendon servo provision NAME`", .0.concat())]
    WrongArm(Vec<String>),
    #[error(
        "servo settings differ from the profile:{}\nChanging them needs torque off, so nothing was changed. \
         Hold the arm, run `tendon park --release` and lay it on its cradle, then run `tendon servo provision NAME` for each",
        .0.concat()
    )]
    WrongSettings(Vec<String>),
    #[error(
        "{shadow} reads {ticks} ticks away from its twin, so the two would fight; \
         with the arm on its cradle and torque off, run `tendon servo provision {}`", .shadow.name
    )]
    TwinsDisagree { shadow: &'static ServoSpec, ticks: i32 },
    #[error(
        "{servo} has a hardware error ({}); run `tendon park`, remove the cause, then run `tendon servo reboot {}`",
        hardware_error::describe(*.bits), .servo.id
    )]
    HardwareError { servo: &'static ServoSpec, bits: u8 },
    #[error("{servo} is at {celsius} °C; run `tendon park` and let it cool")]
    TooHot { servo: &'static ServoSpec, celsius: u8 },
    #[error(
        "{servo} is {degrees:.0}° past the end of its travel; support the arm and turn that joint back by hand"
    )]
    BeyondTravel { servo: &'static ServoSpec, degrees: f64 },
    #[error("reading the servos takes {:.1} ms, too slow for a 10 ms cycle; {}", .took.as_secs_f64() * 1e3, slow_remedy(*.return_delay))]
    SlowLink { took: Duration, return_delay: i32 },
    #[error(
        "replies missed {SILENT_CYCLES} cycles in a row, which would stop a moving arm, though others were quick; {BUSY_HOST_REMEDY}"
    )]
    BusyHost,
    #[error(
        "{servo} reports its current with the opposite sign to the one that Tendon expects, so collisions would be misjudged; park the arm, and report this with the output of `tendon servo read {}`", .servo.id
    )]
    CurrentSign { servo: &'static ServoSpec },
    #[error("the arm is still moving; let go of it, or stop the program that drives it")]
    StillMoving,
    #[error(
        "{servo} did not accept {value} for {register}; check its cable, and that no other program drives the arm"
    )]
    NotAccepted { servo: &'static ServoSpec, register: &'static str, value: i32 },
}

/// A line about a setting that differs from the profile.
pub fn mismatch(servo: &ServoSpec, setting: &str, found: impl Display, expected: &str) -> String {
    format!("\n  {servo}: {setting} is {found}, expected {expected}")
}

/// Names servos that do not answer, and the cable to check. `ids` is sorted.
pub fn describe_missing(ids: &[u8]) -> String {
    let missing = SERVOS.iter().filter(|servo| ids.contains(&servo.id)).join(", ");
    let first = ids.first().copied().unwrap_or(1);
    let remedy = match SERVOS.iter().find(|servo| servo.id + 1 == first) {
        _ if ids.len() == SERVO_COUNT => {
            return "no servo answers; check the 12 V supply and the cable from the adapter".into();
        }
        Some(last_good) => format!("check the cable after {last_good}"),
        None => "check the cable from the adapter".into(),
    };
    format!("no answer from {missing}; {remedy}")
}

fn slow_remedy(return_delay: i32) -> String {
    if return_delay > 0 {
        format!(
            "a servo's Return Delay Time is {return_delay}: hold the arm, run `tendon park --release` and lay it on its cradle, then set it to 0 with `tendon servo provision NAME` on each"
        )
    } else {
        "the adapter's latency_timer is probably 16 ms: run `echo 1 | sudo tee /sys/bus/usb-serial/devices/ttyUSB*/latency_timer`".into()
    }
}
