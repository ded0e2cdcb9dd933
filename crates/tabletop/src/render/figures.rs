//! The arm and the objects as solids.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Isometry3, Point3, Translation3, Vector3};
use tendon_motion::kinematics::joint_frames;

use super::solid::{Form, Solid, Vec3};
use crate::ArmState;
use crate::object::{Colour, DISH_FLOOR, Object, Shape, TABLE_HEIGHT};

/// The marker sits on the front of the hand, clear of anything that the fingers hold.
pub(super) const MARKER_IN_TOOL: Point3<f64> = Point3::new(-0.058, 0.0, 0.018);
/// In front of the objects, where nothing can hide it.
const DECOY_POSITION: [f64; 3] = [0.45, -0.23, TABLE_HEIGHT + MARKER_RADIUS as f64];
const MARKER_RADIUS: f32 = 0.011;

const MAGENTA: Vec3 = Vec3::new(0.95, 0.02, 0.80);
const SERVO: Vec3 = Vec3::new(0.030, 0.032, 0.038);
const BRACKET: Vec3 = Vec3::new(0.085, 0.090, 0.100);
const ALUMINIUM: Vec3 = Vec3::new(0.50, 0.52, 0.56);

fn paint(colour: Colour) -> Vec3 {
    match colour {
        Colour::Red => Vec3::new(0.80, 0.035, 0.03),
        Colour::Green => Vec3::new(0.05, 0.50, 0.05),
        Colour::Blue => Vec3::new(0.03, 0.14, 0.85),
        Colour::Yellow => Vec3::new(0.95, 0.78, 0.02),
        Colour::White => Vec3::new(0.92, 0.93, 0.95),
        Colour::Teal => Vec3::new(0.04, 0.50, 0.52),
        Colour::Orange => Vec3::new(0.92, 0.30, 0.04),
        Colour::Grey => Vec3::new(0.22, 0.25, 0.30),
        Colour::Black => Vec3::new(0.02, 0.02, 0.025),
        Colour::Cyan => Vec3::new(0.10, 0.80, 0.95),
    }
}

fn cuboid(frame: &Isometry3<f64>, centre: [f64; 3], size: [f32; 3], colour: Vec3) -> Solid {
    let form = Form::Cuboid { half: Vec3::from(size) / 2.0 };
    Solid::new(form, frame * Translation3::from(centre), colour)
}

/// A cylinder that stands on `frame`'s xy plane.
fn disc(frame: &Isometry3<f64>, radius: f32, thickness: f64, colour: Vec3) -> Solid {
    let form = Form::Cylinder { radius, half_length: thickness as f32 / 2.0 };
    Solid::new(form, frame * Translation3::new(0.0, 0.0, thickness / 2.0), colour)
}

/// The horns of a joint that turns about `frame`'s y.
fn axle(frame: &Isometry3<f64>, length: f32) -> Solid {
    let form = Form::Cylinder { radius: 0.012, half_length: length / 2.0 };
    Solid::new(form, frame * Isometry3::rotation(Vector3::x() * FRAC_PI_2), ALUMINIUM)
}

fn marker(position: Vector3<f64>) -> Solid {
    let mut ball = Solid::new(Form::Ball { radius: MARKER_RADIUS }, position.into(), MAGENTA);
    ball.glow = 0.5;
    ball
}

pub(super) fn decoy_marker() -> Solid {
    marker(DECOY_POSITION.into())
}

pub(super) fn object(object: &Object, shade: &Vec3) -> Vec<Solid> {
    let pose = Isometry3::new(object.position, Vector3::z() * object.yaw);
    let colour = paint(object.colour).component_mul(shade);
    let (rim, height) = (object.shape.radius() as f32, object.shape.height());
    let foot = match object.shape {
        Shape::Block => return vec![cuboid(&pose, [0.0; 3], [2.0 * rim; 3], colour)],
        Shape::Bowl => 0.72 * rim,
        Shape::Plate => 0.76 * rim,
    };
    let underside = pose * Translation3::new(0.0, 0.0, -height / 2.0);
    vec![
        Solid::new(Form::Cone { foot, rim, half_height: height as f32 / 2.0 }, pose, colour),
        disc(&underside, foot + 0.002, DISH_FLOOR, colour * 0.88),
    ]
}

/// Everything up to the wrist.
pub(super) fn arm(state: &ArmState) -> Vec<Solid> {
    let [waist, shoulder, elbow, forearm, wrist, _] =
        joint_frames(&state.joints).map(|frame| state.base() * frame);
    let table = Isometry3::translation(0.0, 0.0, TABLE_HEIGHT);
    vec![
        disc(&table, 0.098, -TABLE_HEIGHT, BRACKET),
        disc(&state.base(), 0.068, 0.064, SERVO),
        disc(&(waist * Translation3::new(0.0, 0.0, -0.008)), 0.058, 0.008, ALUMINIUM),
        cuboid(&waist, [0.0, 0.0, 0.026], [0.036, 0.088, 0.052], SERVO),
        axle(&shoulder, 0.102),
        cuboid(&shoulder, [0.0, 0.0, 0.034], [0.028, 0.096, 0.030], BRACKET),
        cuboid(&shoulder, [0.0, 0.0, 0.145], [0.020, 0.022, 0.210], ALUMINIUM),
        cuboid(&shoulder, [0.024, 0.0, 0.250], [0.076, 0.072, 0.032], SERVO),
        axle(&elbow, 0.088),
        cuboid(&elbow, [0.028, 0.0, 0.0], [0.034, 0.080, 0.026], BRACKET),
        cuboid(&elbow, [0.090, 0.0, 0.0], [0.100, 0.022, 0.020], ALUMINIUM),
        cuboid(&elbow, [0.155, 0.0, 0.006], [0.038, 0.030, 0.046], SERVO),
        cuboid(&forearm, [0.016, 0.0, 0.0], [0.030, 0.040, 0.024], BRACKET),
        cuboid(&forearm, [0.060, 0.0, 0.0], [0.056, 0.034, 0.029], SERVO),
        axle(&wrist, 0.048),
        cuboid(&wrist, [0.020, 0.0, 0.0], [0.024, 0.042, 0.024], BRACKET),
        cuboid(&wrist, [0.048, 0.0, 0.0], [0.034, 0.029, 0.040], SERVO),
    ]
}

/// The hand, its fingers and its marker.
pub(super) fn gripper(state: &ArmState) -> Vec<Solid> {
    let tool = state.base_from_tool();
    let mut solids = vec![
        cuboid(&tool, [-0.074, 0.0, 0.0], [0.040, 0.034, 0.028], BRACKET),
        cuboid(&tool, [-0.050, 0.0, 0.0], [0.008, 0.080, 0.012], ALUMINIUM),
        marker((tool * MARKER_IN_TOOL).coords),
    ];
    for side in [-1.0, 1.0] {
        let middle = side * (state.half_gap().max(0.0) + 0.004);
        solids.push(cuboid(&tool, [-0.017, middle, 0.0], [0.054, 0.008, 0.016], SERVO));
        solids.push(cuboid(
            &tool,
            [-0.047, middle + side * 0.003, 0.0],
            [0.018, 0.014, 0.020],
            SERVO,
        ));
    }
    solids
}
