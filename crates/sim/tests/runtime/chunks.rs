//! How the chunks of a policy with a cadence are played and joined.

use nalgebra::{Vector2, Vector3};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_motion::DT;
use tendon_motion::control::Report;
use tendon_motion::kinematics::ToolPose;
use tendon_motion::safety::MAX_STEP_METRES;
use tendon_policy::{Cadence, Head};
use tendon_runtime::Ending;
use tendon_types::{Action, ToolState};

use crate::fakes::{Bench, EachTick, FakePolicy, shift};

const CENTRE: Vector2<f64> = Vector2::new(0.3, -0.05);
const RADIUS: f64 = 0.04;
const SPEED: f64 = 0.06;

fn cadence(rate_hz: f64, as_poses: bool) -> Option<Cadence> {
    Some(Cadence { step_seconds: rate_hz.recip(), as_poses, prefetch: true, blend_steps: 5 })
}

fn position(tick: &Report) -> Vector3<f64> {
    tick.measured_pose().position
}

/// Steers round a circle in chunks of 30 steps, 150 to 300 ms late.
fn circling(bench: &Bench, rate_hz: f64, as_poses: bool) -> FakePolicy {
    let mut jitter = ChaCha8Rng::seed_from_u64(0);
    let mut policy = bench.policy(move |question| {
        let from_centre = ToolPose::from(question.arm.tool).position.xy() - CENTRE;
        let pose = |step: u8| {
            let angle =
                from_centre.y.atan2(from_centre.x) + f64::from(step) * SPEED / RADIUS / rate_hz;
            let [x, y] = (CENTRE + RADIUS * Vector2::new(angle.cos(), angle.sin())).into();
            ToolState([x, y, 0.26, 0.0, -0.27, 0.0, 1.0])
        };
        let mut poses: Vec<_> = (0..=30).map(pose).collect();
        if as_poses {
            poses[0] = question.arm.tool;
        }
        let actions = poses.windows(2).map(|pair| Action::between(&pair[0], &pair[1], 1.0));
        (actions.collect(), jitter.random_range(0.15..0.3))
    });
    policy.info.cadence = cadence(rate_hz, as_poses);
    policy
}

#[test]
fn late_chunks_run_without_a_pause_and_inside_every_limit() {
    for (rate_hz, as_poses) in [(30.0, false), (30.0, true), (10.0, true)] {
        let mut bench = Bench::new(&[]);
        assert_eq!(
            bench.play(&mut circling(&bench, rate_hz, as_poses), 12),
            (Ending::StepLimit, 12)
        );
        let trace = bench.trace.borrow();
        let ticks = &trace.ticks;
        assert!(
            ticks.iter().all(|tick| tick.limited().or(tick.refused).is_none()) && trace.misses == 0
        );

        let times = trace.finish_times();
        let (first, last) = (times[0], times[times.len() - 1]);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] < rate_hz.recip() + 1.5 * DT));
        assert!(((last - first) / (times.len() - 1) as f64 * rate_hz - 1.0).abs() <= 0.01);
        let during = |from: f64, to: f64| -> Vec<_> {
            let is_within =
                |tick: &&Report| from < tick.time.as_secs_f64() && tick.time.as_secs_f64() < to;
            ticks.iter().filter(is_within).map(position).collect()
        };
        let going = during(first + 0.3, last);
        assert!(going.windows(11).all(|way| (way[10] - way[0]).norm() / (10.0 * DT) > SPEED / 2.0));
        let end = position(&ticks[ticks.len() - 1]).xy();
        assert!(((end - CENTRE).norm() - RADIUS).abs() <= 0.01);

        let limits = &bench.session.robot.rig.limits;
        for (joint, (low, high)) in limits.joint_range.into_iter().enumerate() {
            let mut rates: Vec<_> = ticks.iter().map(|tick| tick.intended[joint]).collect();
            assert!(rates.iter().all(|angle| (low..=high).contains(angle)));
            for limit in [limits.joint_speed, limits.joint_acceleration, limits.joint_jerk] {
                rates = rates.windows(2).map(|pair| (pair[1] - pair[0]) / DT).collect();
                assert!(rates.iter().all(|rate| rate.abs() <= limit));
            }
        }
        let (working, workspace) = (during(first, f64::MAX), limits.envelope.workspace);
        assert!(working.iter().all(|point| workspace.low < *point && *point < workspace.high));
        assert!(working.windows(6).all(|way| (way[5] - way[0]).norm() / 0.05 < limits.tool_speed));
    }
}

#[test]
fn the_operator_ends_a_run_in_mid_chunk() {
    let mut bench = Bench::new(&[]);
    let mut policy = bench.policy(|_| (vec![shift(1e-4, 0.0, 0.0); 1000], 0.05));
    policy.info.cadence = cadence(5.0, false);
    let operator = bench.operator.clone();
    let _key = bench.session.robot.events.subscribe(EachTick(move |report: &Report| {
        operator.finishes.set(operator.finishes.get() || report.finished.is_some());
    }));
    assert_eq!(bench.play(&mut policy, 9), (Ending::Key, 1));
    assert!(bench.trace.borrow().finish_times().len() <= 3);
    assert!(position(bench.session.robot.arm.latest()).x < 0.32);
}

#[test]
fn every_piece_of_a_long_answer_runs_in_order() {
    let mut bench = Bench::new(&[]);
    let actions: Vec<_> = (0..700).map(|step| shift(0.0, 1e-7 * f64::from(step), 0.0)).collect();
    let answer = actions.clone();
    assert_eq!(bench.play(&mut bench.policy(move |_| (answer.clone(), 0.0)), 1).1, 1);
    let trace = bench.trace.borrow();
    let finished: Vec<_> = trace.ticks.iter().filter_map(|tick| tick.finished).collect();
    assert!(finished.iter().map(|finished| finished.action).eq(actions));
    assert_eq!(finished.chunk_by(|a, b| a.command == b.command).count(), 11);
}

#[test]
fn the_query_head_grips_only_from_rest() {
    let speed_at_grip = |head| {
        let mut bench = Bench::new(&[]);
        // Along y in centimetres, closing from a fixed place on.
        let mut policy = bench.policy(|question| {
            let action = |step: u8| {
                let is_open = question.arm.tool[1] + 0.01 * f64::from(step) < -0.03;
                Action([0.0, 0.01, 0.0, 0.0, 0.0, 0.0, is_open.into()])
            };
            ((0..8).map(action).collect(), 0.05)
        });
        (policy.info.cadence, policy.info.head) = (cadence(5.0, true), head);
        assert_eq!(bench.play(&mut policy, 9), (Ending::StepLimit, 9));
        let ticks = &bench.trace.borrow().ticks;
        let finishes = |tick: &Report, opening| {
            tick.finished.is_some_and(|finished| finished.action.opening() == opening)
        };
        let first = ticks.iter().position(|tick| finishes(tick, 1.0)).unwrap();
        let closed = ticks.iter().position(|tick| finishes(tick, 0.0)).unwrap();
        let ways = ticks[first + 20..closed].windows(6);
        ways.map(|way| (position(&way[5]) - position(&way[0])).norm() / (5.0 * DT))
            .fold(f64::INFINITY, f64::min)
    };
    assert!(speed_at_grip(Head::Query) < 0.01 && speed_at_grip(Head::Flow) > 0.025);
}

#[test]
fn a_pose_that_the_arm_has_moved_away_from_is_approached_in_allowed_steps() {
    let (mut bench, mut step) = (Bench::new(&[]), -0.025);
    let mut policy = bench.policy(move |_| {
        step = -step;
        (vec![shift(0.0, step, 0.0); 10], 0.3)
    });
    policy.info.cadence = cadence(5.0, true).map(|own| Cadence { blend_steps: 0, ..own });
    assert_eq!(bench.play(&mut policy, 4), (Ending::StepLimit, 4));
    let ticks = &bench.trace.borrow().ticks;
    let lengths = ticks.iter().filter_map(|tick| tick.finished).map(|own| own.action[1].abs());
    let longest = lengths.fold(0.0, f64::max);
    assert!(0.99 * MAX_STEP_METRES < longest && longest <= MAX_STEP_METRES, "{longest}");
}
