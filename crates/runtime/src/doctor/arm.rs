//! The port and the servos.

use std::path::Path;

use firmware_bridge::serial::PortError;
use tendon_driver::{AttachError, Diagnosis, Port, RoundTrips, diagnose};
use tendon_motion::arm::SERVOS;
use tendon_motion::safety::{HEAT_WARNING_MARGIN, VOLTS};

use super::Check;

/// Checks as far as the port and the bus allow.
pub fn check(port: &Path) -> Vec<Check> {
    let mut opened = match Port::open(port) {
        Ok(opened) => opened,
        Err(error) => {
            let name = match error {
                PortError::Forbidden(_) => "permissions",
                PortError::Busy { .. } => "port_free",
                _ => "adapter",
            };
            return vec![Check::new(name, Err::<&str, _>(error))];
        }
    };
    let passed = |name, found: &str| Check::new(name, Ok::<_, &str>(found));
    let mut checks = vec![
        passed("adapter", &port.display().to_string()),
        passed("permissions", "readable and writable"),
        passed("port_free", "no other program has it"),
    ];
    let diagnosis = diagnose(opened.bus());
    checks.push(Check::new("servos", diagnosis.as_ref().map(|_| "nine, of the expected models")));
    checks.extend(diagnosis.into_iter().flat_map(check_servos));
    checks
}

fn check_servos(diagnosis: Diagnosis) -> [Check; 8] {
    let readings = diagnosis.readings.servos;
    let servos = || SERVOS.iter().zip(&readings);
    let voltage = match servos().find(|(_, reading)| !VOLTS.contains(&reading.volts)) {
        Some((servo, reading)) => Err(format!(
            "{servo} measures a voltage of {:.1} V; use the arm's 12 V supply, and check its plug",
            reading.volts
        )),
        None => Ok(format!("{:.1} V", readings[0].volts)),
    };
    let too_warm = (servos().zip(diagnosis.temperature_limits))
        .filter(|((_, read), limit)| read.celsius >= limit.saturating_sub(HEAT_WARNING_MARGIN))
        .map(|((servo, read), _)| AttachError::TooHot { servo, celsius: read.celsius });
    let in_error = (servos().filter(|(_, reading)| reading.alert))
        .map(|(servo, reading)| AttachError::HardwareError { servo, bits: reading.hardware_error });
    let warmest = readings.iter().map(|reading| reading.celsius).max().unwrap_or(0);
    let settings = diagnosis.settings.map(|()| "modes, offsets and limits match the profile");
    [
        Check::new("servo_settings", settings),
        Check::new("twins", diagnosis.twins.map(|()| "both pairs agree")),
        Check::new("travel", diagnosis.travel.map(|()| "every joint is within its range")),
        Check::new("current_sign", diagnosis.current_signs.map(describe_signs)),
        Check::new("voltage", voltage),
        Check::new("heat", unless(too_warm, &format!("{warmest} °C at most"))),
        Check::new("servo_errors", unless(in_error, "none")),
        Check::new("round_trip", diagnosis.round_trip.map(describe_round_trips)),
    ]
}

/// What was `found`, or else each fault on a line.
fn unless(faults: impl Iterator<Item = AttachError>, found: &str) -> Result<&str, String> {
    let faults: Vec<_> = faults.map(|fault| fault.to_string()).collect();
    if faults.is_empty() { Ok(found) } else { Err(faults.join("\n")) }
}

fn describe_signs(servos_shown: usize) -> &'static str {
    match servos_shown {
        0 => "not seen, as no servo bears a load; check again after `tendon jog --pose home`",
        _ => "reversed servos report their current as expected",
    }
}

fn describe_round_trips(RoundTrips { median, worst }: RoundTrips) -> String {
    let [median, worst] = [median, worst].map(|time| time.as_secs_f64() * 1e3);
    format!("{median:.1} ms for all nine, and {worst:.1} ms at worst")
}
