//! The arm's masses and its gears' friction, from the current that it takes to sweep slowly each way.
//!
//! At rest a servo may report anything between what lifts its load and what lowers it, so only a
//! joint that is sliding tells either.

use anyhow::{Context, ensure};
use nalgebra::{Matrix2, Vector2};
use tendon_motion::arm::{JOINTS, Joints, poses};
use tendon_motion::control::Report;
use tendon_motion::kinematics::{Friction, RotationRule, ToolPose, loads};
use tendon_motion::safety::Cause;
use tendon_types::Action;

use super::fit::{Fit, list, root_mean_square, rounded};
use crate::rig::parse::{DRY_FRICTIONS, FRICTION_SHARES, MASS_SCALES};
use crate::{Robot, RunError};

/// Reach and height, as shares of the workspace's.
const PLACES: [(f64, f64); 3] = [(0.25, 0.7), (0.75, 0.55), (0.45, 0.5)];
/// How far each joint turns in one action of a sweep, in radians. The waist bears no weight, so it
/// shows dry friction alone. The shoulder and elbow turn opposite ways, to keep the hand near.
const SWEEP: Joints = [0.02, 0.02, -0.02, 0.0, 0.02, 0.0];
const SWEEP_ACTIONS: usize = 9;
/// The joints cross their friction and gain speed during this many.
const STARTING_ACTIONS: usize = 3;
/// A joint that a limit kept from turning this far has shown nothing, in radians.
const LEAST_TURN: f64 = 0.05;
/// A servo has to drive a weight under this even downwards, N·m.
const LIGHT: f64 = 0.15;
/// N·m.
const MAX_RESIDUAL: f64 = 0.25;

/// One joint in one sweep, with torques counted in the way that it turned.
struct Sample {
    weight: f64,
    torque: f64,
    size: f64,
}

/// Sweeps about a few poses with an empty gripper.
pub fn run(robot: &mut Robot) -> Result<Fit, RunError> {
    let workspace = robot.rig.limits.envelope.workspace;
    let size = workspace.high - workspace.low;
    let middle = workspace.low.lerp(&workspace.high, 0.5);
    let mut samples = Vec::new();
    for (reach, height) in PLACES {
        let (x, z) = (workspace.low.x + reach * size.x, workspace.low.z + height * size.z);
        let pose = ToolPose::from_array([x, middle.y, z, 0.0, -0.4, 0.0]);
        let centre = robot.rig.joints_for(&pose, &poses::START)?;
        let along = |step: usize| -> Joints {
            let from_centre = step as f64 - SWEEP_ACTIONS as f64 / 2.0;
            std::array::from_fn(|joint| centre[joint] + from_centre * SWEEP[joint])
        };
        robot.arm.travel(&centre)?;
        let mut points: Vec<_> = (0..=SWEEP_ACTIONS).map(along).collect();
        sweep(robot, &[centre, points[0]])?;
        for _ in 0..2 {
            samples.extend(summarise(&sweep(robot, &points)?));
            points.reverse();
        }
    }
    Ok(fit(&samples)?)
}

/// Passes through `points`, and returns the ticks in which the joints slid steadily.
fn sweep(robot: &mut Robot, points: &[Joints]) -> Result<Vec<Report>, Cause> {
    let state = |joints: &Joints| ToolPose::from_joints(joints).state(1.0);
    let step = |pair: &[Joints]| Action::between(&state(&pair[0]), &state(&pair[1]), 1.0);
    let actions: Vec<_> = points.windows(2).map(step).collect();
    robot.send(&actions, RotationRule::Add, robot.arm.now())?;
    let mut ticks = Vec::new();
    let mut finished = 0;
    while !robot.is_settled() {
        let report = robot.tick()?;
        finished += usize::from(report.finished.is_some());
        if (STARTING_ACTIONS..actions.len()).contains(&finished) {
            ticks.push(report);
        }
    }
    Ok(ticks)
}

fn summarise(ticks: &[Report]) -> Vec<Sample> {
    let sample = |joint: usize| {
        let turn = ticks.last()?.readings.joints()[joint] - ticks.first()?.readings.joints()[joint];
        let measure = |Report { readings, .. }: &Report| {
            Some((loads(&readings.joints()).gravity[joint], readings.joint_torque(joint)?))
        };
        let (weights, torques): (Vec<_>, Vec<_>) = ticks.iter().filter_map(measure).unzip();
        let mean =
            |values: Vec<f64>| turn.signum() * values.iter().sum::<f64>() / values.len() as f64;
        (SWEEP[joint] != 0.0 && turn.abs() >= LEAST_TURN).then(|| Sample {
            weight: mean(weights),
            torque: mean(torques),
            size: JOINTS[joint].size(),
        })
    };
    (0..6).filter_map(sample).collect()
}

/// A line through the samples of joints that lifted, or of those that lowered.
struct Line {
    /// The torque for each N·m of weight.
    slope: f64,
    /// The weight that dry friction is like, for one XM430.
    dry: f64,
    errors: Vec<f64>,
}

fn fit_line(samples: &[Sample], is_lifting: bool) -> Option<Line> {
    let side =
        || samples.iter().filter(|sample| (sample.weight > -LIGHT * sample.size) == is_lifting);
    let row = |sample: &Sample| Vector2::new(sample.weight, sample.size);
    let normal: Matrix2<f64> = side().map(|sample| row(sample) * row(sample).transpose()).sum();
    let moments: Vector2<f64> = side().map(|sample| row(sample) * sample.torque).sum();
    // Loads that are all alike cannot tell the two apart.
    let line = normal.try_inverse().filter(|_| normal.determinant() > 1.0)? * moments;
    let errors = side().map(|sample| sample.torque - row(sample).dot(&line)).collect();
    Some(Line { slope: line.x, dry: line.y / line.x, errors })
}

fn fit(samples: &[Sample]) -> anyhow::Result<Fit> {
    let (up, down) = (fit_line(samples, true).zip(fit_line(samples, false)))
        .context("the joints had no room to sweep; widen the rig's workspace to 0.15 m each way")?;
    let residual = root_mean_square([up.errors, down.errors].concat().into_iter());
    ensure!(
        residual <= MAX_RESIDUAL,
        "the currents are {residual:.2} N·m from what gravity and friction explain, and {MAX_RESIDUAL} is allowed; empty the gripper and free the cables"
    );
    let scale = up.slope - Friction::LIFTING_PART * (up.slope - down.slope);
    ensure!(
        MASS_SCALES.contains(&scale),
        "the arm seems to weigh {scale:.2} times the maker's figure; empty the gripper and check that nothing supports it"
    );
    let share = ((up.slope - down.slope) / scale).max(0.0);
    let dry = (scale * (up.dry + down.dry) / 2.0).max(0.0);
    ensure!(
        FRICTION_SHARES.contains(&share) && DRY_FRICTIONS.contains(&dry),
        "the gears' friction is {share:.2} of the load and {dry:.2} N·m more, which is beyond any sound servo's; check for a joint that binds"
    );
    let settings = vec![("mass_scale", rounded(scale).into()), ("friction", list([share, dry]))];
    Ok(Fit { table: "calibration", settings, residual, unit: "N·m" })
}
