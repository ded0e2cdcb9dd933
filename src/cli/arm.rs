//! `tendon arm`

use serde_json::json;
use tendon::runner::typed_pose::check_angles;
use tendon_motion::arm::{JOINTS, poses};
use tendon_motion::kinematics::{ToolPose, forward, inverse};

use super::options::number;
use super::{Exit, Output};

// Each number is an argument of its own: a list that allows `-1e-5` would swallow `--json` too.
#[derive(clap::Subcommand)]
pub enum Command {
    /// The tool's pose for six joint angles, in radians from the waist to the wrist
    #[command(mut_args = as_number)]
    Fk { q1: f64, q2: f64, q3: f64, q4: f64, q5: f64, q6: f64 },
    /// Joint angles for a Bridge state, in metres and radians. Zero angles point the fingers down
    #[command(mut_args = as_number)]
    Ik { x: f64, y: f64, z: f64, roll: f64, pitch: f64, yaw: f64 },
}

fn as_number(argument: clap::Arg) -> clap::Arg {
    argument.allow_hyphen_values(true).value_parser(number)
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Fk { q1, q2, q3, q4, q5, q6 } => {
            let joints = [q1, q2, q3, q4, q5, q6];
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
        Command::Ik { x, y, z, roll, pitch, yaw } => {
            check_angles(&[roll, pitch, yaw])?;
            let pose = ToolPose::from_array([x, y, z, roll, pitch, yaw]);
            let joints = inverse(&pose.isometry(), &poses::START)?;
            output
                .report(&json!({ "joints": joints }), format_args!("joints (rad): {joints:.6?}"))?;
        }
    }
    Ok(Exit::Normal)
}
