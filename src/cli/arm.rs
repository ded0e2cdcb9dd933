//! `tendon arm`

use serde_json::json;
use tendon_motion::arm::{JOINTS, Joints, poses};
use tendon_motion::kinematics::{ToolPose, forward, inverse};

use super::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// The tool's pose for six joint angles, in radians from the waist to the wrist
    Fk {
        #[arg(num_args = 6, action = clap::ArgAction::Set, required = true, value_names = ["Q1", "Q2", "Q3", "Q4", "Q5", "Q6"], allow_hyphen_values = true, value_parser = finite)]
        joints: Vec<f64>,
    },
    /// Joint angles for a Bridge state, in metres and radians. Zero angles point the fingers down
    Ik {
        #[arg(num_args = 6, action = clap::ArgAction::Set, required = true, value_names = ["X", "Y", "Z", "ROLL", "PITCH", "YAW"], allow_hyphen_values = true, value_parser = finite)]
        pose: Vec<f64>,
    },
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or("expected a number such as -0.25")
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Fk { joints } => {
            let joints: Joints = joints[..].try_into()?;
            for (joint, angle) in JOINTS
                .iter()
                .zip(joints)
                .filter(|(joint, angle)| !(joint.range().0..=joint.range().1).contains(angle))
            {
                output.note(format_args!(
                    "Note: {angle} rad is beyond the {} joint's range.",
                    joint.name
                ));
            }
            let base_from_tool = forward(&joints);
            let ToolPose { position, angles } = ToolPose::from_isometry(&base_from_tool);
            let position: [f64; 3] = position.into();
            let rotation: [[f64; 3]; 3] =
                base_from_tool.rotation.to_rotation_matrix().matrix().transpose().into();
            let words = format!(
                "position (m): {position:.6?}\nroll, pitch, yaw (rad): {angles:.6?}\nrotation, by rows: {rotation:.6?}"
            );
            output.report(
                &json!({ "position": position, "rotation": rotation, "angles": angles }),
                words,
            )?;
        }
        Command::Ik { pose } => {
            let joints =
                inverse(&ToolPose::from_array(pose[..].try_into()?).isometry(), &poses::START)?;
            output
                .report(&json!({ "joints": joints }), format_args!("joints (rad): {joints:.6?}"))?;
        }
    }
    Ok(Exit::Normal)
}
