//! The arguments that say how a model was trained to be asked, and how it answers.

use tendon_model::{AnswerLayout, DialectChoice, GripperPoint};

#[derive(clap::Args)]
pub struct DialectArgs {
    /// The data_mix that an Emma-X model was trained with: pred_all, no_movement, no_position,
    /// no_reason, movement_policy, action_policy_only or openvla [default: the model's own]
    #[arg(long, value_name = "LAYOUT")]
    answer_layout: Option<AnswerLayout>,
    /// What the prompt's pixel marks: fingertips, marker, or none to leave its line out
    /// [default: the model's own]
    #[arg(long, value_name = "POINT")]
    gripper_point: Option<GripperPoint>,
}

impl DialectArgs {
    pub fn choice(&self) -> DialectChoice {
        DialectChoice { answer_layout: self.answer_layout, gripper_point: self.gripper_point }
    }
}
