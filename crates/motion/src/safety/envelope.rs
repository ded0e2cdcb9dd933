//! Where the arm may be: boxes to stay in and boxes to stay out of.

use nalgebra::{Isometry3, Point3, Translation3, Vector3};

use crate::arm::{Joints, TOOL_LENGTH};
use crate::kinematics::{joint_frames, lowest_point, tool_position};

/// Targets lie on a boundary, and a blend or a stop may bulge this far past it, in metres.
pub const WALL_TOLERANCE: f64 = 0.003;
/// How many keep-out boxes a rig may have.
pub const MAX_KEEP_OUTS: usize = 16;

/// A limit that held a move back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The fingers' box, other than its floor.
    Workspace,
    /// The floor of the fingers' box.
    Floor,
    /// The table, under the fingertips.
    Table,
    /// The box for the wrist and elbow.
    ArmSpace,
    /// The arm's own base.
    Base,
    /// The keep-out box with this index.
    KeepOut(usize),
    /// The range of the joint with this index.
    Joint(usize),
    /// No joint angles give the pose, or only by swinging to another branch.
    Reach,
    /// The wrist is straight, and its two rolls would have to spin half a turn.
    WristFlip,
    /// Something that the arm has touched.
    Contact,
    /// The tool's or a joint's speed, acceleration or jerk.
    Speed,
    /// The set-point is not finite, or its sag correction is out of bounds.
    Invalid,
}

/// Spheres that cover the arm, as (joint, centre in its frame, radius). They overlap, so that even a
/// thin box cannot pass between two. The radii are estimates from drawings.
#[rustfmt::skip]
const BODY: [(usize, [f64; 3], f64); 15] = [
    (5, [TOOL_LENGTH - 0.015, 0.0, 0.0], 0.04), (5, [0.035, 0.0, 0.0], 0.05), (5, [-0.015, 0.0, 0.0], 0.04),
    (4, [0.0, 0.0, 0.0], 0.04), (2, [0.2, 0.0, 0.0], 0.04), (2, [0.15, 0.0, 0.0], 0.035),
    (2, [0.1, 0.0, 0.0], 0.035), (2, [0.05, 0.0, 0.0], 0.035), (2, [0.0, 0.0, 0.0], 0.05),
    (1, [0.0, 0.0, 0.25], 0.04), (1, [0.0, 0.0, 0.2], 0.035), (1, [0.0, 0.0, 0.15], 0.035),
    (1, [0.0, 0.0, 0.1], 0.035), (1, [0.0, 0.0, 0.05], 0.04), (1, [0.0, 0.0, 0.0], 0.05),
];
/// The spheres from the fingers to mid-forearm: the part that can fold back onto the base.
const CAN_HIT_BASE: usize = 6;

/// A box along the base frame's axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    /// The corner with the lowest coordinates.
    pub low: Vector3<f64>,
    /// The opposite corner.
    pub high: Vector3<f64>,
}

impl Region {
    /// From two corners.
    pub fn new(low: [f64; 3], high: [f64; 3]) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    /// The nearest point inside.
    pub fn clamp(&self, point: &Vector3<f64>) -> Vector3<f64> {
        point.sup(&self.low).inf(&self.high)
    }

    /// The distance to the box: negative inside, by the depth.
    fn distance(&self, point: &Vector3<f64>) -> f64 {
        let beyond = (self.low - point).sup(&(point - self.high));
        beyond.sup(&Vector3::zeros()).norm() + beyond.max().min(0.0)
    }
}

/// Which box holds the fingers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// The workspace: for whatever a policy or a file asks.
    Task,
    /// The arm's space, above the workspace's floor: for routes to the start pose and to rest.
    Transit,
}

/// The rig's geometry.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    /// Holds the point between the fingertips.
    pub workspace: Region,
    /// The table's height, if it is known. The whole hand stays above it.
    pub table: Option<f64>,
    /// Holds the wrist and the elbow.
    pub arm_space: Region,
    /// The arm's own base.
    pub base: Region,
    /// No part of the arm enters these. Only the first [`MAX_KEEP_OUTS`] count.
    pub keep_outs: Vec<Region>,
}

impl Default for Envelope {
    fn default() -> Self {
        Self {
            // Emma-X's box.
            workspace: Region::new([0.10, -0.20, -0.01], [0.45, 0.25, 0.30]),
            table: None,
            // Behind, room for the folded elbow. Below, the wrist's own radius above the table.
            arm_space: Region::new([-0.32, -0.40, 0.03], [0.60, 0.45, 0.55]),
            base: Region::new([-0.15, -0.08, -0.05], [0.05, 0.08, 0.06]),
            keep_outs: Vec::new(),
        }
    }
}

/// The boundaries that every rig has. The keep-out boxes follow them.
const BOUNDARIES: [Limit; 5] =
    [Limit::Floor, Limit::Table, Limit::Workspace, Limit::ArmSpace, Limit::Base];
type Distances = [f64; BOUNDARIES.len() + MAX_KEEP_OUTS];

/// How far the arm is past each boundary, in metres: zero where it is within.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Excess(Distances);

impl Excess {
    /// Within every boundary.
    pub const NONE: Self = Self([0.0; _]);

    /// The first boundary passed by more than `allowed` plus `tolerance`.
    pub fn beyond(&self, allowed: &Self, tolerance: f64) -> Option<Limit> {
        let index = self
            .0
            .iter()
            .zip(allowed.0)
            .position(|(excess, allowed)| *excess > allowed + tolerance)?;
        Some(
            BOUNDARIES
                .get(index)
                .copied()
                .unwrap_or_else(|| Limit::KeepOut(index - BOUNDARIES.len())),
        )
    }

    /// The smaller excess at each boundary.
    pub fn min(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].min(other.0[index])))
    }
}

impl Envelope {
    /// How far the arm at `joints` is past each boundary.
    pub fn excess(&self, joints: &Joints, zone: Zone) -> Excess {
        Excess(self.distances_past(joints, zone).map(|distance| distance.max(0.0)))
    }

    /// How far the arm at `joints` is within each boundary of a task, and each face of the workspace.
    pub fn clearances(&self, joints: &Joints) -> impl Iterator<Item = f64> + use<> {
        let tool = tool_position(joints);
        let faces: [[f64; 3]; 2] =
            [tool - self.workspace.low, self.workspace.high - tool].map(Into::into);
        let boundaries = self.distances_past(joints, Zone::Task).map(|distance| -distance);
        faces.into_iter().flatten().chain(boundaries).map(|clearance| clearance.max(0.0))
    }

    /// The nearest place for a tool that is turned as `base_from_tool` is, and what moved it there.
    pub fn nearest(&self, base_from_tool: &Isometry3<f64>) -> (Vector3<f64>, Option<Limit>) {
        let asked = base_from_tool.translation.vector;
        let mut place = self.workspace.clamp(&asked);
        let above_table = asked.z + self.depth_in_table(base_from_tool);
        let limit = if above_table > place.z {
            place.z = above_table;
            Limit::Table
        } else if asked.z < place.z {
            Limit::Floor
        } else {
            Limit::Workspace
        };
        (place, (place != asked).then_some(limit))
    }

    /// How far the hand must rise to be clear of the table: negative if it is. A blend or a stop may
    /// pass a boundary, so this one is that far above the table itself.
    pub fn depth_in_table(&self, base_from_tool: &Isometry3<f64>) -> f64 {
        self.table.map_or(f64::MIN, |table| table + WALL_TOLERANCE - lowest_point(base_from_tool))
    }

    /// Negative where the arm is within.
    fn distances_past(&self, joints: &Joints, zone: Zone) -> Distances {
        let frames = joint_frames(joints);
        let base_from_tool = frames[5] * Translation3::new(TOOL_LENGTH, 0.0, 0.0);
        let tool = base_from_tool.translation.vector;
        let spheres = BODY
            .map(|(joint, centre, radius)| ((frames[joint] * Point3::from(centre)).coords, radius));
        let overlap = |region: &Region, spheres: &[(Vector3<f64>, f64)]| {
            spheres
                .iter()
                .map(|(centre, radius)| radius - region.distance(centre))
                .fold(f64::MIN, f64::max)
        };
        let walls = match zone {
            Zone::Task => &self.workspace,
            Zone::Transit => &self.arm_space,
        };
        let outside_arm_space =
            |joint: usize| self.arm_space.distance(&frames[joint].translation.vector);
        let fixed = [
            self.workspace.low.z - tool.z,
            self.depth_in_table(&base_from_tool),
            walls.distance(&Vector3::new(tool.x, tool.y, tool.z.max(walls.low.z))),
            outside_arm_space(2).max(outside_arm_space(4)),
            overlap(&self.base, &spheres[..CAN_HIT_BASE]),
        ];
        let keep_outs = self.keep_outs.iter().map(|region| overlap(region, &spheres));
        let mut distances = fixed.into_iter().chain(keep_outs);
        std::array::from_fn(|_| distances.next().unwrap_or(f64::MIN))
    }
}
