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

/// A question, what its answer should be for given true joints, and the answer's units per degree.
type Gauge = (&'static str, fn(&Joints) -> f64, f64);

const GAUGES: [Gauge; 6] = [
    (
        "Millimetres from the base's centre line to the point between the fingertips, + to the arm's left:",
        |joints| tool_position(joints).y * 1e3,
        MM_PER_DEGREE,
    ),
    (
        "Level on the upper arm's back. Degrees that it leans from upright, + forward:",
        |joints| -slope(joints, 1, 0),
        1.0,
    ),
    (
        "Level along the forearm. Degrees, + if it rises towards the hand:",
        |joints| slope(joints, 2, 0),
        1.0,
    ),
    (
        "Level across the wrist's bracket. Degrees, + if the arm's left side is higher:",
        |joints| slope(joints, 3, 1),
        1.0,
    ),
    (
        "Level along the hand. Degrees, + if it rises towards the fingers:",
        |joints| slope(joints, 4, 0),
        1.0,
    ),
    (
        "Level across the fingers' rail. Degrees, + if the arm's left side is higher:",
        |joints| slope(joints, 5, 1),
        1.0,
    ),
];

/// How far an axis of a link's frame rises above the horizontal, in degrees.
fn slope(joints: &Joints, link: usize, axis: usize) -> f64 {
    (joint_frames(joints)[link] * Vector3::ith(axis, 1.0)).z.asin().to_degrees()
}

/// Visits two poses and asks for six measurements in each.
pub fn run(session: &mut Session) -> Result<Fit, RunError> {
    let mut samples = Vec::new();
    for pose in &POSES {
        session.robot.arm.travel(pose)?;
        for gauge in &GAUGES {
            let answer = ask_number(session, gauge.0)?;
            samples.push((session.robot.arm.latest().readings.joints(), gauge, answer));
        }
    }
    Ok(fit(&samples, &session.robot.rig.limits.zero_offsets)?)
}

/// Each sample is what the joints read, and a gauge with its answer. `before` were the offsets then.
fn fit(samples: &[(Joints, &Gauge, f64)], before: &[i32]) -> anyhow::Result<Fit> {
    let errors = |offsets: &DVector<f64>| {
        let error = |(read, (_, expected, per_degree), answer): &(Joints, &Gauge, f64)| {
            (expected(&std::array::from_fn(|joint| read[joint] - offsets[joint].to_radians()))
                - answer)
                / per_degree
        };
        DVector::from_iterator(samples.len(), samples.iter().map(error))
    };
    let mut offsets = DVector::zeros(6);
    for _ in 0..8 {
        let slopes: Vec<_> = (0..6)
            .map(|joint| {
                (errors(&(&offsets + DVector::from_fn(6, |row, _| f64::from(row == joint) * 1e-4)))
                    - errors(&offsets))
                    / 1e-4
            })
            .collect();
        let slopes = DMatrix::from_columns(&slopes);
        offsets -= slopes
            .tr_mul(&slopes)
            .cholesky()
            .context("the measurements fit no arm; check their units")?
            .solve(&slopes.tr_mul(&errors(&offsets)));
    }

    let errors = errors(&offsets);
    let residual = root_mean_square(errors.iter().copied());
    ensure!(
        residual <= MAX_RESIDUAL,
        "the measurements disagree by {residual:.2}°, and {MAX_RESIDUAL}° is allowed; check the sign and unit of your answers to \"{}\"",
        samples[errors.iamax()].1.0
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
    Ok(Fit {
        table: "calibration",
        settings: vec![("joint_offsets_deg", list(total))],
        residual,
        unit: "°",
    })
}
