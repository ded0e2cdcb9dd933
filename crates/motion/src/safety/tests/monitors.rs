use super::{down_at, only};
use crate::arm::{JOINTS, Joints, Reading, Readings, poses, ticks_of};
use crate::kinematics::loads;
use crate::safety::{Cause, Gate, Limits, Monitors, SetPoint, Zone};

struct Watch {
    gate: Gate,
    monitors: Monitors,
    readings: Readings,
}

impl Watch {
    /// A healthy arm holding `joints`.
    fn at(joints: Joints) -> Self {
        let healthy = Reading { volts: 12.0, celsius: 30, torque_on: true, ..Reading::default() };
        let mut watch = Self {
            gate: Gate::new(Limits::default(), &SetPoint { joints, correction: [0.0; 6] }),
            monitors: Monitors::new([80, 80, 80, 80, 80, 80, 80, 72, 72]),
            readings: Readings { servos: [healthy; 9], link_lost: false },
        };
        watch.measure(joints);
        watch
    }

    fn measure(&mut self, joints: Joints) {
        for (joint, spec) in JOINTS.iter().enumerate() {
            for &servo in spec.servos {
                self.readings.servos[servo].position = ticks_of(joints[joint]);
                self.readings.servos[servo].torque =
                    loads(&joints).gravity[joint] / spec.servos.len() as f64;
            }
        }
    }

    fn tick(&mut self, missed_cycles: u32) -> Option<Cause> {
        self.monitors.update(&self.gate, &self.readings, missed_cycles);
        self.monitors.fault()
    }
}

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
        [|servo: &mut Reading| servo.torque = 2.0, |servo: &mut Reading| servo.volts = 9.0]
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
        let mut angle = 0.0;
        for tick in 1..200 {
            angle += 0.002 * (f64::from(tick) / 20.0).min(1.0);
            watch.gate.advance(&SetPoint { joints: only(0, angle), correction: [0.0; 6] }).unwrap();
            watch.measure(only(0, angle));
            assert_eq!(watch.tick(0), None);
        }
        watch.readings.servos[0].torque = 1.4;
        assert_eq!([watch.tick(missed), watch.tick(0)][1], expected);
    }
}

#[test]
fn torque_and_following_error_mean_a_collision() {
    assert_eq!(faults(|arm| arm.servos[0].torque = -1.0), NEVER);
    assert_eq!(
        faults(|arm| arm.servos[0].torque = -1.01),
        confirmed(Cause::Collision { joint: 0 })
    );
    // A pair's torques add up: the elbow's band ends at −0.735 N·m, and 1.2 more is allowed.
    assert_eq!(faults(|arm| (arm.servos[3].torque, arm.servos[4].torque) = (0.23, 0.23)), NEVER);
    assert_eq!(
        faults(|arm| (arm.servos[3].torque, arm.servos[4].torque) = (0.24, 0.24)),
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
fn half_the_allowance_is_contact() {
    let mut watch = Watch::at(poses::HOME);
    for (torque, contact) in [(0.5, false), (0.51, true), (0.0, false)] {
        watch.readings.servos[0].torque = torque;
        assert_eq!((watch.tick(0), watch.monitors.in_contact()), (None, contact));
    }
}

#[test]
fn twins_fight_by_angle_or_by_torque() {
    assert_eq!(faults(|arm| arm.servos[2].position.0 += 12), NEVER);
    assert_eq!(
        faults(|arm| arm.servos[4].position.0 -= 13),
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
    assert_eq!(shoulder_cap(|servo| servo.missed = 2), 601);
    let failures: [fn(&mut Reading); 4] = [
        |servo| servo.missed = 3,
        |servo| servo.alert = true,
        |servo| servo.torque_on = false,
        |servo| servo.position.0 += 13,
    ];
    assert_eq!(failures.map(shoulder_cap), [1202; 4]);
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
    assert_eq!(bar(|arm| arm.servos[0].torque = 2.0), Some(Cause::Collision { joint: 0 }));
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
