//! The operator's part in a calibration.

use std::path::Path;
use std::task::Poll;

use anyhow::{anyhow, ensure};
use tendon_motion::PERIOD;

use super::{CalibrationReport, Fit};
use crate::{Operator, RunError, Session, typed};

/// Fails unless the operator says that the arm may move.
pub fn agree_to_move(operator: &dyn Operator) -> anyhow::Result<()> {
    ensure!(
        operator.is_present(),
        "the arm would move, and there is no terminal to ask at; clear the space around it, and add --yes"
    );
    let question = "The arm will move. Clear the space around it, then press Enter. While it moves, any key stops it.";
    let any_key: Vec<u8> = (0..=u8::MAX).collect();
    let key = operator.choose(question, &any_key, &mut || std::thread::sleep(PERIOD));
    ensure!(key == Some(b'\n'), "cancelled; nothing moved");
    Ok(())
}

/// Runs `routine`, and stores what it finds in the rig file at `path`.
pub fn guide(
    mut session: Session,
    path: &Path,
    routine: impl FnOnce(&mut Session) -> Result<Fit, RunError>,
) -> anyhow::Result<CalibrationReport> {
    let fit = match routine(&mut session) {
        Ok(fit) => Ok(fit),
        Err(RunError::Failed(error)) => Err(error.context("the rig file is unchanged")),
        Err(RunError::Stopped(stop)) => {
            let cause = session.halt(stop).cause();
            session.offer_menu();
            session.close();
            return Ok(CalibrationReport::Stopped { cause });
        }
    };
    // While the operator is watched, a signal cannot end the program before the fit is stored.
    let _operator = session.operator.clone();
    session.close();
    fit?.store(path)
}

/// Asks for a number in `unit`, while the arm holds.
pub(super) fn ask_number(
    session: &mut Session,
    question: &str,
    unit: &str,
) -> Result<f64, RunError> {
    let wanted = format!("one number, such as -1.5{unit}");
    loop {
        match session.operator.poll_line(question) {
            Poll::Pending => session.hold(),
            Poll::Ready(None) => {
                session.robot.arm.settle()?;
                session.operator.check_input()?;
                return Err(anyhow!("the input ended before every question was answered").into());
            }
            Poll::Ready(Some(line)) => match typed::measurement(&line, unit) {
                Some(number) => return Ok(number),
                None if session.operator.is_present() || line.trim().is_empty() => {
                    tracing::info!("Type {wanted}")
                }
                None => return Err(anyhow!("expected {wanted}, and got {:?}", line.trim()).into()),
            },
        }
        if let Some(cause) = session.robot.arm.latest().cause {
            return Err(cause.into());
        }
    }
}
