//! Something that the arm has touched, remembered as a wall.

use nalgebra::{Isometry3, UnitQuaternion, Vector3};

/// A turn counts as the travel of a point this far from the tool, in metres.
const METRES_PER_RADIAN: f64 = 0.1;
/// The cosine of 45°.
const NEAR: f64 = std::f64::consts::FRAC_1_SQRT_2;
/// The arm is clear once it has backed off this far, or gone this far along the wall, in metres.
const BACKED_OFF: f64 = 0.008;
const GONE_ROUND: f64 = 0.04;

#[derive(Clone, Copy)]
pub(super) struct Obstacle {
    met_at: Isometry3<f64>,
    /// A unit vector: the way that the tool cannot go, or the axis that it cannot turn about.
    way: Vector3<f64>,
    was_turning: bool,
}

impl Obstacle {
    /// For a tool that is held at `met_at` while its set-point takes a step from `from` to `to`.
    /// `None` if that is no step.
    pub fn new(met_at: Isometry3<f64>, from: &Isometry3<f64>, to: &Isometry3<f64>) -> Option<Self> {
        let [shift, turn] = [false, true].map(|turning| change(from, to, turning));
        let was_turning = turn.norm() > 2.0 * shift.norm();
        let heading = if was_turning { turn } else { shift }.try_normalize(1e-12)?;
        // A hand that wipes a surface falls short across its heading. Friction blurs that way, so a
        // likely one is taken where it is near.
        let shortfall = change(&met_at, to, was_turning).try_normalize(1e-12).unwrap_or(heading);
        let mut likely = [-Vector3::z(), heading].into_iter().skip(usize::from(was_turning));
        let way = likely.find(|way| way.dot(&shortfall) > NEAR).unwrap_or(shortfall);
        Some(Self { met_at, way, was_turning })
    }

    /// How far `pose` is beyond the wall, in metres.
    pub fn depth(&self, pose: &Isometry3<f64>) -> f64 {
        change(&self.met_at, pose, self.was_turning).dot(&self.way)
    }

    /// The nearest pose that is not beyond the wall.
    pub fn short_of(&self, mut pose: Isometry3<f64>) -> Isometry3<f64> {
        let back = -self.way * self.depth(&pose).max(0.0);
        match self.was_turning {
            true => pose.rotation = UnitQuaternion::new(back / METRES_PER_RADIAN) * pose.rotation,
            false => pose.translation.vector += back,
        }
        pose
    }

    /// Whether a move to `pose` gets anywhere: back from the wall, or along it.
    pub fn lets_go(&self, pose: &Isometry3<f64>) -> bool {
        travel(&self.met_at, pose) > BACKED_OFF / 4.0
    }

    pub fn is_clear_of(&self, pose: &Isometry3<f64>) -> bool {
        self.depth(pose) < -BACKED_OFF || travel(&self.met_at, pose) > GONE_ROUND
    }
}

/// How far apart two poses are, in metres.
pub(super) fn travel(from: &Isometry3<f64>, to: &Isometry3<f64>) -> f64 {
    change(from, to, false).norm().hypot(change(from, to, true).norm())
}

fn change(from: &Isometry3<f64>, to: &Isometry3<f64>, turning: bool) -> Vector3<f64> {
    match turning {
        true => (to.rotation * from.rotation.inverse()).scaled_axis() * METRES_PER_RADIAN,
        false => to.translation.vector - from.translation.vector,
    }
}
