//! Where the arm is for given joints, the reverse, and what holding it there takes.

mod forward;
mod friction;
mod hand;
mod inverse;
mod loads;
mod tool_pose;

pub use forward::{forward, joint_frames, tool_position};
pub use friction::Friction;
pub use hand::lowest_point;
pub use inverse::{Unreachable, inverse, inverse_along_path};
pub use loads::{Loads, loads, mass_matrix};
pub use tool_pose::{RotationRule, ToolPose};
