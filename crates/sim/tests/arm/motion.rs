//! How the arm moves when nothing is wrong, and at its boundaries.

use tendon_motion::arm::poses;
use tendon_motion::control::Command;
use tendon_motion::kinematics::{ToolPose, forward, tool_position};
use tendon_motion::safety::{Limit, Limits, Region};
use tendon_sim::Physics;
use tendon_types::Action;

use crate::bench::*;

fn ready() -> Bench {
    Bench::at([0.3, -0.1, 0.15], Physics::default(), Limits::default())
}

fn tool_speeds(bench: &Bench, ticks: usize) -> Vec<f64> {
    let path: Vec<_> = bench.arm.history().map(|report| tool_position(&report.intended)).collect();
    path[path.len() - ticks..].windows(2).map(|pair| (pair[1] - pair[0]).norm() * 100.0).collect()
}

#[test]
fn the_emulator_sags_as_the_manual_implies_and_the_stiff_one_as_the_maker_says() {
    let frictionless = Physics { friction: 0.0, friction_share: 0.0, ..Physics::default() };
    for (physics, expected) in [
        (Physics::STIFF, 0.005..0.008),
        (frictionless, 0.025..0.035),
        (Physics::default(), 0.012..0.025),
    ] {
        let (sim, pose) = (limp_arm(physics), joints_for([0.33, 0.0, 0.1, 0.0, 0.0, 0.0]));
        sim.world().hold_at(&pose);
        sim.world().advance_to(std::time::Duration::from_secs(3));
        let sag = (tool_position(&sim.world().mechanics.joints) - tool_position(&pose)).norm();
        assert!(expected.contains(&sag), "{sag}");
    }
}

#[test]
fn an_action_is_a_velocity_and_chunks_join_without_a_pause() {
    let mut bench = ready();
    bench.send(&[shift(0.0, 0.02, 0.0, 1.0); 5]);
    bench.run(95);
    bench.send(&[shift(0.0, 0.02, 0.0, 1.0); 5]);
    bench.run(100);
    for speed in tool_speeds(&bench, 160) {
        assert!((speed - 0.1).abs() < 0.002, "{speed}");
    }
    bench.arm.settle().unwrap();
    assert!(distance(bench.tool(), [0.3, 0.1, 0.15]) < 0.002);
}

#[test]
fn a_move_too_fast_takes_longer_and_is_not_clipped() {
    let mut bench = ready();
    let finished = bench.act(&[shift(0.0, 0.099, 0.0, 1.0); 2]).unwrap();
    assert!(finished.iter().all(|action| action.limit.is_none()));
    assert!(tool_speeds(&bench, 300).iter().all(|speed| *speed <= 0.25));
    assert!(distance(bench.tool(), [0.3, 0.098, 0.15]) < 0.002);
}

#[test]
fn a_target_outside_is_brought_to_the_boundary_and_does_not_wind_up() {
    let mut bench = ready();
    let finished = bench.act(&[shift(0.01, -0.06, 0.0, 1.0); 6]).unwrap();
    assert_eq!(finished[0].limit, None);
    assert!(
        finished[1..].iter().all(
            |action| action.limit == Some(Limit::Workspace) && action.target.position.y == -0.2
        )
    );
    assert!(distance(bench.tool(), [0.36, -0.2, 0.15]) < 0.002, "it slides along the wall");
    bench.act(&[shift(0.0, 0.02, 0.0, 1.0)]).unwrap();
    assert!(distance(bench.tool(), [0.36, -0.18, 0.15]) < 0.002);
    assert_eq!(bench.act(&[shift(0.0, 0.0, -0.09, 1.0); 3]).unwrap()[2].limit, Some(Limit::Floor));
    assert!(distance(bench.tool(), [0.36, -0.18, -0.01]) < 0.002);
}

#[test]
fn a_keep_out_stops_the_hand_short() {
    let mut limits = Limits::default();
    limits.envelope.keep_outs.push(Region::new([0.25, 0.1, -0.1], [0.5, 0.101, 0.3]));
    let mut bench = Bench::at([0.35, -0.1, 0.1], Physics::default(), limits);
    let finished = bench.act(&[shift(0.0, 0.08, 0.0, 1.0); 4]).unwrap();
    assert_eq!(finished[3].limit, Some(Limit::KeepOut(0)));
    assert!((0.04..0.06).contains(&bench.tool()[1]), "{:?}", bench.tool());
    assert!(
        distance(finished[3].target.position.into(), bench.tool()) < 0.002,
        "the target is where the arm is"
    );
}

#[test]
fn the_wrist_is_kept_off_the_table() {
    let mut bench = Bench::at([0.4, 0.0, 0.0], Physics::default(), Limits::default());
    let finished = bench.act(&[Action([0.0, 0.0, 0.0, 0.0, -0.4, 0.0, 1.0]); 5]).unwrap();
    assert_eq!(finished[4].limit, Some(Limit::ArmSpace));
}

#[test]
fn the_tool_passes_through_a_straight_wrist() {
    for roll in [0.0, 0.01, 0.3] {
        let (from, to) = ([0.0, 0.0, 0.5, roll, 0.15, 0.0], [0.02, 0.0, 0.5, roll, -0.15, 0.0]);
        let mut bench = Bench::attach(&limp_arm(Physics::default()), Limits::default());
        bench.arm.travel(&from).unwrap();
        let [start, end] =
            [from, to].map(|joints| ToolPose::from_isometry(&forward(&joints)).state(1.0));
        let mut action: [f64; 7] = std::array::from_fn(|axis| end[axis] - start[axis]);
        action[6] = 1.0;
        assert_eq!(bench.act(&[Action(action)]).unwrap()[0].limit, None, "roll {roll}");
        assert!(distance(bench.tool(), [end[0], end[1], end[2]]) < 0.002);
    }
}

#[test]
fn zero_actions_do_not_walk_a_sagging_arm_down() {
    let mut bench =
        Bench::at([0.44, 0.0, 0.1], Physics { stiffness: 0.8, ..soft() }, Limits::default());
    for _ in 0..100 {
        assert_eq!(bench.act(&[shift(0.0, 0.0, 0.0, 1.0)]).unwrap()[0].limit, None);
    }
    assert!(distance(bench.tool(), [0.44, 0.0, 0.1]) < 0.002);
}

#[test]
fn a_soft_arm_does_not_dip_when_it_reaches_out() {
    let mut bench = Bench::at([0.18, 0.0, 0.01], soft(), Limits::default());
    bench.act(&[shift(0.04, 0.0, 0.0, 1.0); 6]).unwrap();
    let lowest = bench
        .arm
        .history()
        .skip(700)
        .map(|report| report.measured_pose().position.z)
        .fold(1.0, f64::min);
    assert!(lowest > 0.002, "{lowest}");
}

#[test]
fn a_path_beside_a_straight_wrist_bends_or_holds_and_never_spins_it() {
    for (aside, is_held) in
        [(0.0, false), (0.001, false), (-0.002, false), (0.01, true), (-0.03, true)]
    {
        let mut bench = Bench::attach(&limp_arm(Physics::default()), Limits::default());
        bench.arm.travel(&joints_for([0.36, aside, 0.135, 0.0, -0.67, 0.0])).unwrap();
        let finished = bench.act(&[Action([0.0, 0.0, 0.0, 0.0, -0.03, 0.0, 1.0]); 20]).unwrap();
        assert_eq!(finished[19].limit, is_held.then_some(Limit::WristFlip), "{aside}");
        for report in bench.arm.history() {
            assert!(report.intended[3].abs().max(report.intended[5].abs()) < 1.6, "{aside}");
        }
        let miss = finished[19].target.isometry().inv_mul(&forward(&bench.arm.latest().intended));
        assert!(miss.translation.vector.norm() < 0.002 && miss.rotation.angle() < 0.011, "{aside}");
    }
}

#[test]
fn the_first_move_does_not_dip_and_may_be_a_small_one() {
    for physics in [Physics::default(), worn()] {
        let mut bench = Bench::attach(&limp_arm(physics), Limits::default());
        let mut pose = forward(&bench.arm.latest().intended);
        let height = pose.translation.z;
        pose.translation.x += 0.02;
        let there = tendon_motion::kinematics::inverse(&pose, &poses::SLEEP).unwrap();
        bench.arm.travel_straight(&there).unwrap();
        assert!(distance(bench.tool(), pose.translation.vector.into()) < 0.003);
        bench.arm.travel(&poses::START).unwrap();
        assert!(
            bench.arm.history().all(|report| report.measured_pose().position.z > height - 0.005)
        );
    }
}

#[test]
fn a_chunk_reaches_its_low_point_and_a_step_does_not_hunt() {
    let mut bench = ready();
    let began = bench.arm.now();
    let down_and_up = [[shift(0.0, 0.0, -0.01, 1.0); 8], [shift(0.0, 0.0, 0.01, 1.0); 8]];
    bench.act(down_and_up.as_flattened()).unwrap();
    let heights = bench
        .arm
        .history()
        .filter(|report| report.time > began)
        .map(|report| report.measured_pose().position.z);
    let lowest = heights.fold(1.0, f64::min);
    assert!((lowest - 0.07).abs() < 0.008, "{lowest}");

    let mut seconds: Vec<_> = (0..20)
        .map(|step| {
            let began = bench.arm.now();
            let way = if step % 4 < 2 { 1.0 } else { -1.0 };
            bench.act(&[shift(0.005 * way, 0.01, -0.01 * way, 1.0)]).unwrap();
            (bench.arm.now() - began).as_secs_f64()
        })
        .collect();
    seconds.sort_by(f64::total_cmp);
    assert!(seconds[10] <= 0.7 && seconds[19] < 1.6, "{seconds:?}");
}

#[test]
fn an_arm_outside_the_workspace_may_come_in_but_not_go_farther() {
    let sim = limp_arm(Physics::default());
    sim.world().hold_at(&joints_for([0.3, 0.0, 0.34, 0.0, -0.5, 0.0]));
    let mut bench = Bench::attach(&sim, Limits::default());
    assert_eq!(bench.act(&[shift(0.0, 0.0, 0.05, 1.0)]).unwrap()[0].limit, Some(Limit::Workspace));
    assert!((bench.tool()[2] - 0.3).abs() < 0.002);
    bench.arm.travel(&poses::START).unwrap();
}

#[test]
fn a_long_grasp_neither_trips_nor_overloads() {
    let mut bench = Bench::carrying();
    bench.arm.settle().unwrap();
    assert_eq!(bench.stop_within(6000), None);
    assert!(bench.sim.world().chain.servos[8].has_torque());
    assert_eq!(bench.arm.latest().gripper_pwm, -350);
    bench.arm.perform(Command::Grip(1.0)).unwrap();
    assert!(bench.arm.latest().readings.opening() > 0.97);
}
