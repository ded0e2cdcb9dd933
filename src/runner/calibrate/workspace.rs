//! The workspace, from points where the fingertips touched the table.

use anyhow::ensure;
use nalgebra::Vector3;
use tendon_motion::control::Report;
use tendon_motion::kinematics::{forward, lowest_point};
use tendon_motion::safety::{Limits, Region, WALL_TOLERANCE};

use super::{Fit, list, rounded};

/// The highest and lowest touch may differ by this much, in metres.
const MAX_UNEVENNESS: f64 = 0.008;
const MIN_SIDE: f64 = 0.05;
/// How far below the base a table may be sought, in metres.
const DEEPEST_TABLE: f64 = -0.08;

/// The limits while teaching: the old workspace must not keep the arm from the new one's corners.
pub fn teaching_limits(mut limits: Limits) -> Limits {
    let Region { low, high } = limits.envelope.arm_space;
    limits.envelope.workspace = Region::new([low.x, low.y, DEEPEST_TABLE], high.into());
    limits.envelope.table = None;
    limits
}

/// The point of the table that the hand touches in this tick.
pub fn touch(report: &Report) -> Vector3<f64> {
    let hand = forward(&report.readings.joints());
    Vector3::new(hand.translation.x, hand.translation.y, lowest_point(&hand))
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
        ("workspace", "low", list([low.x, low.y, high.z + WALL_TOLERANCE])),
        ("workspace", "high", list([high.x, high.y, top])),
        ("workspace", "table", rounded(high.z).into()),
    ];
    Ok(Fit { settings, residual: size.z * 1e3 / 2.0, unit: "mm" })
}
