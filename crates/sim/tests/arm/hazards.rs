//! Each hazard's cause, deadline, torque and grip, and a twin just inside its threshold.
//!
//! Deadlines are in ticks from the fault's onset to the tick in which braking starts.

use std::time::Duration;

use firmware_bridge::control_table::*;
use tendon_driver::{Arm, StopHandle};
use tendon_motion::arm::{GRIPPER, Purpose, largest_difference, poses};
use tendon_motion::control::Command;
use tendon_motion::kinematics::{Friction, tool_position};
use tendon_motion::safety::{Cause, Limits};
use tendon_sim::{Fault, Physics, World};
use tendon_types::Action;

use crate::bench::*;

#[track_caller]
fn trips(fault: impl FnOnce(&mut World), cause: Cause, deadline: usize, limp: &[usize]) -> Bench {
    let mut bench = Bench::carrying();
    fault(&mut bench.sim.world());
    assert_eq!(bench.stop_within(deadline), Some(cause));
    bench.assert_holds(limp);
    assert_eq!(bench.arm.latest().cause, Some(cause), "the first cause stays");
    bench
}

#[track_caller]
fn passes(fault: impl FnOnce(&mut World)) -> Bench {
    let mut bench = Bench::carrying();
    fault(&mut bench.sim.world());
    assert_eq!(bench.arm.settle(), Ok(()));
    assert!(
        distance(tool_position(&bench.arm.latest().intended).into(), [0.376, 0.17, 0.22]) < 1e-6,
        "the move did not finish"
    );
    bench
}

fn staged(fault: Fault) -> impl FnOnce(&mut World) {
    move |world| world.inject(fault)
}

#[test]
fn a_stop_brakes_from_the_next_tick_at_any_phase_with_the_queue_full() {
    let mut unstopped = Bench::carrying();
    let path: Vec<_> = (0..120).map(|_| unstopped.arm.next_report().intended).collect();
    for phase in (0..100).step_by(7) {
        let mut bench = Bench::carrying();
        bench.run(phase);
        while bench.arm.try_send(bench.chunk(&[shift(0.0, -0.01, 0.0, 1.0); 64])) {}
        let (called_at, goals) = (bench.tool(), bench.goals());
        bench.arm.stop_handle().stop(Cause::StopKey);
        assert_eq!(bench.stop_within(1), Some(Cause::StopKey));
        assert!(
            largest_difference(&bench.arm.latest().intended, &path[phase]) > 1e-4,
            "phase {phase}: not braking"
        );
        let first = bench.goals();
        bench.run(15);
        let stopped = bench.goals();
        bench.assert_holds(&[]);
        assert!(
            first != goals && stopped == bench.goals(),
            "phase {phase}: a stop is neither abrupt nor slow"
        );
        assert!(distance(bench.tool(), called_at) < 0.025, "phase {phase}");
    }
}

#[test]
fn the_button_stops_and_bars_reset_and_park_until_released() {
    let mut bench = trips(staged(Fault::StopButton), Cause::StopButton, 1, &[]);
    assert_eq!(bench.reset(), Err(Cause::StopButton));
    assert!(bench.arm.park().is_err());
    bench.sim.world().button_pressed = false;
    bench.assert_holds(&[]);
    assert_eq!(bench.reset(), Ok(()));
}

#[test]
fn a_reset_starts_no_motion_and_drops_what_was_observed_before_it() {
    let mut bench = Bench::carrying();
    let stale = bench.chunk(&[shift(0.0, 0.0, 0.03, 1.0)]);
    bench.arm.stop(Cause::Interrupt);
    let goals = bench.goals();
    assert_eq!(bench.act(&[shift(0.0, 0.0, 0.03, 1.0)]), Err(Cause::Interrupt));
    bench.reset().unwrap();
    bench.arm.perform(stale).unwrap();
    bench.run(100);
    assert_eq!((bench.goals(), bench.arm.latest().gripper_pwm), (goals, -350));
    assert_eq!(bench.act(&[shift(0.0, 0.0, 0.03, 0.0)]).unwrap().len(), 1, "a fresh one runs");
}

#[test]
fn a_chunk_that_is_overtaken_is_dropped() {
    let mut bench = Bench::carrying();
    let older = bench.chunk(&[shift(0.0, 0.0, 0.03, 0.0)]);
    bench.run(1);
    bench.send(&[shift(0.0, 0.0, 0.0, 0.0)]);
    bench.arm.perform(older).unwrap();
    assert_eq!(bench.arm.latest().commands_discarded, 1);
    assert!(distance(bench.tool(), [0.376, 0.17, 0.22]) < 0.003);
}

#[test]
fn one_bad_action_stops_the_arm_before_any_of_its_chunk_runs() {
    for (bad, cause) in [
        (Action([-100.0; 7]), Cause::ParseFailure),
        (shift(f64::NAN, 0.0, 0.0, 1.0), Cause::AbsurdAction),
        (shift(0.0, 0.101, 0.0, 1.0), Cause::AbsurdAction),
        (Action([0.0, 0.0, 0.0, 0.0, 0.0, 0.81, 1.0]), Cause::AbsurdAction),
    ] {
        let mut bench = Bench::carrying();
        bench.send(&[shift(0.0, 0.0, 0.0, 1.0), bad]);
        assert_eq!(bench.stop_within(1), Some(cause));
        bench.assert_holds(&[]);
    }
    assert!(
        Bench::carrying()
            .act(&[shift(0.0, -0.099, 0.0, 0.0), Action([0.0, 0.0, 0.0, 0.0, 0.0, 0.79, 0.0])])
            .is_ok()
    );
}

#[test]
fn ten_late_cycles_stop_and_nine_stretch_the_move() {
    trips(staged(Fault::LateCycles), Cause::LateCycles, 1, &[]);
    let bench = passes(|world| world.stall = Duration::from_millis(99));
    let reports: Vec<_> = bench.arm.history().collect();
    for pair in reports.windows(2) {
        assert!(pair[1].time - pair[0].time >= Duration::from_millis(9), "a burst");
        assert!(largest_difference(&pair[0].intended, &pair[1].intended) <= 0.015, "a jump");
    }
}

#[test]
fn three_lost_cycles_stop_and_two_do_not() {
    trips(|world| world.chain.faults.garbled_reads = 6, Cause::ServoSilent, 3, &[]);
    passes(|world| world.chain.faults.garbled_reads = 2);
    let mut bench = Bench::carrying();
    bench.sim.world().chain.faults.break_after = Some(0);
    bench.run(2);
    assert_eq!(bench.arm.latest().readings.servos[0].missed, 2);
    bench.sim.world().chain.faults.break_after = None;
    assert_eq!(bench.arm.settle(), Ok(()));
}

#[test]
fn scattered_damage_is_ridden_out_and_counted() {
    let bench = passes(|world| world.chain.faults.damage_rate = 0.01);
    assert!(
        bench.arm.latest().readings.servos.iter().map(|servo| servo.lost_replies).sum::<u32>() > 5
    );
}

#[test]
fn a_late_reply_is_never_taken_for_the_next() {
    for milliseconds in [8, 12, 16, 22] {
        trips(
            |world| world.chain.faults.latency = Duration::from_millis(milliseconds),
            Cause::ServoSilent,
            3,
            &[],
        );
    }
    passes(|world| world.chain.faults.latency = Duration::from_millis(3));
}

#[test]
fn only_the_silent_servos_are_named() {
    for (fault, expected) in
        [(Fault::ServoSilent, vec![4]), (Fault::ChainBreak, vec![4, 5, 6, 7, 8, 9])]
    {
        let bench = trips(staged(fault), Cause::ServoSilent, 3, &[]);
        let readings = bench.arm.latest().readings;
        assert_eq!(
            (1..=9).filter(|id| readings.servos[id - 1].missed > 0).collect::<Vec<_>>(),
            expected
        );
        assert!(readings.torque_on());
    }
}

#[test]
fn a_pulled_cable_leaves_the_arm_holding_and_it_reattaches_without_motion() {
    let mut bench = trips(staged(Fault::LinkLost), Cause::LinkLost, 1, &[]);
    assert!(bench.arm.is_cut_off());
    bench.sim.world().unplugged = false;
    let (tool, stop) = (bench.tool(), StopHandle::default());
    stop.stop(Cause::LinkLost);
    bench.arm = bench.sim.clone().attach(Limits::default(), Purpose::Park, stop).unwrap();
    bench.assert_holds(&[]);
    assert!(distance(bench.tool(), tool) < 0.001);
}

#[test]
fn an_opening_gripper_can_stall_for_good_on_the_drive_left_behind() {
    let mut bench = Bench::carrying();
    bench.arm.settle().unwrap();
    bench.arm.try_send(Command::Grip(1.0));
    bench.run(5);
    let mut world = bench.sim.world();
    assert_eq!(world.chain.servos[GRIPPER].get(GOAL_PWM), 350);
    world.advance_to(Duration::from_secs(1200));
    assert!(
        world.chain.servos[GRIPPER].has_torque()
            && world.chain.servos[GRIPPER].get(PRESENT_TEMPERATURE) < 57
    );
}

#[test]
fn a_stop_does_not_go_on_opening_the_fingers() {
    let mut bench = Bench::carrying();
    bench.arm.try_send(Command::Grip(1.0));
    bench.run(3);
    bench.arm.stop(Cause::StopKey);
    assert!(bench.arm.latest().readings.opening() < 0.55);
    bench.arm.acknowledge_stop();
    bench.arm.perform(Command::Grip(1.0)).unwrap_err();
    assert!(
        bench.arm.latest().readings.opening() > 0.97,
        "but the operator can open them while latched"
    );
}

#[test]
fn a_dead_control_thread_leaves_the_arm_holding() {
    assert!(trips(staged(Fault::ControlPanic), Cause::ControlPanic, 1, &[]).arm.is_cut_off());
}

#[test]
fn a_blocked_link_stops_the_arm_which_then_eases_off() {
    let mut bench =
        trips(|world| world.mechanics.blocked[0] = true, Cause::Collision { joint: 0 }, 5, &[]);
    assert!(bench.arm.latest().readings.servos[0].torque.abs() < 0.4);
    let peak = bench
        .arm
        .history()
        .map(|report| report.readings.servos[0].torque.abs())
        .fold(0.0, f64::max);
    assert!(peak < 3.5, "the PWM cap let through {peak} of 4.1 N·m");
    bench.sim.world().mechanics.blocked[0] = false;
    bench.arm.park().unwrap();

    // A cable that drags harder and harder.
    let mut bench = Bench::carrying();
    for tick in 1..=27 {
        bench.sim.world().mechanics.push[0] = -0.03 * f64::from(tick);
        bench.run(1);
    }
    assert_eq!(bench.arm.settle(), Ok(()));
    assert!(distance(bench.tool(), [0.376, 0.17, 0.22]) < 0.02);
}

#[test]
fn every_joint_notices_a_block_whatever_the_masses() {
    let heavy = Physics { mass_scale: 1.2, friction: 0.2, ..Physics::default() };
    for physics in [Physics::default(), heavy, Physics { mass_scale: 0.8, ..heavy }, soft()] {
        for (joint, direction) in (0..6).flat_map(|joint| [(joint, 1.0), (joint, -1.0)]) {
            let mut bench = Bench::at([0.3, 0.0, 0.2], physics, Limits::default());
            let mut to = bench.arm.latest().intended;
            to[joint] += 0.4 * direction;
            bench.arm.try_send(Command::Travel(tendon_motion::control::Route::new(&[to]).unwrap()));
            let from = bench.sim.world().mechanics.joints[joint];
            while (bench.sim.world().mechanics.joints[joint] - from).abs() < 0.12 {
                bench.run(1);
            }
            bench.sim.world().mechanics.blocked[joint] = true;
            let ticks = (1..40).find(|_| bench.arm.next_report().cause.is_some());
            assert_eq!(
                bench.arm.latest().cause,
                Some(Cause::Collision { joint }),
                "{physics:?} {direction}"
            );
            assert!(ticks <= Some(5), "joint {joint} {direction} with {physics:?} took {ticks:?}");
        }
    }
}

#[test]
fn a_load_far_over_the_rating_stops_and_the_rated_one_does_not() {
    // Until friction has been measured, worn gears could explain more.
    let measured = Some(Friction { share: 0.0, dry: 0.05 });
    for (physics, friction, kg, deadline) in
        [(Physics::STIFF, measured, 0.9, 15), (Physics::default(), None, 1.3, 30)]
    {
        let mut bench = Bench::carrying_with(physics, Limits { friction, ..Limits::default() });
        bench.sim.world().mechanics.payload = kg;
        assert!(matches!(bench.stop_within(deadline), Some(Cause::Collision { .. })), "{kg} kg");
    }
    passes(|world| world.mechanics.payload = 0.25);
}

#[test]
fn twins_that_disagree_or_fail_stop_with_the_other_powered() {
    let mut bench = Bench::carrying();
    bench.sim.world().chain.servos[2].set(HOMING_OFFSET, 60);
    assert_eq!(bench.stop_within(5), Some(Cause::TwinsDisagree { joint: 1 }));
    let fight = |bench: &Bench| {
        let servos = bench.arm.latest().readings.servos;
        (servos[1].torque - servos[2].torque).abs()
    };
    assert!(fight(&bench) > 1.5);
    bench.run(100);
    assert!(fight(&bench) < 0.1, "the hold eases the fight");
    bench.assert_holds(&[]);
    bench.arm.park().unwrap();
    trips(
        |world| world.chain.servos[4].set(HOMING_OFFSET, -22),
        Cause::TwinsDisagree { joint: 2 },
        5,
        &[],
    );
    passes(|world| world.chain.servos[2].set(HOMING_OFFSET, 19));
    trips(staged(Fault::TwinShutdown), Cause::ServoError { servo: 2 }, 1, &[2]).arm.park().unwrap();
}

#[test]
fn a_silent_twin_is_not_taken_for_one_that_disagrees() {
    let mut bench = Bench::carrying();
    bench.sim.world().inject(Fault::ServoSilent);
    bench.run(30);
    let servos = &bench.sim.world().chain.servos;
    assert_eq!(servos[3].get(GOAL_POSITION), servos[4].get(GOAL_POSITION));
}

#[test]
fn heat_warns_then_stops_and_the_arm_can_be_parked() {
    assert_eq!(
        passes(|world| world.chain.servos[1].set_celsius(69.5))
            .arm
            .warm_servos()
            .collect::<Vec<_>>(),
        [1]
    );
    assert_eq!(
        passes(|world| world.chain.servos[1].set_celsius(64.5)).arm.warm_servos().count(),
        0
    );
    trips(|world| world.chain.servos[7].set_celsius(62.5), Cause::Overheat { servo: 7 }, 1, &[]);
    let mut bench = trips(staged(Fault::Overheat), Cause::Overheat { servo: 1 }, 1, &[]);
    assert!(bench.reset().is_err());
    bench.arm.park().unwrap();
    let joints = bench.sim.world().mechanics.joints;
    assert!((0..3).all(|joint| (joints[joint] - poses::SLEEP[joint]).abs() < 0.02));
}

#[test]
fn heat_is_still_watched_during_a_hold() {
    let mut bench = Bench::carrying();
    bench.arm.stop(Cause::StopKey);
    bench.sim.world().inject(Fault::Overheat);
    let report = bench.arm.next_report();
    assert_eq!(
        (report.cause, report.fault),
        (Some(Cause::StopKey), Some(Cause::Overheat { servo: 1 }))
    );
}

#[test]
fn each_hardware_error_stops_the_rest_and_nothing_is_rebooted() {
    use hardware_error::*;
    for (bit, limp) in
        [(VOLTAGE, &[][..]), (HEAT, &[5]), (ENCODER, &[]), (ELECTRICAL, &[5]), (OVERLOAD, &[5])]
    {
        let mut bench = trips(
            |world| world.chain.servos[5].raise(bit),
            Cause::ServoError { servo: 5 },
            1,
            limp,
        );
        assert_eq!(bench.arm.latest().readings.servos[5].hardware_error, bit);
        assert!(bench.reset().is_err());
        bench.arm.park().unwrap();
    }
}

#[test]
fn a_brownout_stops_the_rest() {
    trips(staged(Fault::TorqueLost), Cause::TorqueLost { servo: 6 }, 11, &[6]).arm.park().unwrap();
    trips(staged(Fault::Voltage), Cause::Voltage { servo: 0 }, 3, &[]);
    passes(|world| world.chain.servos.iter_mut().for_each(|servo| servo.volts = 10.0));
}

#[test]
fn a_silent_gripper_does_not_bar_parking() {
    trips(|world| world.chain.servos[GRIPPER].mute = true, Cause::ServoSilent, 3, &[])
        .arm
        .park()
        .unwrap();
}

#[test]
fn an_arm_measured_outside_the_workspace_stops() {
    for (stiffness, expected) in [(1.4, None), (0.8, Some(Cause::OutsideWorkspace))] {
        let mut bench = Bench::at([0.35, 0.0, 0.02], Physics::STIFF, Limits::default());
        bench.act(&[shift(0.0, 0.0, -0.03, 1.0)]).unwrap();
        // The servos soften slowly, so no torque is out of the ordinary.
        let stop = (0..=300).find_map(|tick| {
            let now = 4.0 + (stiffness - 4.0) * f64::from(tick) / 300.0;
            bench.sim.world().chain.servos.iter_mut().for_each(|servo| servo.stiffness = now);
            bench.arm.next_report().cause
        });
        assert_eq!(stop, expected);
        assert!(bench.tool()[2] > -0.033 && bench.arm.latest().readings.torque_on());
        bench.arm.park().unwrap();
    }
}

#[test]
fn a_busy_host_is_ridden_out_at_rest_and_no_move_begins_meanwhile() {
    let mut bench = Bench::carrying();
    bench.arm.settle().unwrap();
    let goals = bench.goals();
    bench.sim.world().chain.faults.latency = Duration::from_millis(35);
    bench.run(5);
    bench.send(&[shift(0.0, -0.02, 0.0, 0.0)]);
    assert_eq!(bench.stop_within(30), None);
    assert_eq!((bench.goals(), bench.arm.latest().gripper_pwm), (goals, -350));
    bench.sim.world().chain.faults.latency = Duration::ZERO;
    assert_eq!(bench.arm.settle(), Ok(()));
    assert!(distance(bench.tool(), [0.376, 0.15, 0.22]) < 0.003);

    for (fault, deadline) in
        [(Fault::ServoSilent, 3), (Fault::GarbledReplies, 3), (Fault::SlowLink, 50)]
    {
        let mut bench = Bench::carrying();
        bench.arm.settle().unwrap();
        bench.sim.world().inject(fault);
        assert_eq!(bench.stop_within(deadline), Some(Cause::ServoSilent), "{fault}");
    }
}
