use super::down_at;
use crate::arm::{Joints, poses};
use crate::kinematics::{ToolPose, inverse, joint_frames};
use crate::safety::{Envelope, Excess, Limit, Region, Zone};

/// The arm is `by` metres past `limit`, and past nothing else.
#[track_caller]
fn assert_past(envelope: &Envelope, joints: &Joints, zone: Zone, limit: Limit, by: f64) {
    let excess = envelope.excess(joints, zone);
    assert_eq!(excess.beyond(&Excess::NONE, by - 1e-6), Some(limit));
    assert_eq!(excess.beyond(&Excess::NONE, by + 1e-6), None);
}

fn is_within(envelope: &Envelope, joints: &Joints, zone: Zone) -> bool {
    envelope.excess(joints, zone) == Excess::NONE
}

fn roomy() -> Envelope {
    let everywhere = Region::new([-1.0; 3], [1.0; 3]);
    Envelope { workspace: everywhere, arm_space: everywhere, ..Envelope::default() }
}

#[test]
fn each_wall_of_the_workspace_is_where_emma_x_has_it() {
    let envelope = Envelope::default();
    for [x, y, z] in
        [[0.09, 0.1, 0.2], [0.46, 0.0, 0.05], [0.3, -0.21, 0.1], [0.3, 0.26, 0.1], [0.2, 0.0, 0.31]]
    {
        assert_past(&envelope, &down_at(x, y, z), Zone::Task, Limit::Workspace, 0.01);
        assert!(is_within(&envelope, &down_at(x, y, z), Zone::Transit));
    }
    for zone in [Zone::Task, Zone::Transit] {
        assert_past(&envelope, &down_at(0.3, 0.0, -0.03), zone, Limit::Floor, 0.02);
        assert!(is_within(&envelope, &down_at(0.3, -0.19, -0.005), zone));
    }
    assert_past(&envelope, &down_at(0.07, 0.29, 0.1), Zone::Task, Limit::Workspace, 0.05);
}

#[test]
fn the_named_poses_are_within_the_defaults() {
    for pose in [poses::SLEEP, poses::LIFTED, poses::START, poses::HOME] {
        assert!(is_within(&Envelope::default(), &pose, Zone::Transit));
    }
}

#[test]
fn the_wrist_and_the_elbow_each_have_to_stay_in_the_arms_space() {
    let mut envelope = roomy();
    envelope.arm_space.high.x = 0.28;
    assert_past(&envelope, &poses::HOME, Zone::Task, Limit::ArmSpace, 0.29975 - 0.28);
    envelope.arm_space = Region::new([0.06, -1.0, -1.0], [1.0; 3]);
    assert_past(&envelope, &poses::HOME, Zone::Task, Limit::ArmSpace, 0.06 - 0.04975);
    let envelope = Envelope { workspace: roomy().workspace, ..Envelope::default() };
    assert_past(&envelope, &down_at(0.1, -0.41, 0.1), Zone::Task, Limit::ArmSpace, 0.01);
}

#[test]
fn the_hand_is_kept_off_the_base() {
    // The fingers' sphere, 40 mm in radius and 15 mm above the tool, against each face in reach.
    for ([x, y, z], by) in [
        ([0.085, 0.0, 0.0], 0.005),
        ([-0.05, 0.105, -0.06], 0.015),
        ([-0.05, -0.105, -0.06], 0.015),
        ([-0.18, 0.01, -0.06], 0.01),
    ] {
        let joints = down_at(x, y, z);
        // The hand's wider sphere, 50 mm in radius, is 58.6 mm above the tool.
        assert_past(&roomy(), &joints, Zone::Task, Limit::Base, by + 0.01);
    }
}

#[test]
fn no_plate_fits_between_the_spheres_along_the_arm() {
    let in_plate = |axis: usize, at: f64| {
        let (mut low, mut high) = ([-1.0; 3], [1.0; 3]);
        (low[axis], high[axis]) = (at, at + 1e-4);
        let envelope = Envelope {
            keep_outs: vec![Region::new([2.0; 3], [3.0; 3]), Region::new(low, high)],
            ..roomy()
        };
        envelope.excess(&poses::HOME, Zone::Task).beyond(&Excess::NONE, 0.009)
            == Some(Limit::KeepOut(1))
    };
    assert!((0..46).all(|centimetres| in_plate(0, f64::from(centimetres) / 100.0)));
    assert!((10..38).all(|centimetres| in_plate(2, f64::from(centimetres) / 100.0)));
    assert!(
        !in_plate(0, 0.476) && in_plate(0, 0.473),
        "the fingers' sphere ends 25 mm past the tool"
    );
}

#[test]
fn depth_in_a_keep_out_counts_and_so_does_distance_from_its_corner() {
    let with = |low, high| Envelope { keep_outs: vec![Region::new(low, high)], ..roomy() };
    let shoulder = joint_frames(&poses::HOME)[1].translation.z;
    assert_past(
        &with([-0.5; 3], [0.5, 0.5, shoulder + 0.01]),
        &poses::HOME,
        Zone::Task,
        Limit::KeepOut(0),
        0.06,
    );
    assert_past(
        &with([-0.5; 3], [-0.018, 0.5, shoulder - 0.024]),
        &poses::HOME,
        Zone::Task,
        Limit::KeepOut(0),
        0.02,
    );
    // The sphere between the wrist and the hand is 15 mm behind the last joint.
    assert_past(
        &with([0.34975, 0.03, -1.0], [0.34975, 1.0, 1.0]),
        &poses::HOME,
        Zone::Task,
        Limit::KeepOut(0),
        0.01,
    );
}

#[test]
fn an_excess_equal_to_what_is_allowed_passes() {
    let [near, far] =
        [0.46, 0.47].map(|x| Envelope::default().excess(&down_at(x, 0.0, 0.05), Zone::Task));
    assert_eq!(far.beyond(&far, 0.0), None);
    assert_eq!(far.beyond(&near, 0.009), Some(Limit::Workspace));
    assert_eq!(far.beyond(&near, 0.011), None);
    assert_eq!(far.min(&near), near);
}

#[test]
fn sixteen_keep_outs_count() {
    for (before, expected) in [(15, Some(Limit::KeepOut(15))), (16, None)] {
        let mut keep_outs = vec![Region::new([2.0; 3], [3.0; 3]); before];
        keep_outs.push(roomy().workspace);
        let excess = Envelope { keep_outs, ..roomy() }.excess(&poses::HOME, Zone::Task);
        assert_eq!(excess.beyond(&Excess::NONE, 0.0), expected);
    }
}

#[test]
fn the_lowest_corner_of_the_hand_stays_3_mm_above_the_table() {
    let envelope = Envelope { table: Some(0.02), ..roomy() };
    let (sin, cos) = 0.3f64.sin_cos();
    for (angles, below_tool) in [
        ([0.0, 0.0, 0.0], 0.0156),
        ([0.3, 0.0, 0.0], 0.0156 * cos + 0.029 * sin),
        ([-0.3, 0.0, 0.0], 0.0156 * cos + 0.029 * sin),
        ([0.0, -0.3, 0.0], 0.0156 * cos + 0.012 * sin),
        // On its side, the end of the rail is lower than the fingers.
        ([1.4, 0.0, 0.0], 0.052 * 1.4f64.sin() - 0.022 * 1.4f64.cos()),
    ] {
        let pose = ToolPose { position: [0.35, 0.0, 0.03].into(), angles }.isometry();
        let joints = inverse(&pose, &poses::START).unwrap();
        for zone in [Zone::Task, Zone::Transit] {
            assert_past(&envelope, &joints, zone, Limit::Table, below_tool - 0.007);
        }
        let (place, limit) = envelope.nearest(&pose);
        assert!((place.z - 0.023 - below_tool).abs() < 1e-9 && limit == Some(Limit::Table));
    }
}

#[test]
fn the_nearest_place_names_the_boundary_that_moved_it() {
    let envelope = Envelope { table: Some(-0.05), ..Envelope::default() };
    for (asked, place, limit) in [
        ([0.3, 0.1, -0.01], [0.3, 0.1, -0.01], None),
        ([0.5, 0.1, 0.1], [0.45, 0.1, 0.1], Some(Limit::Workspace)),
        ([0.3, 0.1, 0.4], [0.3, 0.1, 0.3], Some(Limit::Workspace)),
        ([0.5, 0.1, -0.1], [0.45, 0.1, -0.01], Some(Limit::Floor)),
    ] {
        let pose = ToolPose { position: asked.into(), angles: [0.0; 3] };
        assert_eq!(envelope.nearest(&pose.isometry()), (place.into(), limit));
    }
}

#[test]
fn clearance_is_given_for_each_face_and_is_never_negative() {
    let clearances: Vec<_> = Envelope::default().clearances(&down_at(0.46, 0.0, 0.05)).collect();
    for (found, expected) in clearances.iter().zip([0.36, 0.2, 0.06, 0.0, 0.25, 0.25, 0.06]) {
        assert!((found - expected).abs() < 1e-9, "{clearances:?}");
    }
}

#[test]
fn clearances_begin_with_the_workspaces_six_faces() {
    let workspace = Region::new([0.1, -0.2, 0.0], [0.45, 0.25, 0.3]);
    let envelope = Envelope { workspace, ..Envelope::default() };
    let found: Vec<_> = envelope.clearances(&down_at(0.3, 0.26, 0.1)).collect();
    for (face, expected) in [0.2, 0.46, 0.1, 0.15, 0.0, 0.2].into_iter().enumerate() {
        assert!((found[face] - expected).abs() < 1e-6, "{found:?}");
    }
}
