//! Real Bridge episodes, through IK, the gate and the wire.

use tendon_motion::kinematics::{ToolPose, forward};
use tendon_motion::safety::Limits;
use tendon_sim::Physics;
use tendon_types::Action;

use crate::bench::*;
use crate::shared::shared;

fn episodes() -> Vec<(Vec<[f64; 7]>, Vec<Action>)> {
    let Some(folder) = shared("bridge/episodes") else { return Vec::new() };
    let read = |number| {
        let mut episode: serde_json::Value = serde_json::from_slice(
            &std::fs::read(folder.join(format!("{number:02}.json"))).unwrap(),
        )
        .unwrap();
        (
            serde_json::from_value(episode["states"].take()).unwrap(),
            serde_json::from_value(episode["actions"].take()).unwrap(),
        )
    };
    (1..=12).map(read).collect()
}

fn pose_of(state: &[f64; 7]) -> [f64; 6] {
    std::array::from_fn(|index| state[index])
}

#[test]
fn steps_end_soon_and_within_3_mm_and_2_degrees() {
    let heavy = Physics { mass_scale: 1.2, friction: 0.2, ..Physics::default() };
    let light = Physics { mass_scale: 0.8, ..heavy };
    for physics in [Physics::default(), Physics::STIFF, soft(), heavy, light] {
        let (mut worst_metres, mut worst_radians) = (0.0f64, 0.0f64);
        let mut seconds = Vec::new();
        for (number, (states, actions)) in episodes().iter().enumerate() {
            let mut bench = Bench::attach(&limp_arm(physics), Limits::default());
            bench.arm.travel(&joints_for(pose_of(&states[0]))).unwrap();
            for (step, (action, state)) in actions.iter().zip(&states[1..]).enumerate() {
                let place = format!("episode {} step {step} with {physics:?}", number + 1);
                let start = bench.arm.now();
                let finished =
                    bench.act(&[*action]).unwrap_or_else(|cause| panic!("{cause:?} in {place}"));
                seconds.push((bench.arm.now() - start).as_secs_f64());
                assert_eq!(finished[0].limit, None, "{place}");
                assert!(bench.arm.history().all(|report| report.refused.is_none()), "{place}");
                let error = ToolPose::from_array(pose_of(state))
                    .isometry()
                    .inv_mul(&forward(&bench.sim.world().mechanics.joints));
                worst_metres = worst_metres.max(error.translation.vector.norm());
                worst_radians = worst_radians.max(error.rotation.angle());
                assert!(
                    worst_metres < 0.003 && worst_radians < 2f64.to_radians(),
                    "{worst_metres} m, {worst_radians} rad in {place}"
                );
            }
        }
        seconds.sort_by(f64::total_cmp);
        let median = seconds[seconds.len() / 2];
        assert!(median <= 0.7, "a step takes {median} s with {physics:?}");
        println!(
            "{physics:?}: median {median:.2} s, worst {:.2} mm, {:.2}°",
            worst_metres * 1e3,
            worst_radians.to_degrees()
        );
    }
}

#[test]
fn whole_episodes_run_as_one_chunk_with_the_rated_payload() {
    for (mass_scale, friction) in [(1.0, 0.05), (1.2, 0.2), (0.8, 0.2)] {
        for (number, (states, actions)) in episodes().iter().enumerate() {
            let mut bench = Bench::attach(
                &limp_arm(Physics { mass_scale, friction, ..Physics::default() }),
                Limits::default(),
            );
            bench.arm.travel(&joints_for(pose_of(&states[0]))).unwrap();
            bench.sim.world().mechanics.payload = 0.25;
            let finished = bench.act(actions).unwrap_or_else(|cause| {
                panic!("{cause:?} in episode {}, masses × {mass_scale}", number + 1)
            });
            assert_eq!(finished.len(), actions.len());
            assert!(finished.iter().all(|action| action.limit.is_none()), "episode {}", number + 1);
            let [x, y, z, ..] = *states.last().unwrap();
            assert!(distance(bench.tool(), [x, y, z]) < 0.003);
        }
    }
}

#[test]
fn no_episode_stops_on_worn_gears_or_touches_a_table_that_is_known() {
    let mut limits = Limits::default();
    limits.envelope.table = Some(0.0);
    for (physics, payload, chunk) in
        [(Physics::default(), 0.0, 1), (worn(), 0.0, 64), (soft(), 0.25, 1)]
    {
        for (number, (states, actions)) in episodes().iter().enumerate() {
            let mut bench = Bench::attach(&limp_arm(physics), limits.clone());
            bench.sim.world().mechanics.table = Some(0.0);
            bench.sim.world().mechanics.payload = payload;
            let mut start = ToolPose::from_array(pose_of(&states[0]));
            start.position = limits.envelope.nearest(&start.isometry()).0;
            bench.arm.travel(&joints_for(pose_of(&start.state(1.0)))).unwrap();
            for actions in actions.chunks(chunk) {
                let place = format!("episode {} with {physics:?}", number + 1);
                bench.act(actions).unwrap_or_else(|cause| panic!("{cause:?} in {place}"));
                assert_eq!(bench.sim.world().mechanics.table_force, 0.0, "{place}");
            }
        }
    }
}
