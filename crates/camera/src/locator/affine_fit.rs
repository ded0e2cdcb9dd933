//! Learns, from a run's own sightings, how the gripper's pixel moves with the tool.

use nalgebra::{Matrix2x3, Matrix3, Point3, Vector2, Vector3};

/// In metres. A move this long shifts the hand by about the error of a sighting, so directions in
/// which the tool has moved less stay unknown.
const LEAST_MOVE: f64 = 0.015;
/// In metres. A move this long in an unknown direction is as doubtful as a step without joints.
const USUAL_STEP: f64 = 0.06;

/// A least-squares fit of place to position, kept as running sums.
#[derive(Clone, Debug, Default)]
pub(super) struct AffineFit {
    count: f64,
    mean_tool: Vector3<f64>,
    mean_place: Vector2<f64>,
    /// Sums of products of the differences from the means.
    tool_by_tool: Matrix3<f64>,
    place_by_tool: Matrix2x3<f64>,
    last: Option<(Point3<f64>, Vector2<f64>)>,
}

impl AffineFit {
    pub fn add(&mut self, tool: Point3<f64>, place: [f64; 2]) {
        let place = Vector2::from(place);
        let from_mean = tool.coords - self.mean_tool;
        self.count += 1.0;
        self.mean_tool += from_mean / self.count;
        self.mean_place += (place - self.mean_place) / self.count;
        self.tool_by_tool += (tool.coords - self.mean_tool) * from_mean.transpose();
        self.place_by_tool += (place - self.mean_place) * from_mean.transpose();
        self.last = Some((tool, place));
    }

    /// The last place plus the move just made, and how doubtful that is: 0 if the fit knows such
    /// moves well, and 1 if it is no better than a guess.
    pub fn expect(&self, tool: Point3<f64>) -> Option<([f64; 2], f64)> {
        let (last_tool, last_place) = self.last?;
        let moved = tool - last_tool;
        let spread = self.tool_by_tool + Matrix3::identity() * LEAST_MOVE.powi(2);
        let weighed = spread.cholesky()?.solve(&moved);
        let unknown_metres = LEAST_MOVE * moved.dot(&weighed).sqrt();
        Some(((last_place + self.place_by_tool * weighed).into(), unknown_metres / USUAL_STEP))
    }
}
