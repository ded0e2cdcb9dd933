//! `tendon arm`

use derive_more::Display;
use serde::Serialize;
use tendon_motion::arm::{JOINTS, Joints, poses};
use tendon_motion::kinematics::{ToolPose, forward, inverse};
use tendon_runtime::typed::{check_angles, number};

use crate::terminal::{Exit, Output};

// Each number is an argument of its own: a list that allows `-1e-5` would swallow `--json` too.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Let one client at a time observe and move the arm, within its limits
    Serve(Box<super::arm_serve::Args>),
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
        Command::Serve(args) => super::arm_serve::run(*args, output),
        Command::Fk { q1, q2, q3, q4, q5, q6 } => output.show(&pose_of([q1, q2, q3, q4, q5, q6])),
        Command::Ik { x, y, z, roll, pitch, yaw } => {
            check_angles(&[roll, pitch, yaw])?;
            let pose = ToolPose::from_array([x, y, z, roll, pitch, yaw]);
            output.show(&Solution { joints: inverse(&pose.isometry(), &poses::START)? })
        }
    }
}

#[derive(Serialize, Display)]
#[display("joints (rad): {joints:.6?}")]
struct Solution {
    joints: Joints,
}

#[derive(Serialize, Display)]
#[display(
    "position (m): {position:.6?}\nroll, pitch, yaw (rad): {angles:.6?}\nrotation, by rows: {rotation:.6?}"
)]
struct Pose {
    position: [f64; 3],
    rotation: [[f64; 3]; 3],
    angles: [f64; 3],
}

fn pose_of(joints: Joints) -> Pose {
    for (joint, angle) in JOINTS.iter().zip(joints) {
        if !(joint.range().0..=joint.range().1).contains(&angle) {
            tracing::warn!("Note: {angle} rad is beyond the {} joint's range.", joint.name);
        }
    }
    let base_from_tool = forward(&joints);
    let ToolPose { position, angles } = ToolPose::from_isometry(&base_from_tool);
    let rotation = base_from_tool.rotation.to_rotation_matrix().matrix().transpose().into();
    Pose { position: position.into(), rotation, angles }
}
