//! The emulator's own rigid-body model of the arm. It calls nothing in the control stack, so that a
//! mistake there is not repeated here.

use nalgebra::{Matrix3x6, Matrix6, Rotation3, Vector3, Vector6};

const GRAVITY: f64 = 9.81;
const TOOL: [f64; 3] = [0.0936, 0.0, 0.0];
/// In the hand's frame: how far the fingertips reach, and half their width.
const FINGERTIP: [f64; 2] = [0.1092, 0.012];

struct Link {
    origin: [f64; 3],
    axis: usize,
    kg: f64,
    centre: [f64; 3],
    /// About the centre, the same on every axis, kg·m².
    inertia: f64,
}

/// From the maker's URDF, rounded.
#[rustfmt::skip]
const LINKS: [Link; 6] = [
    Link { origin: [0.0, 0.0, 0.072], axis: 2, kg: 0.481, centre: [0.0, 0.0, 0.007], inertia: 5e-4 },
    Link { origin: [0.0, 0.0, 0.03865], axis: 1, kg: 0.431, centre: [0.017, 0.0, 0.191], inertia: 2.5e-3 },
    Link { origin: [0.04975, 0.0, 0.25], axis: 1, kg: 0.235, centre: [0.108, 0.0, 0.0], inertia: 6e-4 },
    Link { origin: [0.175, 0.0, 0.0], axis: 0, kg: 0.221, centre: [0.037, 0.005, 0.0], inertia: 1e-4 },
    Link { origin: [0.075, 0.0, 0.0], axis: 1, kg: 0.085, centre: [0.042, 0.0, 0.011], inertia: 3e-5 },
    Link { origin: [0.065, 0.0, 0.0], axis: 0, kg: 0.143, centre: [0.043, 0.0, 0.007], inertia: 2e-4 },
];

/// A point of the arm: where it is, and how it moves with each joint.
#[derive(Clone, Debug, Default)]
pub(crate) struct Point {
    pub place: Vector3<f64>,
    pub jacobian: Matrix3x6<f64>,
}

/// The links at one set of joint angles.
pub(crate) struct Posture {
    origins: [Vector3<f64>; 6],
    rotations: [Rotation3<f64>; 6],
}

impl Posture {
    pub fn new(joints: &[f64; 6]) -> Self {
        let mut posture =
            Self { origins: [Vector3::zeros(); 6], rotations: [Rotation3::identity(); 6] };
        let mut origin = Vector3::zeros();
        let mut rotation = Rotation3::identity();
        for (index, link) in LINKS.iter().enumerate() {
            origin += rotation * Vector3::from(link.origin);
            rotation *= Rotation3::from_axis_angle(&Vector3::ith_axis(link.axis), joints[index]);
            posture.origins[index] = origin;
            posture.rotations[index] = rotation;
        }
        posture
    }

    /// The mass matrix, and the torque with which gravity turns each joint.
    pub fn mass_and_weight(&self, mass_scale: f64, payload: f64) -> (Matrix6<f64>, Vector6<f64>) {
        let bodies = LINKS.iter().enumerate().map(|(index, link)| {
            (index, link.centre, link.kg * mass_scale, link.inertia * mass_scale)
        });
        let mut mass = Matrix6::zeros();
        let mut weight = Vector6::zeros();
        for (link, centre, kg, inertia) in bodies.chain([(5, TOOL, payload, 0.0)]) {
            let (moves, turns) = (self.point(link, centre).jacobian, self.axes(link));
            mass += kg * moves.tr_mul(&moves) + inertia * turns.tr_mul(&turns);
            weight -= kg * GRAVITY * moves.row(2).transpose();
        }
        (mass, weight)
    }

    /// The lower corner of each fingertip, `spread` to either side of the hand's centre line.
    pub fn fingertips(&self, spread: f64) -> [Point; 2] {
        let [reach, half_width] = FINGERTIP;
        let downwards = -self.rotations[5].matrix().m33.signum();
        [spread, -spread].map(|side| self.point(5, [reach, side, downwards * half_width]))
    }

    fn point(&self, link: usize, local: [f64; 3]) -> Point {
        let place = self.origins[link] + self.rotations[link] * Vector3::from(local);
        let mut jacobian = self.axes(link);
        for (mut column, origin) in jacobian.column_iter_mut().zip(&self.origins) {
            column.copy_from(&column.cross(&(place - origin)));
        }
        Point { place, jacobian }
    }

    /// The axes of the joints that carry `link`.
    fn axes(&self, link: usize) -> Matrix3x6<f64> {
        Matrix3x6::from_fn(|row, joint| match joint <= link {
            true => self.rotations[joint].matrix()[(row, LINKS[joint].axis)],
            false => 0.0,
        })
    }
}
