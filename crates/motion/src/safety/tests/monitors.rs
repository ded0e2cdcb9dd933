use super::watch::Watch;
use super::{down_at, only};
use crate::arm::{Reading, Readings, between, poses};
use crate::safety::{Cause, SetPoint, Zone};

/// The fault after one and after two ticks of `change`.
fn faults(change: impl FnOnce(&mut Readings)) -> [Option<Cause>; 2] {
    let mut watch = Watch::at(poses::HOME);
    change(&mut watch.readings);
    [watch.tick(0), watch.tick(0)]
}

const NEVER: [Option<Cause>; 2] = [None; 2];

fn at_once(cause: Cause) -> [Option<Cause>; 2] {
    [Some(cause); 2]
}

fn confirmed(cause: Cause) -> [Option<Cause>; 2] {
    [None, Some(cause)]
}

#[test]
fn servo_faults_trip_at_their_thresholds() {
    assert_eq!(faults(|_| {}), NEVER);
    assert_eq!(faults(|arm| arm.link_lost = true), at_once(Cause::LinkLost));
    assert_eq!(faults(|arm| arm.servos[8].missed = 2), NEVER);
    assert_eq!(faults(|arm| arm.servos[8].missed = 3), at_once(Cause::ServoSilent));
    assert_eq!(faults(|arm| arm.servos[4].alert = true), at_once(Cause::ServoError { servo: 4 }));
    assert_eq!(
        faults(|arm| arm.servos[6].torque_on = false),
        at_once(Cause::TorqueLost { servo: 6 })
    );
    assert_eq!(faults(|arm| (arm.servos[0].celsius, arm.servos[8].celsius) = (69, 61)), NEVER);
    assert_eq!(faults(|arm| arm.servos[8].celsius = 62), at_once(Cause::Overheat { servo: 8 }));
    assert_eq!(faults(|arm| (arm.servos[0].volts, arm.servos[1].volts) = (10.0, 13.8)), NEVER);
    for volts in [9.9, 13.9] {
        assert_eq!(
            faults(|arm| arm.servos[3].volts = volts),
            confirmed(Cause::Voltage { servo: 3 })
        );
    }
}

#[test]
fn an_old_reading_confirms_nothing_and_clears_nothing() {
    for change in
        [|servo: &mut Reading| servo.torque = 3.0, |servo: &mut Reading| servo.volts = 9.0]
    {
        let mut watch = Watch::at(poses::HOME);
        change(&mut watch.readings.servos[0]);
        let faults = [0, 1, 2, 0].map(|missed| {
            watch.readings.servos[0].missed = missed;
            watch.tick(0).is_some()
        });
        assert_eq!(faults, [false, false, false, true]);
    }
}

#[test]
fn late_cycles_add_up_until_one_is_on_time() {
    let mut watch = Watch::at(poses::HOME);
    assert_eq!([9, 0, 5, 4].map(|missed| watch.tick(missed)), [None; 4]);
    assert_eq!(watch.tick(1), Some(Cause::LateCycles));
}

#[test]
fn only_a_pause_excuses_the_jolt_of_starting_again() {
    for (missed, expected) in [(1, None), (0, Some(Cause::Collision { joint: 0 }))] {
        let mut watch = Watch::at(poses::HOME);
        watch.speed_up(0, 0.2);
        watch.readings.servos[0].torque = 1.4;
        watch.ask(0, 0.2);
        watch.tick(missed);
        watch.ask(0, 0.2);
        assert_eq!(watch.tick(0), expected);
    }
}

#[test]
fn twice_the_allowance_or_a_following_error_is_a_collision_at_once() {
    // The waist's band ends at 0.294 N·m.
    assert_eq!(faults(|arm| arm.servos[0].torque = -2.29), NEVER);
    assert_eq!(faults(|arm| arm.servos[0].torque = -2.3), confirmed(Cause::Collision { joint: 0 }));
    // A pair's torques add up. Of the 2.4 N·m allowed, the elbow's own weight supplies at least 0.61.
    assert_eq!(faults(|arm| (arm.servos[3].torque, arm.servos[4].torque) = (0.89, 0.89)), NEVER);
    assert_eq!(
        faults(|arm| (arm.servos[3].torque, arm.servos[4].torque) = (0.9, 0.9)),
        confirmed(Cause::Collision { joint: 2 })
    );
    for (intended, measured, expected) in
        [(0.5, 0.26, None), (0.5, 0.76, Some(Cause::Collision { joint: 5 })), (-0.25, 0.0, None)]
    {
        let mut watch = Watch::at(only(5, intended));
        watch.measure(only(5, measured));
        assert_eq!([watch.tick(0), watch.tick(0)], [None, expected]);
    }
}

#[test]
fn twins_fight_by_angle_or_by_torque() {
    assert_eq!(faults(|arm| arm.servos[2].position.0 += 20), NEVER);
    assert_eq!(
        faults(|arm| arm.servos[4].position.0 -= 21),
        confirmed(Cause::TwinsDisagree { joint: 2 })
    );
    for (torques, expected) in [
        ((-2.4, 1.2), NEVER),
        ((-1.2, 1.5), NEVER),
        ((1.21, -1.21), confirmed(Cause::TwinsDisagree { joint: 1 })),
    ] {
        assert_eq!(faults(|arm| (arm.servos[1].torque, arm.servos[2].torque) = torques), expected);
    }
}

#[test]
fn a_servo_whose_twin_fails_may_carry_the_whole_load() {
    let shoulder_cap = |change: fn(&mut Reading)| {
        let mut watch = Watch::at(poses::HOME);
        change(&mut watch.readings.servos[2]);
        watch.tick(0);
        watch.tick(0);
        watch.monitors.pwm_caps(&watch.gate)[1]
    };
    assert_eq!(shoulder_cap(|servo| servo.missed = 2), 834);
    let failures: [fn(&mut Reading); 4] = [
        |servo| servo.missed = 3,
        |servo| servo.alert = true,
        |servo| servo.torque_on = false,
        |servo| servo.position.0 += 21,
    ];
    assert_eq!(failures.map(shoulder_cap), [1668; 4]);
}

#[test]
fn only_lost_control_or_a_collision_bars_parking() {
    let bar = |change: fn(&mut Readings)| {
        let mut watch = Watch::at(poses::HOME);
        change(&mut watch.readings);
        assert!([watch.tick(0), watch.tick(0)][1].is_some());
        watch.monitors.bar_to_parking()
    };
    assert_eq!(bar(|arm| arm.servos[1].celsius = 75), None);
    assert_eq!(bar(|arm| arm.servos[5].missed = 3), None);
    assert_eq!(bar(|arm| (arm.servos[7].torque_on, arm.servos[7].position.0) = (false, 0)), None);
    assert_eq!(bar(|arm| arm.servos[4].missed = 3), Some(Cause::ServoSilent));
    assert_eq!(bar(|arm| arm.servos[0].torque = 3.0), Some(Cause::Collision { joint: 0 }));
}

#[test]
fn an_arm_measured_outside_stops_only_in_a_task() {
    for (zone, z, expected) in [
        (Zone::Task, -0.028, None),
        (Zone::Task, -0.032, Some(Cause::OutsideWorkspace)),
        (Zone::Transit, -0.032, None),
    ] {
        let mut watch = Watch::at(down_at(0.3, 0.0, 0.0));
        watch.gate.enter(zone);
        watch.measure(down_at(0.3, 0.0, z));
        assert_eq!([watch.tick(0), watch.tick(0)], [None, expected]);
    }
}

#[test]
fn an_arm_that_could_not_stop_inside_counts_as_outside() {
    // Falling 2 or 3 mm a tick, it needs 12 ticks more.
    for (per_tick, first_stop) in [(0.002, 8), (0.003, 4)] {
        let (high, low) = (down_at(0.3, 0.0, 0.0071), down_at(0.3, 0.0, -0.0929));
        let mut watch = Watch::at(high);
        watch.gate.enter(Zone::Task);
        let stop = (0..20).position(|tick| {
            watch.ask(0, 0.001);
            watch.measure(between(&high, &low, f64::from(tick) * per_tick / 0.1));
            watch.tick(0).is_some()
        });
        assert_eq!(
            (stop, watch.monitors.fault()),
            (Some(first_stop), Some(Cause::OutsideWorkspace))
        );
    }
}

/// The cycle in which a stop comes, if each has no reply from the servos that `is_lost`.
fn cycles_until_silent(is_moving: bool, is_blank: impl Fn(u32) -> bool) -> Option<u32> {
    let mut watch = Watch::at(poses::HOME);
    (1..100).find(|&cycle| {
        let joints = only(0, if is_moving { f64::from(cycle) * 1e-5 } else { 0.0 });
        watch.gate.advance(&SetPoint { joints, correction: [0.0; 6] }).unwrap();
        watch.readings.servos.iter_mut().for_each(|servo| servo.missed = cycle);
        let blank_cycles = &mut watch.readings.blank_cycles;
        *blank_cycles = if is_blank(cycle) { *blank_cycles + 1 } else { 0 };
        let fault = watch.tick(0);
        assert_eq!(watch.monitors.is_waiting(), cycle >= 2 && fault.is_none());
        fault == Some(Cause::ServoSilent)
    })
}

#[test]
fn only_at_rest_is_a_bus_with_no_replies_at_all_given_half_a_second() {
    assert_eq!(cycles_until_silent(false, |_| true), Some(50));
    assert_eq!(cycles_until_silent(true, |_| true), Some(3));
    assert_eq!(cycles_until_silent(false, |_| false), Some(3), "damaged replies are a cable's");
    assert_eq!(cycles_until_silent(false, |cycle| cycle < 10), Some(12));
}

#[test]
fn the_arms_speed_is_not_projected_at_rest_or_across_missed_cycles() {
    let outside = Some(Cause::OutsideWorkspace);
    for (speed, missed_cycles, expected) in [(0.001, 0, outside), (0.0, 0, None), (0.001, 1, None)]
    {
        let mut watch = Watch::at(down_at(0.3, 0.0, 0.0));
        watch.gate.enter(Zone::Task);
        watch.tick(0);
        watch.measure(down_at(0.3, 0.0, -0.01));
        let faults = [(); 2].map(|()| {
            watch.ask(0, speed);
            watch.tick(missed_cycles)
        });
        assert_eq!(faults, [None, expected]);
    }
}
