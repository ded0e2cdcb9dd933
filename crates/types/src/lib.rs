//! Actions and states, as Bridge defines them. Both are seven numbers, and must never be confused.
//!
//! Units are metres and radians in the base frame: x forward, y left, z up. An opening of 0 is
//! closed, and 1 is open.

#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::f64::consts::{PI, TAU};

use derive_more::{Deref, DerefMut};
use serde::{Deserialize, Serialize};

/// The side of the square in which prompts and answers give their pixels.
pub const PROMPT_SIDE: i32 = 224;
/// Stands for the gripper's pixel where none is sought.
pub const NO_PIXEL: [i32; 2] = [0, 0];

/// One step's change in x, y, z, roll, pitch and yaw, and then the opening to go to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deref, DerefMut, Serialize, Deserialize)]
pub struct Action(pub [f64; 7]);

/// The tool's x, y, z, roll, pitch and yaw, and then its opening. Zero angles point it down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deref, DerefMut, Serialize, Deserialize)]
pub struct ToolState(pub [f64; 7]);

/// A demonstration, or a part of a run.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct BridgeEpisode {
    /// The task. It may be empty.
    pub instruction: String,
    /// Where it came from. It may be empty.
    pub source: String,
    /// At least one.
    pub states: Vec<ToolState>,
    /// Each leads from one state to the next.
    pub actions: Vec<Action>,
}

impl Action {
    /// The action that leads from one state's pose to another's, as Bridge's labels have it.
    pub fn between(from: &ToolState, to: &ToolState, opening: f64) -> Self {
        Self(std::array::from_fn(|axis| match axis {
            0..3 => to[axis] - from[axis],
            3..6 => wrap_angle(to[axis] - from[axis]),
            _ => opening,
        }))
    }

    /// The opening that it asks for.
    pub fn opening(&self) -> f64 {
        self[6]
    }
}

impl ToolState {
    /// How far apart the fingers are.
    pub fn opening(&self) -> f64 {
        self[6]
    }

    /// Whether no coordinate, angle or opening differs from `other`'s by more than its tolerance.
    pub fn is_near(&self, other: &Self, metres: f64, radians: f64, opening: f64) -> bool {
        let tolerances = [metres, metres, metres, radians, radians, radians, opening];
        (0..7).all(|axis| (self[axis] - other[axis]).abs() <= tolerances[axis])
    }
}

/// The same rotation, from −π to π.
pub fn wrap_angle(angle: f64) -> f64 {
    (angle + PI).rem_euclid(TAU) - PI
}
