//! What follows a run: the report of a stop, and the operator's choices while the arm holds.

use std::task::Poll;

use tendon::runner::station::Station;
use tendon::runner::stop_report;
use tendon_motion::PERIOD;
use tendon_motion::control::Command;
use tendon_motion::safety::Cause;
use tendon_record::recording::NoteKind;
use tracing::{error, info, warn};

use super::operator::Operator;

/// Prints a stop's cause and remedy, and saves the time before it.
pub fn report_stop(cause: Cause, station: &Station) {
    let explanation = stop_report::explain_stop(cause, station);
    error!("Safety stop ({}): {explanation}.", cause.name());
    station.journal().note(NoteKind::Remedy, explanation);
    match stop_report::save(cause, station) {
        Ok(path) => info!("The last ten seconds are in {}", path.display()),
        Err(failure) => warn!("The last ten seconds were not saved: {failure:#}"),
    }
}

/// Watches the arm and obeys the operator until they leave or it is parked. Returns true if they
/// have reset the latch and want to go on, which is offered only if `can_continue`.
pub fn attend(station: &mut Station, operator: &Operator, can_continue: bool) -> bool {
    while operator.wants_menu() && !station.pilot.is_only_watching() {
        let latched = station.pilot.latest().cause.is_some();
        let next = match (latched, can_continue) {
            (true, _) => "[r] reset  ",
            (false, true) => "[c] continue  ",
            (false, false) => "",
        };
        let menu = format!("The arm is holding. [p] park  [o] open the gripper  {next}[q] quit");
        let Some(key) = operator.choose(&menu, b"porcq", || watch(station)) else { break };
        if b"po".contains(&key) {
            station.pilot.acknowledge_stop();
            if !can_reach(station) {
                continue;
            }
        }
        match key {
            b'p' => match station.pilot.park() {
                Ok(()) => break,
                Err(failure) => error!("Not parked: {failure}"),
            },
            b'o' => drop(station.pilot.perform(Command::Grip(1.0))),
            b'r' if latched && reset(station) => info!("Reset. Nothing moves until you say so."),
            b'c' if can_continue && station.pilot.latest().cause.is_none() => return true,
            b'q' => break,
            _ => {}
        }
    }
    false
}

/// Clears the latch at the operator's request, or says why not.
pub fn reset(station: &mut Station) -> bool {
    station.pilot.acknowledge_stop();
    if !can_reach(station) {
        return false;
    }
    let Err(cause) = station.pilot.perform(Command::Reset) else { return true };
    let fault = station.pilot.latest().fault.unwrap_or(cause);
    error!("Not reset: {}.", stop_report::explain(fault, &station.pilot));
    false
}

fn can_reach(station: &mut Station) -> bool {
    !station.pilot.is_cut_off()
        || station
            .reattach()
            .inspect_err(|failure| error!("Cannot reach the arm: {failure:#}"))
            .is_ok()
}

/// Watches the arm until a line has been typed. `None` if none will be.
pub fn ask_line(station: &mut Station, operator: &Operator, question: &str) -> Option<String> {
    loop {
        match operator.poll_line(question) {
            Poll::Ready(line) => return line,
            Poll::Pending => watch(station),
        }
    }
}

/// Says how the arm is left.
pub fn report_rest(station: &Station) {
    if station.pilot.is_only_watching() {
        info!("Nothing was sent to the arm.");
    } else if station.pilot.latest().released {
        info!("The arm is parked, and torque is off.");
    } else if !station.pilot.is_cut_off() && !station.pilot.latest().readings.torque_on() {
        warn!("Some servos are limp or unpowered; the rest hold. Support the arm if it sags.");
    } else if station.simulation().is_none() || station.pilot.latest().cause.is_some() {
        info!(
            "The arm is holding, with torque on. Fold it with `tendon park` before you cut power."
        );
    }
}

/// One tick of holding. Heat can still build up, so new faults are announced.
pub fn watch(station: &mut Station) {
    let before = station.pilot.latest().fault;
    let _ = station.tick(&mut super::progress::warn_of_heat);
    if let Some(fault) = station
        .pilot
        .latest()
        .fault
        .filter(|fault| before != Some(*fault) && *fault != Cause::StopKey)
    {
        warn!("Note: {}.", stop_report::explain(fault, &station.pilot));
    }
    if station.simulation().is_some() || station.pilot.is_cut_off() {
        std::thread::sleep(PERIOD);
    }
}
