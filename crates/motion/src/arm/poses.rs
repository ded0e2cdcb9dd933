//! Named joint positions.

use super::Joints;

/// Upper arm upright, forearm level.
pub const HOME: Joints = [0.0; 6];
/// Folded onto its cradle: the only pose in which torque can go off without a fall.
pub const SLEEP: Joints = [0.0, -1.80, 1.55, 0.0, 0.8, 0.0];
/// Clear of the cradle and the table. Every route to or from [`SLEEP`] passes here.
pub const LIFTED: Joints = [0.0, -1.35, 0.95, 0.0, 0.9, 0.0];
/// Where Emma-X begins an episode: the state (0.3, −0.09, 0.26, 0, −0.27, 0).
pub const START: Joints = [-0.336, -0.088, -0.109, 0.088, 1.511, -0.330];

/// The shoulder and elbow rest this close to the sleep pose, in radians.
const ON_CRADLE: f64 = 0.06;

/// Whether torque can go off at `joints` without a fall.
pub fn is_on_cradle(joints: &Joints) -> bool {
    joints[0].abs() <= 3.0 * ON_CRADLE
        && joints[1] <= SLEEP[1] + ON_CRADLE
        && joints[2] >= SLEEP[2] - ON_CRADLE
}
