//! Hold-to-run, slowed moves and calibrated zeros.

use tendon_driver::{Arm, StopHandle};
use tendon_motion::arm::{Purpose, largest_difference, poses};
use tendon_motion::control::{Command, Jog};
use tendon_motion::kinematics::{forward, tool_position};
use tendon_motion::safety::{Cause, Limit, Limits};
use tendon_sim::Physics;

use crate::bench::*;

fn ready() -> Bench {
    Bench::at([0.3, 0.0, 0.1], Physics::default(), Limits::default())
}

/// Repeats `jog` every `gap` ticks, and returns the last limit met.
fn hold(bench: &mut Bench, jog: Jog, gap: usize, repeats: usize) -> Option<Limit> {
    let mut limit = None;
    for _ in 0..repeats {
        bench.arm.try_send(Command::Jog(jog));
        limit = (0..gap).filter_map(|_| bench.arm.next_report().refused).last().or(limit);
    }
    limit
}

fn speed(bench: &mut Bench) -> f64 {
    let before = tool_position(&bench.arm.latest().intended);
    (tool_position(&bench.arm.next_report().intended) - before).norm() * 100.0
}

#[test]
fn a_jog_runs_while_it_is_repeated_and_brakes_within_200_ms_of_the_last() {
    let mut bench = ready();
    hold(&mut bench, Jog::Tool([0.0, 0.05, 0.0, 0.0, 0.0, 0.0]), 14, 7);
    assert!((speed(&mut bench) - 0.05).abs() < 0.001, "repeats 140 ms apart keep it going");
    bench.run(3);
    assert!(speed(&mut bench) < 0.01);
    assert_eq!(bench.arm.settle(), Ok(()));
    assert!(distance(bench.tool(), [0.3, 0.044, 0.1]) < 0.004, "{:?}", bench.tool());
}

#[test]
fn a_jog_turns_about_base_axes_without_moving_the_tool() {
    let mut bench = ready();
    let before = forward(&bench.arm.latest().intended);
    hold(&mut bench, Jog::Tool([0.0, 0.0, 0.0, 0.3, 0.0, 0.0]), 5, 20);
    let after = forward(&bench.arm.latest().intended);
    assert!((after.rotation * before.rotation.inverse()).axis().unwrap().x > 0.999);
    assert!((after.translation.vector - before.translation.vector).norm() < 0.001);
}

#[test]
fn tool_and_joint_jogs_end_at_the_floor() {
    for jog in
        [Jog::Tool([0.0, 0.0, -0.1, 0.0, 0.0, 0.0]), Jog::Joints([0.0, 0.3, 0.0, 0.0, 0.0, 0.0])]
    {
        let mut bench = ready();
        assert_eq!(hold(&mut bench, jog, 3, 200), Some(Limit::Floor));
        assert!((-0.013..-0.006).contains(&bench.tool()[2]), "{:?}", bench.tool());
    }
}

#[test]
fn a_latched_arm_can_be_jogged_and_stays_latched_and_nonsense_is_dropped() {
    let mut bench = ready();
    hold(&mut bench, Jog::Tool([f64::NAN; 6]), 3, 5);
    hold(&mut bench, Jog::Joints([9.0; 6]), 3, 5);
    assert_eq!(bench.arm.latest().commands_discarded, 10);
    bench.arm.stop(Cause::StopKey);
    bench.arm.acknowledge_stop();
    hold(&mut bench, Jog::Tool([0.0, 0.0, 0.05, 0.0, 0.0, 0.0]), 3, 30);
    assert_eq!(bench.arm.settle(), Err(Cause::StopKey));
    assert!(bench.tool()[2] > 0.135);
}

#[test]
fn half_speed_takes_twice_as_long() {
    let [full, half] = [1.0, 0.5].map(|share| {
        let mut bench =
            Bench::at([0.3, -0.1, 0.1], Physics::default(), Limits::default().slowed(share));
        bench.send(&[shift(0.0, 0.02, 0.0, 1.0); 10]);
        bench.run(100);
        speed(&mut bench)
    });
    assert!((full - 0.1).abs() < 0.001 && (half - 0.05).abs() < 0.001);
}

#[test]
fn zero_offsets_put_the_true_arm_where_it_is_asked() {
    let sim = limp_arm(Physics::default());
    sim.world().mechanics.horn_offsets[1] = 30.0 * std::f64::consts::TAU / 4096.0;
    let mut bench = Bench::attach(
        &sim,
        Limits { zero_offsets: [0, 30, 30, 0, 0, 0, 0, 0, 0], ..Limits::default() },
    );
    bench.run(50);
    assert!(largest_difference(&sim.world().mechanics.joints, &poses::SLEEP) < 0.004);
    bench.arm.travel(&poses::START).unwrap();
    assert!(largest_difference(&sim.world().mechanics.joints, &poses::START) < 0.008);
}

#[test]
fn a_watched_arm_is_never_written_to() {
    let sim = limp_arm(Physics::default());
    let mut bench = Bench {
        arm: sim.clone().attach(Limits::default(), Purpose::Watch, StopHandle::default()).unwrap(),
        sim,
    };
    assert_eq!(bench.act(&[shift(0.02, 0.0, 0.02, 1.0)]), Ok(Vec::new()));
    assert_eq!(bench.sim.world().chain.writes_heard, 0);
}
