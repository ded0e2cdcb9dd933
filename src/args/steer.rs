//! The arguments that dictate a part of the model's plan.

use tendon_policy::Steer;
use tendon_runtime::typed::pixel;

#[derive(clap::Args)]
pub struct SteerArgs {
    /// Dictate the subtask, and have the model go on from there
    #[arg(long, value_name = "TEXT")]
    subtask: Option<String>,
    /// Dictate where the gripper should go next, in the image squeezed to 224×224
    #[arg(long, value_name = "X,Y", value_parser = pixel)]
    target: Option<[i32; 2]>,
}

impl SteerArgs {
    pub fn steer(&self) -> Steer {
        Steer { subtask: self.subtask.clone(), target: self.target }
    }
}
