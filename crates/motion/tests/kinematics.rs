//! Kinematics against values from modern_robotics, Pinocchio and Bridge's own code.

use nalgebra::{Isometry3, Matrix3, Vector3};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tendon_motion::arm::{JOINTS, Joints, Ticks, gripper, largest_difference, poses};
use tendon_motion::kinematics::*;
use tendon_motion::safety::Envelope;
use tendon_types::Action;

fn cases(json: &str) -> Vec<Value> {
    field(&serde_json::from_str(json).unwrap(), "cases")
}

fn field<T: DeserializeOwned>(case: &Value, name: &str) -> T {
    T::deserialize(&case[name]).unwrap()
}

#[track_caller]
fn assert_pose(pose: &Isometry3<f64>, position: [f64; 3], rows: [[f64; 3]; 3], tolerance: f64) {
    assert!((pose.translation.vector - Vector3::from(position)).amax() < tolerance);
    assert!(
        (pose.rotation.to_rotation_matrix().matrix() - Matrix3::from(rows).transpose()).amax()
            < tolerance
    );
}

fn pose_error(a: &Joints, b: &Joints) -> f64 {
    (forward(a).to_homogeneous() - forward(b).to_homogeneous()).amax()
}

#[test]
fn forward_kinematics_and_bridge_angles_match() {
    for case in cases(include_str!("data/fk.json")) {
        let (position, rotation) = (field(&case, "position"), field(&case, "rotation"));
        assert_pose(&forward(&field(&case, "q")), position, rotation, 1e-9);
        assert_pose(
            &ToolPose { position: position.into(), angles: field(&case, "bridge_rpy") }.isometry(),
            position,
            rotation,
            1e-6,
        );
        assert_pose(
            &ToolPose::from_isometry(&forward(&field(&case, "q"))).isometry(),
            position,
            rotation,
            1e-6,
        );
    }
}

#[test]
fn gravity_matches() {
    for case in cases(include_str!("data/gravity.json")) {
        assert!(
            largest_difference(&loads(&field(&case, "q")).gravity, &field(&case, "torque")) < 1e-6
        );
    }
}

#[test]
fn composed_steps_match_bridge() {
    for case in cases(include_str!("data/bridge_steps.json")) {
        let (action, measured): (Action, [f64; 3]) =
            (field(&case, "action"), field(&case, "measured_position"));
        let mut next = ToolPose::from_array(field(&case, "previous_target")).step(
            &action,
            RotationRule::Compose,
            &measured.into(),
        );
        next.position = Envelope::default().workspace.clamp(&next.position);
        let expected: [f64; 6] = field(&case, "next_target");
        assert_pose(
            &next.isometry(),
            [expected[0], expected[1], expected[2]],
            field(&case, "next_rotation"),
            1e-8,
        );
        assert!((0..3).all(|axis| (next.angles[axis] - expected[axis + 3]).abs() < 1e-7), "{case}");
        assert!(
            (gripper::offset_for(action[6].clamp(0.0, 1.0)) - field::<f64>(&case, "finger_target"))
                .abs()
                < 1e-8
        );
    }
}

#[test]
fn inverse_of_forward_returns_the_pose_and_keeps_the_branch() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for case in 0..100_000 {
        let mut draw = || {
            JOINTS.each_ref().map(|joint| random.random_range(joint.range().0..=joint.range().1))
        };
        let (mut joints, elsewhere) = (draw(), draw());
        if case % 10 == 0 {
            joints[4] = [0.0, 1e-12, 1e-8, -1e-5][case / 10 % 4];
        }
        let from_here = inverse(&forward(&joints), &joints).unwrap();
        assert!(pose_error(&from_here, &joints) < 1e-7, "{joints:?}");
        assert!(
            joints[4].abs() < 1e-4 || largest_difference(&from_here, &joints) < 1e-4,
            "{joints:?} became {from_here:?}"
        );
        assert!(
            pose_error(&inverse(&forward(&joints), &elsewhere).unwrap(), &joints) < 1e-7,
            "{joints:?}"
        );
    }
}

#[test]
fn a_straight_wrist_keeps_its_forearm_roll() {
    let joints = [0.2, -0.3, 0.5, 0.7, 0.0, -0.4];
    assert!(largest_difference(&inverse(&forward(&joints), &joints).unwrap(), &joints) < 1e-9);
}

#[test]
fn impossible_poses_are_named() {
    let solve = |pose| inverse(&ToolPose::from_array(pose).isometry(), &poses::START);
    assert_eq!(solve([0.9, 0.0, 0.1, 0.0, 0.0, 0.0]), Err(Unreachable::OutOfReach));
    assert_eq!(solve([f64::NAN, 0.0, 0.1, 0.0, 0.0, 0.0]), Err(Unreachable::OutOfReach));
    assert_eq!(solve([0.02, 0.0, -0.04, 0.0, 0.0, 0.0]), Err(Unreachable::JointLimit));
    assert!(
        largest_difference(&solve([0.3, -0.09, 0.26, 0.0, -0.27, 0.0]).unwrap(), &poses::START)
            < 1e-3
    );
}

#[test]
fn the_gripper_spans_bridges_range() {
    assert!(
        gripper::opening_at(Ticks(1024)).abs() < 1e-9
            && (gripper::opening_at(Ticks(2726)) - 1.0).abs() < 1e-3
    );
    assert!((gripper::finger_offset(gripper::horn_angle(0.022)) - 0.022).abs() < 1e-12);
}
