//! The workspace, from points where the fingertips touched the table.

use std::path::Path;

use anyhow::ensure;
use nalgebra::Vector3;
use tendon_motion::kinematics::{forward, lowest_point};
use tendon_motion::safety::{Region, WALL_TOLERANCE};

use super::fit::{CalibrationReport, Fit, list, rounded};
use crate::jog::{self, JogTask};
use crate::pendant::Pendant;
use crate::{Rig, Robot, Session};

/// The highest and lowest touch may differ by this much, in metres.
const MAX_UNEVENNESS: f64 = 0.008;
const MIN_SIDE: f64 = 0.05;
/// How far below the base a table may be sought, in metres.
const DEEPEST_TABLE: f64 = -0.08;

/// The rig while teaching: the old workspace must not keep the arm from the new one's corners.
pub fn teaching_rig(mut rig: Rig) -> Rig {
    let envelope = &mut rig.limits.envelope;
    let Region { low, high } = envelope.arm_space;
    envelope.workspace = Region::new([low.x, low.y, DEEPEST_TABLE], high.into());
    envelope.table = None;
    jog::reduced_speed(rig)
}

/// The points of the table that the hand has touched.
struct Touches(Vec<Vector3<f64>>);

impl JogTask for Touches {
    fn describe(&self) -> String {
        "Touch the table in each corner of the work area, and press Enter at each.".into()
    }

    fn mark(&mut self, robot: &Robot) -> Option<String> {
        let hand = forward(&robot.arm.latest().readings.joints());
        self.0.push(Vector3::new(hand.translation.x, hand.translation.y, lowest_point(&hand)));
        Some(format!("Marked point {}. Press q when all are marked.", self.0.len()))
    }
}

/// Has the operator jog to the corners, and stores their [`fit`] in the rig file at `path`.
pub fn teach(
    mut session: Session,
    pendant: impl Pendant,
    top: f64,
    path: &Path,
) -> anyhow::Result<CalibrationReport> {
    let mut touches = Touches(Vec::new());
    jog::by_hand(&mut session, pendant, &mut touches);
    let has_left = !session.operator.is_present();
    // While the operator is watched, a signal cannot end the program before the fit is stored.
    let _operator = session.operator.clone();
    match session.close().last.cause {
        Some(cause) if has_left => Ok(CalibrationReport::Stopped { cause }),
        _ => fit(&touches.0, top)?.store(path),
    }
}

/// The table at the highest of `touches`, and the box around them, from just above it up to `top`.
pub fn fit(touches: &[Vector3<f64>], top: f64) -> anyhow::Result<Fit> {
    ensure!(
        touches.len() >= 3,
        "too few points were marked; touch the table in at least three corners of the work area"
    );
    let (low, high) = touches
        .iter()
        .fold((touches[0], touches[0]), |(low, high), touch| (low.inf(touch), high.sup(touch)));
    let size = high - low;
    ensure!(
        size.z <= MAX_UNEVENNESS,
        "the points differ by {:.0} mm in height, and {:.0} is allowed; touch the table at each, or run `tendon calibrate joints`",
        size.z * 1e3,
        MAX_UNEVENNESS * 1e3
    );
    ensure!(
        size.xy().min() >= MIN_SIDE,
        "the points span under {MIN_SIDE} m in x or y; mark corners on both sides, near and far"
    );
    let settings = vec![
        ("low", list([low.x, low.y, high.z + WALL_TOLERANCE])),
        ("high", list([high.x, high.y, top])),
        ("table", rounded(high.z).into()),
    ];
    Ok(Fit { table: "workspace", settings, residual: size.z * 1e3 / 2.0, unit: "mm" })
}
