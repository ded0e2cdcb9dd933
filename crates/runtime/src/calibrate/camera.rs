//! The camera's place and lens, from seeing the gripper at poses spread over the workspace.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use image::RgbImage;
use nalgebra::{Isometry3, Point3, Vector3};
use tendon_camera::{
    CameraFit, Exemplar, Known, Lens, Projection, Sighting, detect_marker, fit_camera,
    moving_fingers, parse_camera_info,
};
use tendon_motion::arm::gripper::{CLOSED_OFFSET, offset_for};
use tendon_motion::arm::{Joints, largest_difference, poses};
use tendon_motion::control::{Command, route_to};
use tendon_motion::kinematics::{ToolPose, forward, inverse};
use tendon_motion::safety::{Excess, Limits, Zone};
use tracing::{info, warn};

use super::Fit;
use crate::locator::exemplar::{self, Labelled};
use crate::locator::{CameraCalibration, DinoWorker};
use crate::{Robot, RunError, Stop};

const MAX_CAMERA_INFO_BYTES: u64 = 64 * 1024;
const POSES: usize = 48;
const LEAST_POSES: usize = 20;
/// The fingertips' height above the workspace's floor, in metres: clear of what lies on a table,
/// and low enough for a camera that looks down at it.
const HEIGHTS: [f64; 2] = [0.07, 0.22];
/// Metres kept from the workspace's walls and ceiling.
const MARGIN: f64 = 0.03;
/// The largest roll, pitch and yaw. Turning the hand shows where on it the sighted point lies.
const TURNS: [f64; 3] = [0.55, 0.55, 0.7];
/// For the links' swaying to die down, and for a camera's own delay.
const STEADY_FOR: Duration = Duration::from_millis(200);
/// How many frames an exemplar is learnt from.
const LESSONS: usize = 7;
/// The fingers move on both sides of the tool's axis, anywhere from their tips to their rail.
const FINGERS_WITHIN: [f64; 3] = [0.05, 0.005, 0.005];
const MARKER_WITHIN: [f64; 3] = [0.1; 3];

/// What was seen at one pose.
struct View {
    base_from_tool: Isometry3<f64>,
    opening: f64,
    frame: RgbImage,
    marker: Option<[f64; 2]>,
    fingers: Option<[f64; 2]>,
}

/// Reads a lens from a ROS `camera_info` file.
pub fn read_lens(path: &Path) -> anyhow::Result<Lens> {
    let lens = parse_camera_info(&tendon_host::read_text(path, MAX_CAMERA_INFO_BYTES)?);
    lens.with_context(|| format!("in {}", path.display()))
}

/// Visits the poses and fits the camera. With a `worker` it needs no marker, and learns an
/// exemplar. Also returns a frame to put the camera back by.
pub fn run(
    robot: &mut Robot,
    lens: Option<Lens>,
    worker: Option<&mut DinoWorker>,
) -> Result<(Fit, RgbImage), RunError> {
    let reference = photograph(robot)?;
    let size = reference.dimensions().into();
    let lens = lens.map(|lens| resized(lens, size)).transpose()?;
    let route = check_route(robot)?;

    let mut views = Vec::new();
    robot.arm.perform(Command::Grip(1.0))?;
    for (step, joints) in (1..).zip(&route) {
        robot.begin_step(step);
        robot.arm.travel(joints)?;
        let view = look(robot, worker.is_some())?;
        let seen = view.marker.map(|_| "marker seen").or(view.fingers.map(|_| "fingers seen"));
        info!("Pose {step} of {}: {}", route.len(), seen.unwrap_or("nothing seen"));
        views.push(view);
    }
    robot.arm.perform(Command::Grip(1.0))?;

    let mut calibration = fit(&views, size, lens, worker.is_some())?;
    if let Some(worker) = worker {
        calibration.exemplar = learn(robot, worker, &calibration.projection, views)?;
    }
    let settings = calibration.settings();
    Ok((Fit { table: "camera", settings, residual: calibration.residual, unit: "px" }, reference))
}

fn resized(lens: Lens, size: [u32; 2]) -> anyhow::Result<Lens> {
    lens.resized(size).with_context(|| {
        format!(
            "the camera_info file is for {:?} pixels, and the camera gives {size:?}; calibrate the lens at this size",
            lens.size
        )
    })
}

fn check_route(robot: &Robot) -> anyhow::Result<Vec<Joints>> {
    ensure!(
        !robot.arm.latest().is_holding(),
        "the gripper holds something; empty it with `tendon jog` first"
    );
    let route = plan(robot.arm.limits());
    ensure!(
        route.len() >= LEAST_POSES,
        "the rig's limits leave room for only {} of {LEAST_POSES} poses; enlarge the workspace, to at least {} m above its floor",
        route.len(),
        HEIGHTS[1]
    );
    Ok(route)
}

/// A marker is the more exact, so it is used whenever it gives a good fit.
fn fit(
    views: &[View],
    size: [u32; 2],
    lens: Option<Lens>,
    has_fingers: bool,
) -> anyhow::Result<CameraCalibration> {
    let fit_to = |pixel: fn(&View) -> Option<[f64; 2]>, point_within| {
        let sighting = |view: &View| {
            Some(Sighting { base_from_tool: view.base_from_tool, pixel: pixel(view)? })
        };
        let sightings: Vec<_> = views.iter().filter_map(sighting).collect();
        fit_camera(&sightings, &Known { size, lens, point_within })
    };
    let (CameraFit { projection, residual, agrees, .. }, marker) =
        match fit_to(|view| view.marker, MARKER_WITHIN) {
            Ok(fit) => (fit.clone(), Some(fit.point)),
            Err(_) if has_fingers => (fit_to(|view| view.fingers, FINGERS_WITHIN)?, None),
            Err(refusal) => return Err(refusal.into()),
        };
    let agreeing = agrees.iter().filter(|agrees| **agrees).count();
    info!("{agreeing} of {} sightings agree.", agrees.len());
    Ok(CameraCalibration { projection, residual, marker, exemplar: None })
}

/// Poses that fill the workspace evenly and break no limit, each followed by its nearest.
fn plan(limits: &Limits) -> Vec<Joints> {
    let workspace = &limits.envelope.workspace;
    let (mut low, mut high) =
        (workspace.low.add_scalar(MARGIN), workspace.high.add_scalar(-MARGIN));
    (low.z, high.z) = (workspace.low.z + HEIGHTS[0], high.z.min(workspace.low.z + HEIGHTS[1]));
    let candidates = (1..=10 * POSES).filter(|_| low < high).filter_map(|index| {
        let [x, y, z, turns @ ..] = [2, 3, 5, 7, 11, 13].map(|base| halton(index, base));
        let position = low + (high - low).component_mul(&Vector3::new(x, y, z));
        let angles = std::array::from_fn(|axis| (2.0 * turns[axis] - 1.0) * TURNS[axis]);
        inverse(&ToolPose { position, angles }.isometry(), &poses::START).ok()
    });
    let is_allowed = |joints: &Joints| {
        let mut ranges = joints.iter().zip(limits.joint_range);
        ranges.all(|(angle, (low, high))| (low + 0.05..high - 0.05).contains(angle))
            && limits.envelope.excess(joints, Zone::Task).beyond(&Excess::NONE, 0.0).is_none()
    };
    let mut waiting: Vec<_> = candidates.filter(is_allowed).take(POSES).collect();
    let mut route = Vec::new();
    while !waiting.is_empty() {
        let from = *route.last().unwrap_or(&poses::LIFTED);
        waiting
            .sort_by(|a, b| largest_difference(b, &from).total_cmp(&largest_difference(a, &from)));
        route.extend(waiting.pop().filter(|next| route_to(limits, &from, next).is_ok()));
    }
    route
}

/// A sequence in 0..1 that leaves no gaps, however much of it is taken.
fn halton(index: usize, base: usize) -> f64 {
    match index {
        0 => 0.0,
        _ => ((index % base) as f64 + halton(index / base, base)) / base as f64,
    }
}

/// With `move_fingers`, they open or close between two frames, as the only thing that moves.
fn look(robot: &mut Robot, move_fingers: bool) -> Result<View, Stop> {
    let frame = photograph(robot)?;
    let readings = robot.arm.latest().readings;
    let opening = readings.opening();
    let mut fingers = None;
    if move_fingers {
        robot.arm.perform(Command::Grip(if opening > 0.5 { 0.1 } else { 1.0 }))?;
        fingers = moving_fingers(&frame, &photograph(robot)?);
    }
    let marker = detect_marker(&frame).map(|detection| detection.pixel);
    Ok(View { base_from_tool: forward(&readings.joints()), opening, frame, marker, fingers })
}

fn photograph(robot: &mut Robot) -> Result<RgbImage, Stop> {
    let start = robot.tick_with_camera()?.time;
    while robot.tick_with_camera()?.time - start < STEADY_FOR {}
    robot.fresh_frame(|| Ok(()))
}

/// The fitted camera says where the fingers are in each frame, so nobody has to.
fn learn(
    robot: &mut Robot,
    worker: &mut DinoWorker,
    projection: &Projection,
    views: Vec<View>,
) -> Result<Option<Exemplar>, RunError> {
    let seen = views.into_iter().filter(|view| view.fingers.is_some());
    let usable: Vec<_> = seen.filter_map(|view| label(view, projection)).collect();
    // Odd, so that open and closed fingers take turns.
    let stride = (usable.len() / LESSONS) | 1;
    let lessons: Vec<_> = usable.into_iter().step_by(stride).take(LESSONS).collect();
    info!("Learning what the fingers look like, from {} frames.", lessons.len());
    let mut hold = || robot.tick().map(drop).map_err(RunError::from);
    let learnt = exemplar::learn(&lessons, |frame| worker.features(frame, &mut hold))?;
    if learnt.is_none() {
        warn!(
            "No exemplar was learnt: the fingers do not stand out. Check with `tendon camera detect`."
        );
    }
    Ok(learnt)
}

/// The hand's sizes are in metres, in the tool's frame, whose x points out of the fingertips.
fn label(view: View, projection: &Projection) -> Option<Labelled> {
    let pixel = |x, y, z| projection.pixel_of(&(view.base_from_tool * Point3::new(x, y, z)));
    let aside = offset_for(view.opening) - CLOSED_OFFSET + 0.004;
    let fingers = [pixel(-0.018, aside, 0.0)?, pixel(-0.018, -aside, 0.0)?];
    let mut hand = [[f64::INFINITY; 2], [f64::NEG_INFINITY; 2]];
    for corner in 0..8 {
        let pick = |bit: usize, ends: [f64; 2]| ends[corner >> bit & 1];
        let [x, y] =
            pixel(pick(0, [-0.085, 0.012]), pick(1, [-0.06, 0.06]), pick(2, [-0.02, 0.02]))?;
        hand = [[hand[0][0].min(x), hand[0][1].min(y)], [hand[1][0].max(x), hand[1][1].max(y)]];
    }
    let tool = pixel(0.0, 0.0, 0.0)?;
    let is_in_view = fingers.iter().all(|finger| projection.lens.shows(*finger));
    is_in_view.then_some(Labelled { frame: view.frame, fingers, tool, hand })
}
