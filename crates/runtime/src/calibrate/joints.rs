//! Each joint's zero, from a level (a phone's will do) and a ruler.

use anyhow::{Context, ensure};
use firmware_bridge::control_table::RADIANS_PER_TICK;
use nalgebra::{DMatrix, DVector, Vector3};
use tendon_motion::arm::{JOINTS, Joints};
use tendon_motion::kinematics::{joint_frames, tool_position};

use super::fit::{Fit, list, root_mean_square};
use super::guide::ask_number;
use crate::rig::parse::MAX_JOINT_OFFSET;
use crate::{RunError, Session};

/// The hand is level in one and points down in the other, which tells the two rolls apart.
const POSES: [Joints; 2] = [[0.0; 6], [0.0, -0.2, 0.2, 0.0, 1.3, 0.0]];
/// Degrees. A phone's level is good to about 0.2.
const MAX_RESIDUAL: f64 = 0.5;
/// At the arm's reach, this many millimetres count as a degree.
const MM_PER_DEGREE: f64 = 6.0;

/// What shows each joint's angle.
const QUESTIONS: [&str; 6] = [
    "Millimetres from the base's centre line to the point between the fingertips, + to the arm's left:",
    "Level on the upper arm's back. Degrees that it leans from upright, + forward:",
    "Level along the forearm. Degrees, + if it rises towards the hand:",
    "Level across the wrist's bracket. Degrees, + if the arm's left side is higher:",
    "Level along the hand. Degrees, + if it rises towards the fingers:",
    "Level across the fingers' rail. Degrees, + if the arm's left side is higher:",
];

/// How far the `answer` to one joint's question is from what these true `joints` give, in degrees.
fn error(joints: &Joints, joint: usize, answer: f64) -> f64 {
    // How far an axis of the joint's link rises above the horizontal.
    let slope =
        |axis| (joint_frames(joints)[joint] * Vector3::ith(axis, 1.0)).z.asin().to_degrees();
    let [along, across] = [0, 1].map(slope);
    match joint {
        // The waist turns nothing out of level, so it takes the ruler.
        0 => (tool_position(joints).y * 1e3 - answer) / MM_PER_DEGREE,
        1 => -along - answer,
        2 | 4 => along - answer,
        _ => across - answer,
    }
}

/// Visits two poses and asks for six measurements in each.
pub fn run(session: &mut Session) -> Result<Fit, RunError> {
    let mut samples = Vec::new();
    for pose in &POSES {
        session.robot.arm.travel(pose)?;
        for (joint, question) in QUESTIONS.iter().enumerate() {
            let answer = ask_number(session, question, if joint == 0 { "mm" } else { "°" })?;
            samples.push((session.robot.arm.latest().readings.joints(), joint, answer));
        }
    }
    Ok(fit(&samples, &session.robot.rig.limits.zero_offsets)?)
}

/// Each sample is what the joints read, and a joint with its answer. `before` were the offsets then.
fn fit(samples: &[(Joints, usize, f64)], before: &[i32]) -> anyhow::Result<Fit> {
    let errors = |offsets: &DVector<f64>| {
        let errors = samples.iter().map(|&(read, asked, answer)| {
            let joints = std::array::from_fn(|joint| read[joint] - offsets[joint].to_radians());
            error(&joints, asked, answer)
        });
        DVector::from_iterator(samples.len(), errors)
    };
    let mut offsets = DVector::zeros(6);
    for _ in 0..8 {
        let now = errors(&offsets);
        let nudge = |joint| DVector::from_fn(6, |row, _| f64::from(row == joint) * 1e-4);
        let slope = |joint| (errors(&(&offsets + nudge(joint))) - &now) / 1e-4;
        let slopes = DMatrix::from_columns(&[0, 1, 2, 3, 4, 5].map(slope));
        let solver = (slopes.tr_mul(&slopes).cholesky())
            .context("the measurements fit no arm; check their units")?;
        offsets -= solver.solve(&slopes.tr_mul(&now));
    }

    let errors = errors(&offsets);
    let residual = root_mean_square(errors.iter().copied());
    ensure!(
        residual <= MAX_RESIDUAL,
        "the measurements disagree by {residual:.2}°, and {MAX_RESIDUAL}° is allowed; check the sign and unit of your answers to \"{}\"",
        QUESTIONS[samples[errors.iamax()].1]
    );
    let total: Joints = std::array::from_fn(|joint| {
        offsets[joint]
            + (f64::from(before[JOINTS[joint].servos[0]]) * RADIANS_PER_TICK).to_degrees()
    });
    for (joint, degrees) in JOINTS.iter().zip(total) {
        ensure!(
            degrees.abs() <= MAX_JOINT_OFFSET,
            "the {} is {degrees:.1}° off, and {MAX_JOINT_OFFSET}° can be corrected; check the measurement, or remount its horn",
            joint.name
        );
    }
    let settings = vec![("joint_offsets_deg", list(total))];
    Ok(Fit { table: "calibration", settings, residual, unit: "°" })
}
