//! Closed-form inverse kinematics.
//!
//! The last three axes meet, so the wrist's position fixes the first three joints and the
//! rotation left over fixes the rest. A pose has up to eight solutions: the wrist ahead of the
//! waist or behind it, the elbow up or down, and the wrist flipped or not.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use nalgebra::{Isometry3, Matrix3, Rotation3, Vector3};

use crate::arm::{JOINTS, Joints, TOOL_LENGTH, largest_difference};

const SHOULDER_HEIGHT: f64 = JOINTS[0].origin[2] + JOINTS[1].origin[2];
const ELBOW_AHEAD: f64 = JOINTS[2].origin[0];
const ELBOW_ABOVE: f64 = JOINTS[2].origin[2];
const FOREARM: f64 = JOINTS[3].origin[0] + JOINTS[4].origin[0];
const HAND: f64 = JOINTS[5].origin[0] + TOOL_LENGTH;
/// Below this a distance or sine is rounding noise, and the joint that it would decide stays put.
const DEGENERATE: f64 = 1e-9;
/// One encoder tick separates the two ends of a full-turn joint, so limits are soft by half of it.
const LIMIT_SLACK: f64 = 8e-4;
/// Within this of straight, in radians, the wrist's two rolls turn far for a small move of the tool.
const NEARLY_STRAIGHT: f64 = 0.25;
/// How far a straight wrist may point off, so that its rolls need not turn: 0.6°, or 1.6 mm.
const POINTING_SLACK: f64 = 0.01;

/// Why no joint angles give a pose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Unreachable {
    #[error(
        "the pose is out of the arm's reach; give metres and radians, with the tool within 0.65 m of the base"
    )]
    OutOfReach,
    #[error(
        "the pose needs a joint beyond its limit; try other angles or a point farther from the base"
    )]
    JointLimit,
    #[error(
        "the wrist is straight on the way there, and would have to spin half a turn; tilt the fingers down first"
    )]
    WristFlip,
}

/// As [`inverse`], for the next point of a path from `previous`. A path that passes close to a
/// straight wrist would spin both rolls by half a turn: it is bent a little, or else refused.
pub fn inverse_along_path(
    base_from_tool: &Isometry3<f64>,
    previous: &Joints,
) -> Result<Joints, Unreachable> {
    let exact = inverse(base_from_tool, previous)?;
    let [.., roll, bend, rotate] = exact;
    if bend.abs() >= NEARLY_STRAIGHT {
        return Ok(exact);
    }
    // Leaving the forearm `lag` short of its roll misses the direction by bend × sin(lag).
    let slack = POINTING_SLACK * (2.0 - 2.0 * bend.abs() / NEARLY_STRAIGHT).min(1.0);
    let most = (slack / bend.abs()).min(1.0).asin();
    let wanted = roll - previous[3];
    let lag = if most == FRAC_PI_2 { wanted } else { wanted.clamp(-most, most) };
    if (roll - lag).abs() > previous[3].abs().max(FRAC_PI_2 - 0.05) + DEGENERATE {
        return Err(Unreachable::WristFlip);
    }
    let rotate = fit(5, rotate + lag).ok_or(Unreachable::JointLimit)?;
    Ok([exact[0], exact[1], exact[2], roll - lag, bend * lag.cos(), rotate])
}

/// Joints that put the tool at `base_from_tool`, on the branch of `near` if the limits allow.
pub fn inverse(base_from_tool: &Isometry3<f64>, near: &Joints) -> Result<Joints, Unreachable> {
    let rotation = base_from_tool.rotation.to_rotation_matrix().into_inner();
    let wrist = base_from_tool.translation.vector - rotation.column(0) * HAND;
    let (radius, height) = (wrist.xy().norm(), wrist.z - SHOULDER_HEIGHT);
    let upper_arm = (ELBOW_AHEAD * ELBOW_AHEAD + ELBOW_ABOVE * ELBOW_ABOVE).sqrt();
    let lean = ELBOW_ABOVE.atan2(ELBOW_AHEAD);

    let cos_bend = (radius * radius + height * height - upper_arm * upper_arm - FOREARM * FOREARM)
        / (2.0 * upper_arm * FOREARM);
    if cos_bend.is_nan() || cos_bend.abs() > 1.0 + DEGENERATE {
        return Err(Unreachable::OutOfReach);
    }
    let bend = cos_bend.clamp(-1.0, 1.0).acos();
    let rise = (FOREARM * bend.sin()).atan2(upper_arm + FOREARM * cos_bend);
    let heading = if radius < DEGENERATE { near[0] } else { wrist.y.atan2(wrist.x) };

    let side = if (heading - near[0]).cos() >= 0.0 { 1.0 } else { -1.0 };
    let elbow_side = if near[2] + lean >= 0.0 { 1.0 } else { -1.0 };
    [(side, elbow_side), (side, -elbow_side), (-side, elbow_side), (-side, -elbow_side)]
        .into_iter()
        .find_map(|(side, elbow_side)| {
            let waist = fit(0, if side > 0.0 { heading } else { heading + PI })?;
            let shoulder = fit(1, lean - height.atan2(side * radius) - elbow_side * rise)?;
            let elbow = fit(2, elbow_side * bend - lean)?;
            let base_from_forearm = Rotation3::from_axis_angle(&Vector3::z_axis(), waist)
                * Rotation3::from_axis_angle(&Vector3::y_axis(), shoulder + elbow);
            solve_wrist([waist, shoulder, elbow], &(base_from_forearm.transpose() * rotation), near)
        })
        .ok_or(Unreachable::JointLimit)
}

/// Splits `forearm_from_tool` into turns about x, y and x.
fn solve_wrist(
    [waist, shoulder, elbow]: [f64; 3],
    forearm_from_tool: &Matrix3<f64>,
    near: &Joints,
) -> Option<Joints> {
    let m = forearm_from_tool;
    let sin_bend = (m.m21 * m.m21 + m.m31 * m.m31).sqrt();
    let bend = sin_bend.atan2(m.m11);
    // With a straight wrist only the sum of the two rolls matters.
    let roll = if sin_bend < DEGENERATE { near[3] } else { m.m21.atan2(-m.m31) };
    let (sin, cos) = roll.sin_cos();
    let rotate = (-(cos * m.m23 + sin * m.m33)).atan2(cos * m.m22 + sin * m.m32);
    [(roll, bend, rotate), (roll + PI, -bend, rotate + PI)]
        .into_iter()
        .filter_map(|(roll, bend, rotate)| {
            Some([waist, shoulder, elbow, fit(3, roll)?, fit(4, bend)?, fit(5, rotate)?])
        })
        .min_by(|a, b| wrist_distance(a, near).total_cmp(&wrist_distance(b, near)))
}

fn wrist_distance(solution: &Joints, near: &Joints) -> f64 {
    largest_difference(&[near[0], near[1], near[2], solution[3], solution[4], solution[5]], near)
}

/// The turn of `angle` that is inside the joint's limits, if one is.
fn fit(joint: usize, angle: f64) -> Option<f64> {
    let (low, high) = JOINTS[joint].range();
    [angle, angle - TAU, angle + TAU]
        .into_iter()
        .find(|angle| (low - LIMIT_SLACK..=high + LIMIT_SLACK).contains(angle))
}
