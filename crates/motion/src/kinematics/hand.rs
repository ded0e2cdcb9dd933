//! How far down the hand reaches.

use nalgebra::{Isometry3, Vector3};

/// One corner of an open fingertip, and one end of the fingers' rail, in the tool's frame, from the
/// maker's meshes. The others mirror them. Closed fingers count as open, since they may open at any time.
const CORNERS: [[f64; 3]; 2] = [[0.0156, 0.029, 0.012], [-0.022, 0.052, 0.006]];

/// The height of the hand's lowest point.
pub fn lowest_point(base_from_tool: &Isometry3<f64>) -> f64 {
    let up = base_from_tool.rotation.inverse_transform_vector(&Vector3::z());
    let [fingertip, rail] = CORNERS.map(|[x, y, z]| x * up.x - y * up.y.abs() - z * up.z.abs());
    base_from_tool.translation.z + fingertip.min(rail)
}
