//! Moving the arm without a policy: by hand, or to one goal.

mod by_hand;
mod filming;
mod gamepad;
mod goal;
mod interlock;

use std::path::Path;

use serde::Serialize;
use tendon_motion::arm::Joints;
use tendon_motion::control::Report;
use tendon_motion::safety::Cause;
use tendon_types::ToolState;

pub use by_hand::{JogTask, by_hand};
pub use filming::Filming;
pub use gamepad::Gamepad;
pub use goal::{Goal, make_move};

use crate::rig::{Rig, set_value};

/// ISO 10218-1's reduced speed, in m/s. It holds whatever the rig allows, because hands are near.
const MAX_TOOL_SPEED: f64 = 0.25;

/// `rig` with the limits for jogging.
pub fn reduced_speed(mut rig: Rig) -> Rig {
    rig.limits.tool_speed = rig.limits.tool_speed.min(MAX_TOOL_SPEED);
    rig
}

/// Where jogging has left the arm.
#[derive(Serialize, derive_more::Display)]
#[display("joints (rad): {joints:.3?}\nstate: {:.3?}", state.0)]
#[allow(missing_docs)]
pub struct JogReport {
    outcome: &'static str,
    pub cause: Option<Cause>,
    pub joints: Joints,
    pub state: ToolState,
    pub torque_on: bool,
    /// How many demonstrations were saved, if any could be.
    pub episodes: Option<usize>,
}

impl JogReport {
    /// From the arm's last report.
    pub fn new(last: &Report, episodes: Option<usize>) -> Self {
        Self {
            outcome: if last.cause.is_some() { "stopped" } else { "finished" },
            cause: last.cause,
            joints: last.readings.joints(),
            state: last.measured_state(),
            torque_on: last.readings.torque_on(),
            episodes,
        }
    }

    /// Stores the pose under `name` in the rig file at `path`.
    pub fn save_pose(&self, name: &str, path: &Path) -> anyhow::Result<()> {
        let angles: toml_edit::Array =
            self.joints.iter().map(|angle| (angle * 1e4).round() / 1e4).collect();
        Rig::update(path, |document| {
            set_value(document, "poses", &name.to_lowercase(), angles, "radians, waist first")
        })
    }
}
