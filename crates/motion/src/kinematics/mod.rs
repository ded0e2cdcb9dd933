//! Where the arm is for given joints, the reverse, and what holding it there takes.

mod forward;
mod hand;
mod inverse;
mod loads;
mod tool_pose;

pub use forward::{forward, joint_frames, tool_position};
pub use hand::lowest_point;
pub use inverse::{Unreachable, inverse};
pub use loads::{Loads, loads};
pub use tool_pose::{Action, RotationRule, ToolPose, action_between};
