//! Touching things as part of a task, judged by the force on the emulator's table.

use tendon_motion::control::{Command, Jog};
use tendon_motion::safety::{Cause, Limit, Limits};
use tendon_sim::Physics;
use tendon_types::Action;

use crate::bench::*;

const DOWN: Action = Action([0.0, 0.0, -0.01, 0.0, 0.0, 0.0, 1.0]);

/// With the fingertips 15 mm above a table that the limits know nothing of.
fn over_a_table(reach: f64, physics: Physics, limits: Limits) -> Bench {
    let bench = Bench::at([reach, 0.0, 0.1306], physics, limits);
    bench.sim.world().mechanics.table = Some(0.1);
    bench
}

/// Runs `actions` to rest. Returns the limits met, and the most force over any tenth of a second.
fn press(bench: &mut Bench, actions: &[Action]) -> (Vec<Limit>, f64) {
    bench.send(actions);
    let (mut limits, mut forces) = (Vec::new(), Vec::new());
    while !bench.arm.is_settled() {
        limits.extend(bench.arm.next_report().limited());
        forces.push(bench.sim.world().mechanics.table_force);
    }
    (limits, forces.windows(10).map(|forces| forces.iter().sum::<f64>() / 10.0).fold(0.0, f64::max))
}

#[test]
fn a_touch_ends_the_move_under_10_newtons_and_the_run_goes_on() {
    let smooth = Physics { friction_share: 0.0, stiffness: 2.0, ..Physics::default() };
    for physics in [Physics::default(), smooth, worn()] {
        for (reach, chunk) in [(0.2, 1), (0.2, 7), (0.3, 1), (0.4, 7)] {
            let mut bench = over_a_table(reach, physics, Limits::default());
            let place = format!("at {reach} m with {physics:?}");
            let mut last = Vec::new();
            for actions in [DOWN; 7].chunks(chunk) {
                let force;
                (last, force) = press(&mut bench, actions);
                assert!(force <= 10.0, "{force} N {place}");
            }
            assert_eq!(
                (last.last(), bench.arm.latest().cause),
                (Some(&Limit::Contact), None),
                "{place}"
            );
            assert!(bench.sim.world().mechanics.table_force < 3.0, "it leans on the table {place}");
            assert_eq!(press(&mut bench, &[shift(0.0, 0.0, 0.025, 0.0); 2]).0, [], "{place}");
            assert!(bench.tool()[2] > 0.16, "{place}");
        }
    }
}

#[test]
fn the_hand_slides_along_what_it_touched_and_may_try_again_once_clear() {
    let mut bench = over_a_table(0.3, Physics::default(), Limits::default());
    press(&mut bench, &[DOWN; 5]);
    let touching = bench.tool();
    assert_eq!(press(&mut bench, &[DOWN; 3]).0, [Limit::Contact; 3]);
    assert!(
        distance(bench.tool(), touching) < 0.001 && bench.sim.world().mechanics.table_force < 3.0
    );
    let (_, force) = press(&mut bench, &[shift(0.0, 0.01, -0.003, 1.0); 15]);
    assert_eq!(bench.arm.latest().cause, None);
    assert!(force <= 10.0 && bench.tool()[1] > 0.12, "{force} N, to {:?}", bench.tool());

    bench.sim.world().mechanics.table = None;
    bench.act(&[shift(0.0, 0.0, 0.01, 1.0)]).unwrap();
    assert_eq!(press(&mut bench, &[DOWN; 4]).0, []);
}

#[test]
fn ten_blocked_moves_in_a_row_latch_and_nine_do_not() {
    let mut bench = over_a_table(0.3, Physics::default(), Limits::default());
    for blocked in [9, 10] {
        while press(&mut bench, &[DOWN]).0.is_empty() {}
        for _ in 1..blocked {
            assert_eq!(bench.arm.latest().cause, None);
            press(&mut bench, &[DOWN]);
        }
        let lifted = bench.act(&[shift(0.0, 0.0, 0.015, 1.0)]);
        assert_eq!(matches!(lifted, Err(Cause::Collision { .. })), blocked == 10);
    }
    bench.reset().unwrap();
    bench.act(&[shift(0.0, 0.0, 0.015, 1.0)]).unwrap();
}

#[test]
fn a_touch_late_in_one_action_does_not_lose_the_lift_that_follows() {
    let touches = (56..80).filter(|half_mm| {
        let depth = f64::from(*half_mm) / 2e3;
        let mut bench = over_a_table(0.3, Physics::default(), Limits::default());
        let [down, up] = [shift(0.0, 0.0, -depth / 2.0, 1.0), shift(0.0, 0.0, 0.03, 1.0)];
        let finished = bench.act(&[down, down, up]).unwrap();
        assert!(finished.len() == 3 && bench.tool()[2] > 0.1306 - depth + 0.027, "{depth}");
        bench.arm.history().any(|report| report.refused == Some(Limit::Contact))
    });
    assert!(touches.count() > 15);
}

#[test]
fn a_hit_on_the_table_latches() {
    let mut bench = Bench::at([0.3, 0.0, 0.22], Physics::default(), Limits::default());
    bench.sim.world().mechanics.table = Some(0.1);
    assert!(matches!(bench.act(&[shift(0.0, 0.0, -0.06, 1.0); 3]), Err(Cause::Collision { .. })));
    assert!(bench.sim.world().mechanics.table_force < 3.0, "it has eased off");
}

#[test]
fn the_rig_can_raise_the_force() {
    let limits = Limits { contact_force: 30.0, ..Limits::default() };
    let mut bench = over_a_table(0.25, Physics::default(), limits);
    let (_, force) = press(&mut bench, &[shift(0.0, 0.0, -0.003, 1.0); 18]);
    assert!((12.0..30.0).contains(&force) && bench.arm.latest().cause.is_none(), "{force}");
}

#[test]
fn a_jog_stops_at_a_touch_and_goes_no_farther() {
    let mut bench = over_a_table(0.3, Physics::default(), Limits::default());
    let mut forces = Vec::new();
    for _ in 0..200 {
        bench.arm.try_send(Command::Jog(Jog::Tool([0.0, 0.0, -0.02, 0.0, 0.0, 0.0])));
        bench.run(3);
        forces.push(bench.sim.world().mechanics.table_force);
    }
    assert_eq!(bench.arm.settle(), Ok(()));
    assert!(forces.iter().all(|force| *force < 10.0) && forces[199] < 3.0, "{forces:?}");
}

#[test]
fn touches_with_a_lift_between_them_do_not_add_up() {
    let mut bench = over_a_table(0.3, Physics::default(), Limits::default());
    for (speed, repeats) in [[(-0.02, 70), (0.02, 30)]; 12].concat() {
        for _ in 0..repeats {
            bench.arm.try_send(Command::Jog(Jog::Tool([0.0, 0.0, speed, 0.0, 0.0, 0.0])));
            bench.run(3);
        }
        assert_eq!(bench.arm.settle(), Ok(()));
    }
}

#[test]
fn the_sag_correction_does_not_press_into_a_contact() {
    let mut bench = Bench::at([0.3, 0.0, 0.1], soft(), Limits::default());
    bench.sim.world().mechanics.blocked[0] = true;
    bench.act(&[shift(0.0, 0.005, 0.0, 1.0)]).expect("a light touch is no collision");
    assert!(bench.arm.latest().readings.servos[0].torque < 0.9);
}

#[test]
fn a_held_joint_leaves_the_tool_near_its_line() {
    for (joint, step) in (0..3).flat_map(|joint| [0.004, 0.02, 0.04].map(|step| (joint, step))) {
        for way in [1.0, -1.0] {
            let start = [0.3 - 0.06 * way, 0.0, 0.15];
            let mut bench = Bench::at(start, Physics::default(), Limits::default());
            let action = shift(0.8 * step * way, 0.6 * step, 0.0, 1.0);
            bench.send(&vec![action; (0.16 / step) as usize]);
            bench.run(30);
            bench.sim.world().mechanics.blocked[joint] = true;
            let (mut farthest, mut ticks_since_held) = (0.0f64, 0);
            // What comes after the move that it ends has a line of its own.
            while ticks_since_held < 15 && !bench.arm.is_settled() {
                let report = bench.arm.next_report();
                let has_ended = report.cause.is_some() || report.limited().is_some();
                ticks_since_held += usize::from(has_ended || ticks_since_held > 0);
                let [x, y, z] = [0, 1, 2].map(|axis| bench.tool()[axis] - start[axis]);
                farthest = farthest.max((0.6 * x * way - 0.8 * y).hypot(z));
            }
            // Until it is well behind, a shoulder that lifts may only be taking up a new payload. And
            // at full speed the other joints need longer to brake.
            let allowed = if (joint, way) == (1, -1.0) || step > 0.03 { 0.032 } else { 0.025 };
            assert!(farthest < allowed, "{farthest} m with joint {joint} held, at {step} {way}");
        }
    }
}
