//! Turning torque off: on the cradle, or in the operator's hands.

use std::task::Poll;

use anyhow::ensure;
use serde::Serialize;
use tendon_driver::{ParkError, Port, could_fall};
use tendon_motion::safety::Cause;

use crate::{Operator, Session};

/// How it went.
#[derive(Serialize, derive_more::Display)]
#[display("{words}")]
#[allow(missing_docs)]
pub struct ParkReport {
    outcome: &'static str,
    pub cause: Option<Cause>,
    pub torque_on: bool,
    #[serde(skip)]
    words: String,
}

/// Folds the arm onto its cradle, and only then turns torque off.
pub fn park(mut session: Session) -> anyhow::Result<ParkReport> {
    let (outcome, cause, words) = match session.robot.arm.park() {
        Ok(()) => ("parked", None, "The arm is parked, and torque is off.".into()),
        Err(failure @ ParkError::NotThere(Some(cause))) => {
            session.report_stop(&cause.into());
            ("stopped", Some(cause), format!("Not parked: {failure}."))
        }
        Err(failure) => return Err(failure.into()),
    };
    Ok(ParkReport {
        outcome,
        cause,
        torque_on: session.robot.arm.latest().readings.torque_on(),
        words,
    })
}

/// Turns torque off where the arm is. An operator who has not said that it `is_supported` is asked.
pub fn release(
    mut port: Port,
    is_supported: bool,
    operator: &dyn Operator,
) -> anyhow::Result<ParkReport> {
    operator.take_over();
    if !is_supported && operator.is_present() && could_fall(port.bus())? {
        let question = "The arm is raised, and will fall when torque goes off. Are you holding it?";
        let answer =
            std::iter::repeat_with(|| operator.poll_yes(question, false)).find(Poll::is_ready);
        ensure!(
            answer == Some(Poll::Ready(true)),
            "torque is still on; hold the arm, or use `tendon park`"
        );
    }
    if let cause @ Some(_) = operator.stop_handle().standing() {
        let words = "Stopped. Torque is as it was.".into();
        return Ok(ParkReport { outcome: "stopped", cause, torque_on: true, words });
    }
    tendon_driver::release(port.bus())?;
    let words = "Torque is off on every servo that answers.".into();
    Ok(ParkReport { outcome: "released", cause: None, torque_on: false, words })
}
