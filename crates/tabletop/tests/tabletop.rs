//! The tabletop as its users drive it: an arm state in, pictures and verdicts out.

use std::collections::HashSet;
use std::mem::discriminant;

use image::{RgbImage, codecs::jpeg::JpegEncoder};
use nalgebra::Vector3;
use tendon_camera::detect_marker;
use tendon_motion::arm::gripper::{CLOSED_OFFSET, OPEN_OFFSET};
use tendon_motion::arm::poses::START;
use tendon_motion::kinematics::{ToolPose, forward, inverse};
use tendon_tabletop::*;

/// A table, and an arm that moves in straight lines at 100 Hz.
struct Bench {
    table: Tabletop,
    arm: ArmState,
}

impl Bench {
    fn new(seed: u64) -> Self {
        Self { table: Tabletop::new(seed), arm: ArmState::START }
    }

    fn tool(&self) -> Vector3<f64> {
        forward(&self.arm.joints).translation.vector
    }

    fn go(&mut self, to: Vector3<f64>, fingers: f64) {
        let (from, from_fingers) = (self.tool(), self.arm.finger_offset);
        for tick in 1..=40 {
            let share = f64::from(tick) / 40.0;
            let pose = ToolPose { position: from.lerp(&to, share), angles: [0.0, -0.27, 0.0] };
            self.arm.joints = inverse(&pose.isometry(), &self.arm.joints).unwrap();
            self.arm.finger_offset = (from_fingers + share * (fingers - from_fingers))
                .max(self.table.finger_stop().unwrap_or(CLOSED_OFFSET));
            self.table.advance(&self.arm, 0.01);
        }
    }

    fn advice(&self) -> Advice {
        self.table.expert(&self.arm).unwrap()
    }

    fn follow(&mut self, advice: Advice) {
        self.go(self.tool() + advice.step, if advice.open { OPEN_OFFSET } else { CLOSED_OFFSET });
    }

    fn position(&self, object: usize) -> Vector3<f64> {
        self.table.objects()[object].position
    }

    /// Comes down `miss` away from a block, closes and lifts.
    fn grasp(&mut self, block: usize, miss: Vector3<f64>) {
        let aim = self.position(block) + miss;
        self.go(aim + 0.1 * Vector3::z(), OPEN_OFFSET);
        self.go(aim, OPEN_OFFSET);
        self.go(aim, CLOSED_OFFSET);
        self.go(aim + 0.1 * Vector3::z(), CLOSED_OFFSET);
    }

    fn drop_over(&mut self, place: Vector3<f64>) {
        let above = Vector3::new(place.x, place.y, 0.1);
        for fingers in [CLOSED_OFFSET, OPEN_OFFSET, OPEN_OFFSET] {
            self.go(above, fingers);
        }
    }
}

/// Every scene lists its two dishes first.
const BLOCK: usize = 2;
const OTHER_BLOCK: usize = 3;

fn task(goal: Goal) -> Task {
    Task { block: BLOCK, goal, phrasing: 0 }
}

fn through_jpeg(frame: &RgbImage, quality: u8) -> RgbImage {
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(frame).unwrap();
    image::load_from_memory(&bytes).unwrap().into_rgb8()
}

#[test]
fn the_expert_does_every_kind_of_task_inside_the_workspace_and_then_holds_still() {
    let mut kinds = HashSet::new();
    for seed in 0..300 {
        let mut bench = Bench::new(seed);
        assert_eq!(bench.table.verdict(), Verdict::Failure, "seed {seed}");
        kinds.insert(discriminant(&bench.table.task().unwrap().goal));
        for step in 0..50 {
            bench.follow(bench.advice());
            let tool = bench.tool();
            let inside = tool >= Vector3::new(0.108, -0.192, -0.002)
                && tool <= Vector3::new(0.442, 0.242, 0.292);
            assert!(inside, "seed {seed} reached {tool}");
            assert!(step < 35 || bench.table.verdict() == Verdict::Success, "seed {seed}");
        }
        assert!(bench.advice().step.norm() < 1e-4, "seed {seed} still moves");
    }
    assert_eq!(kinds.len(), 4);
}

#[test]
fn the_expert_copes_with_acting_one_step_late() {
    let succeeds = |seed| {
        let mut bench = Bench::new(seed);
        let mut pending = bench.advice();
        (0..80).any(|_| {
            let late = std::mem::replace(&mut pending, bench.advice());
            bench.follow(late);
            bench.table.verdict() == Verdict::Success
        })
    };
    let failed: Vec<u64> = (0..100).filter(|&seed| !succeeds(seed)).collect();
    assert!(failed.len() <= 5, "{failed:?}");
}

#[test]
fn a_grasp_takes_near_the_block_and_misses_beyond_it() {
    for axis in 0..3 {
        for (miss, takes) in [(0.013, true), (0.018, false)] {
            let mut bench = Bench::new(1);
            bench.grasp(BLOCK, Vector3::ith(axis, miss));
            assert_eq!(bench.table.held().is_some(), takes, "{miss} m off on axis {axis}");
            assert_eq!(bench.table.finger_stop(), takes.then_some(0.025));
            assert_eq!(bench.table.payload_kg() > 0.0, takes);
            assert_eq!(bench.position(BLOCK).z > 0.05, takes);
        }
    }
}

#[test]
fn fingers_that_arrive_shut_take_nothing() {
    let mut bench = Bench::new(1);
    let block = bench.position(BLOCK);
    bench.go(block + 0.1 * Vector3::z(), CLOSED_OFFSET);
    bench.go(block, CLOSED_OFFSET);
    assert_eq!((bench.table.held(), bench.table.finger_stop()), (None, None));
}

#[test]
fn the_wrong_block_scores_nothing_and_the_right_one_in_hand_scores_half() {
    for (block, score) in [(OTHER_BLOCK, 0.0), (BLOCK, 0.5)] {
        let mut bench = Bench::new(2);
        bench.table.set_task(task(Goal::On(4)));
        bench.grasp(block, Vector3::zeros());
        assert_eq!(bench.table.held(), Some(&bench.table.objects()[block]));
        assert_eq!(bench.table.verdict().score(), score);
    }
}

#[test]
fn a_block_stacks_over_the_lower_one_and_slides_off_its_edge() {
    for (miss, verdict, height) in [(0.012, Verdict::Success, 0.033), (0.02, Verdict::Half, 0.003)]
    {
        let mut bench = Bench::new(3);
        bench.table.set_task(task(Goal::On(OTHER_BLOCK)));
        bench.grasp(BLOCK, Vector3::zeros());
        bench.drop_over(bench.position(OTHER_BLOCK) + miss * Vector3::x());
        assert_eq!(bench.table.verdict(), verdict);
        assert!((bench.position(BLOCK).z - height).abs() < 1e-9);
        assert!((bench.position(BLOCK) - bench.position(OTHER_BLOCK)).norm() >= 0.03);
    }
}

#[test]
fn left_is_the_pictures_left_and_the_other_side_does_not_count() {
    let seed = (0..).find(|&seed| {
        matches!(Tabletop::new(seed).task().unwrap().goal, Goal::Beside(_, Side::Left))
    });
    let mut bench = Bench::new(seed.unwrap());
    let left = bench.table.task().unwrap();
    let other = left.goal.reference().unwrap();
    assert!(bench.table.instruction().contains("left of"));
    (0..40).for_each(|_| bench.follow(bench.advice()));
    assert_eq!(bench.table.verdict(), Verdict::Success);
    let across = |object| bench.table.pixel_of(&bench.position(object))[0];
    assert!(across(left.block) < across(other));
    bench.table.set_task(Task { goal: Goal::Beside(other, Side::Right), ..left });
    assert_eq!(bench.table.verdict(), Verdict::Half);
}

#[test]
fn a_seed_and_a_frame_number_fix_the_picture() {
    let arm = Bench::new(0).arm;
    let frame = |seed, frame_number| {
        Tabletop::new(seed).render(&arm, &Shot { frame_number, ..Shot::default() })
    };
    assert!(frame(5, 0) == frame(5, 0));
    assert!(frame(5, 0) != frame(6, 0));
    assert!(through_jpeg(&frame(5, 0), 90) != through_jpeg(&frame(5, 1), 90));
}

#[test]
fn the_marker_is_found_all_over_the_workspace_with_a_block_in_hand() {
    let mut bench = Bench::new(4);
    bench.grasp(BLOCK, Vector3::zeros());
    let mut reached = 0;
    for x in [0.10, 0.28, 0.45] {
        for y in [-0.20, 0.0, 0.25] {
            for z in [-0.01, 0.15, 0.30] {
                // With the fingers down, the arm is too short for the box's far upper edge.
                let pose = ToolPose::from_array([x, y, z, 0.0, -0.27, 0.0]);
                let Ok(joints) = inverse(&pose.isometry(), &START) else { continue };
                reached += 1;
                bench.arm.joints = joints;
                bench.table.advance(&bench.arm, 0.01);
                assert!(bench.table.held().is_some());
                let frame = bench.table.render(&bench.arm, &Shot::default());
                let [column, row] = bench.table.marker_pixel(&forward(&bench.arm.joints));
                for frame in [through_jpeg(&frame, 60), frame] {
                    let found =
                        detect_marker(&frame).unwrap_or_else(|| panic!("lost at {x} {y} {z}"));
                    let error = (found.pixel[0] - column).hypot(found.pixel[1] - row);
                    assert!(error < 2.5, "{error} pixels off at {x} {y} {z}");
                }
            }
        }
    }
    assert!(reached >= 22, "{reached} of 27");
}

#[test]
fn a_hidden_or_imitated_marker_is_not_found() {
    for seed in 0..10 {
        let Bench { table, arm } = Bench::new(seed);
        let hidden = Shot { hide_gripper: true, ..Shot::default() };
        for shot in [hidden, Shot { decoy_marker: true, ..Shot::default() }] {
            assert_eq!(detect_marker(&through_jpeg(&table.render(&arm, &shot), 90)), None);
        }
    }
}

#[test]
fn a_bare_table_has_no_task() {
    let table = Tabletop::empty();
    assert_eq!(table.instruction(), "");
    assert_eq!((table.verdict(), table.expert(&Bench::new(0).arm)), (Verdict::Failure, None));
}

#[test]
fn a_varied_scene_keeps_its_task_and_its_marker_but_moves_the_picture() {
    let mut shifts = Vec::new();
    for seed in 0..20 {
        let Bench { table, arm } = Bench::new(seed);
        let (varied, tool) = (table.clone().varied(), forward(&arm.joints));
        assert_eq!((varied.objects(), varied.task()), (table.objects(), table.task()));
        let found = detect_marker(&varied.render(&arm, &Shot::default())).unwrap().pixel;
        assert!(tendon_camera::distance(found, varied.marker_pixel(&tool)) < 2.0);
        shifts.push(tendon_camera::distance(found, table.marker_pixel(&tool)));
    }
    assert!(shifts.iter().sum::<f64>() > 20.0 * 5.0, "{shifts:?}");
}

#[test]
fn demonstrations_recover_from_missed_grasps_and_end_in_success() {
    let shown: Vec<_> = (0..200).filter_map(|seed| Tabletop::new(seed).demonstrate(true)).collect();
    assert!(shown.len() > 190);
    let reopens = |moment: &Moment| moment.advice.phase == Phase::Reopen;
    assert!(shown.iter().filter(|moments| moments.iter().any(reopens)).count() > 10);
    assert!(shown.iter().all(|moments| moments.last().unwrap().advice.phase == Phase::Finish));
}
