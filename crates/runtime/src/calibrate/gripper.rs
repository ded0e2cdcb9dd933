//! The gripper horn's zero, from the gap between the fingers at a few openings.

use anyhow::ensure;
use firmware_bridge::control_table::RADIANS_PER_TICK;
use tendon_motion::arm::{GRIPPER, angle_of, gripper, poses};
use tendon_motion::control::Command;

use super::fit::{Fit, root_mean_square, rounded};
use super::guide::ask_number;
use crate::rig::parse::MAX_GRIPPER_OFFSET;
use crate::{RunError, Session};

const OPENINGS: [f64; 5] = [1.0, 0.75, 0.5, 0.25, 0.08];
/// Millimetres.
const MAX_RESIDUAL: f64 = 0.8;

/// Opens the empty gripper in steps, and asks for the gap at each.
pub fn run(session: &mut Session) -> Result<Fit, RunError> {
    session.robot.arm.travel(&poses::START)?;
    let before = f64::from(session.robot.rig.limits.zero_offsets[GRIPPER]) * RADIANS_PER_TICK;
    let mut samples = Vec::new();
    for opening in OPENINGS {
        session.robot.arm.perform(Command::Grip(opening))?;
        let gap = ask_number(session, "Millimetres between the fingers' pads:", "mm")?;
        let horn = session.robot.arm.latest().readings.servos[GRIPPER];
        samples.push((angle_of(horn.position) + before, gap));
    }
    Ok(fit(&samples)?)
}

/// Each sample is the horn's angle, and the gap in millimetres.
fn fit(samples: &[(f64, f64)]) -> anyhow::Result<Fit> {
    // Pads of any thickness only shift every gap, so the offset shows in the crank's curve alone.
    let residual_at = |degrees: f64| {
        let errors: Vec<_> = samples
            .iter()
            .map(|(angle, gap)| 2e3 * gripper::finger_offset(angle - degrees.to_radians()) - gap)
            .collect();
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        root_mean_square(errors.iter().map(|error| error - mean))
    };
    let candidates = (-450..=450)
        .map(|tenths| f64::from(tenths) / 10.0)
        .map(|degrees| (residual_at(degrees), degrees));
    let (residual, degrees) = candidates
        .fold((f64::INFINITY, 0.0), |best, next| if next.0 < best.0 { next } else { best });
    ensure!(
        residual <= MAX_RESIDUAL,
        "the gaps are {residual:.1} mm from any crank's, and {MAX_RESIDUAL} mm is allowed; measure again, in millimetres"
    );
    ensure!(
        degrees.abs() <= MAX_GRIPPER_OFFSET,
        "the gripper's horn is {degrees:.0}° off; remount it"
    );
    let settings = vec![("gripper_offset_deg", rounded(degrees).into())];
    Ok(Fit { table: "calibration", settings, residual, unit: "mm" })
}
