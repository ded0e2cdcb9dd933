//! At home the waist's lever is 0.458 m, and its band ends at 0.294 N·m and 0.2 more for each rad/s.

use super::watch::Watch;
use super::{down_at, only};
use crate::arm::{Joints, poses, ticks_of};
use crate::safety::{Cause, Limits, Lowering, Region, Zone};

const HIT: Option<Cause> = Some(Cause::Collision { joint: 0 });

fn working(joints: Joints, contact_force: f64) -> Watch {
    let mut limits = Limits { contact_force, ..Limits::default() };
    limits.envelope.workspace = Region::new([-1.0; 3], [1.0; 3]);
    let mut watch = Watch::under(limits, joints);
    watch.gate.enter(Zone::Task);
    watch
}

/// The touch and the fault after `ticks` in which the waist is asked for `speed`, makes `share` of
/// it, and pushes with `push` beyond its band.
fn after(
    watch: &mut Watch,
    ticks: u32,
    speed: f64,
    share: f64,
    push: f64,
) -> (bool, Option<Cause>) {
    let mut angle = watch.readings.joints()[0];
    for _ in 0..ticks {
        watch.ask(0, speed);
        angle += share * speed * 0.01;
        watch.readings.servos[0].position = ticks_of(angle);
        watch.readings.servos[0].torque = push + push.signum() * (0.294 + 0.2 * speed.abs());
        watch.tick(0);
    }
    (watch.monitors.touch() == Some(0), watch.monitors.fault())
}

fn sweeping(joints: Joints, speed: f64) -> Watch {
    let mut watch = working(joints, 10.0);
    watch.speed_up(0, speed);
    watch
}

#[test]
fn a_touch_is_3_newtons_at_the_tool_or_the_allowance_in_two_readings() {
    for (joints, touch) in [(poses::HOME, 1.0), (down_at(0.2, 0.0, 0.2), 0.6)] {
        for speed in [0.2f64, -0.2] {
            let push = |ticks, push: f64| {
                after(&mut sweeping(joints, speed), ticks, speed, 1.0, push * speed.signum())
            };
            assert_eq!(push(2, touch - 0.02), (false, None));
            assert_eq!(push(1, touch + 0.02), (false, None));
            assert_eq!(push(2, touch + 0.02), (true, None));
            assert_eq!(push(2, -touch - 0.02), (false, None), "it is moving away");
        }
    }
}

#[test]
fn a_touch_bars_parking() {
    let mut watch = sweeping(poses::HOME, 0.2);
    after(&mut watch, 2, 0.2, 1.0, 1.1);
    assert_eq!(watch.monitors.bar_to_parking(), HIT);
}

#[test]
fn what_has_been_learnt_can_end_a_move_but_never_stops_the_arm() {
    for (zone, touch) in [(Zone::Task, Some(1)), (Zone::Transit, None)] {
        let mut watch = working(poses::HOME, 10.0);
        watch.gate.enter(zone);
        watch.speed_up(1, 0.05);
        watch.monitors.narrow_band(Lowering { share: 1.0, torques: [4.0; 6] });
        for _ in 0..100 {
            watch.ask(1, 0.05);
            watch.measure(watch.gate.set_point().joints);
            assert_eq!((watch.tick(0), watch.monitors.bar_to_parking()), (None, None));
        }
        assert_eq!((watch.monitors.touch(), watch.monitors.in_contact()), (touch, false));
    }
}

#[test]
fn the_rig_can_raise_the_force() {
    for (push, is_touch) in [(2.99, false), (3.01, true)] {
        let mut watch = working(poses::HOME, 30.0);
        watch.speed_up(0, 0.2);
        assert_eq!(after(&mut watch, 2, 0.2, 1.0, push), (is_touch, None));
    }
    for (lag, fault) in [(0.49, None), (0.51, Some(Cause::Collision { joint: 5 }))] {
        let mut watch = working(poses::HOME, 30.0);
        watch.measure(only(5, lag));
        assert_eq!([watch.tick(0), watch.tick(0)], [None, fault]);
    }
}

#[test]
fn a_touch_is_a_hit_above_14_cm_a_second_or_on_a_route() {
    for (speed, fault) in [(0.3, None), (0.31, HIT)] {
        assert_eq!(
            after(&mut sweeping(poses::HOME, speed), 2, speed, 1.0, 1.1),
            (fault.is_none(), fault)
        );
    }
    let mut watch = sweeping(poses::HOME, 0.1);
    watch.gate.enter(Zone::Transit);
    assert_eq!(after(&mut watch, 2, 0.1, 1.0, 1.1), (false, HIT));
}

#[test]
fn a_stalled_joint_touches_at_less_force_unless_it_creeps() {
    for (speed, share, push, is_touch) in [
        (0.25, 0.0, 0.41, true),
        (0.25, 0.0, 0.39, false),
        (0.25, 0.62, 0.41, false),
        (0.25, 0.2, 0.41, true),
        (0.046, 0.0, 0.41, true),
        (0.042, 0.0, 0.41, false),
    ] {
        for way in [1.0, -1.0] {
            let mut watch = sweeping(poses::HOME, way * speed);
            let found = after(&mut watch, 5, way * speed, share, way * push);
            assert_eq!(found, (is_touch, None), "{speed} {share} {push} {way}");
        }
    }
}

#[test]
fn it_takes_more_before_a_stall_stops_the_arm() {
    for (push, expected) in [(0.69, (false, None)), (0.71, (false, HIT))] {
        let mut watch = sweeping(poses::HOME, 0.25);
        watch.gate.enter(Zone::Transit);
        assert_eq!(after(&mut watch, 5, 0.25, 0.0, push), expected);
    }
}

#[test]
fn a_joint_that_is_only_starting_or_has_to_lift_has_not_stalled() {
    let mut watch = working(poses::HOME, 10.0);
    assert_eq!(after(&mut watch, 10, 0.0, 0.0, 0.0), (false, None));
    // The band allows 0.8 N·m for this acceleration.
    let starting = (1..=7).map(|tick| after(&mut watch, 1, 0.04 * f64::from(tick), 0.0, 1.35));
    assert!(starting.into_iter().all(|found| found == (false, None)));

    // The shoulder's band ends at −5.63 and −0.36 N·m.
    for (speed, torque, touch) in [(-0.05, -6.3, None), (0.05, -0.1, Some(1))] {
        let mut watch = working(poses::HOME, 10.0);
        for tick in 0..40 {
            watch.ask(1, speed * (f64::from(tick) / 5.0).min(1.0));
            let torque = if tick < 38 { -1.0 } else { torque / 2.0 };
            (watch.readings.servos[1].torque, watch.readings.servos[2].torque) = (torque, torque);
            watch.tick(0);
        }
        assert_eq!(watch.monitors.touch(), touch);
    }
}

#[test]
fn a_held_joint_may_leave_the_tool_15_mm_from_its_line() {
    // Up is across the line, and the wrist is 0.1586 m from the tool. The waist lags 15 mm after 82
    // ticks, and twice that after 164.
    for (aside, ticks, push, is_touch) in [
        (0.0, 120, 0.1, false),
        (0.013, 90, 0.1, false),
        (0.017, 75, 0.1, false),
        (0.017, 90, 0.1, true),
        (0.017, 155, -0.1, false),
        (0.017, 172, -0.1, true),
    ] {
        let mut watch = sweeping(poses::HOME, 0.04);
        watch.readings.servos[6].position = ticks_of(aside / 0.1586);
        assert_eq!(after(&mut watch, ticks, 0.04, 0.0, push), (is_touch, None), "{aside} {ticks}");
    }
}

#[test]
fn a_fast_joint_that_stops_dead_has_hit_something_before_its_torque_shows() {
    for (speed, share, fault) in
        [(0.5, 0.0, HIT), (-0.5, 0.2, HIT), (0.5, 0.6, None), (0.25, 0.0, None)]
    {
        assert_eq!(
            after(&mut sweeping(poses::HOME, speed), 2, speed, share, 0.0).1,
            fault,
            "{speed} {share}"
        );
    }
    // Close in, the same joint speed is a gentle one.
    assert_eq!(after(&mut sweeping(down_at(0.2, 0.0, 0.2), 0.5), 2, 0.5, 0.0, 0.0).1, None);
}

#[test]
fn a_joint_may_stop_dead_when_it_is_asked_to_or_its_goals_were_late() {
    let mut watch = sweeping(poses::HOME, 0.46);
    let braking = [0.415, 0.325].map(|speed| after(&mut watch, 1, speed, 0.0, 0.0).1);
    assert_eq!(braking, [None, HIT]);
    let mut watch = sweeping(poses::HOME, 0.46);
    for speed in [0.415, 0.325] {
        after(&mut watch, 1, speed, 1.0, 0.0);
    }
    assert_eq!([0.235, 0.145].map(|speed| after(&mut watch, 1, speed, 0.0, 0.0).1), [None; 2]);

    for lose in [
        |watch: &mut Watch| watch.tick(1),
        |watch: &mut Watch| {
            watch.readings.servos[8].missed = 1;
            let fault = watch.tick(0);
            watch.readings.servos[8].missed = 0;
            fault
        },
    ] {
        let mut watch = sweeping(poses::HOME, 0.5);
        watch.ask(0, 0.5);
        assert_eq!(lose(&mut watch), None);
        after(&mut watch, 3, 0.5, 1.0, 0.0);
        assert_eq!(after(&mut watch, 2, 0.5, 0.0, 0.0).1, None);
    }
}

#[test]
fn a_strain_that_easing_does_not_end_is_a_jam() {
    for (push, ticks, fault) in [(0.99, 100, None), (1.01, 59, None), (1.01, 60, HIT)] {
        assert_eq!(after(&mut working(poses::HOME, 10.0), ticks, 0.0, 0.0, push), (false, fault));
    }
}

#[test]
fn two_fifths_of_a_touch_is_contact() {
    for (push, is_contact) in [(0.39, false), (-0.41, true)] {
        let mut watch = working(poses::HOME, 10.0);
        after(&mut watch, 1, 0.0, 0.0, push);
        assert_eq!(watch.monitors.in_contact(), is_contact);
        after(&mut watch, 1, 0.0, 0.0, push / 2.0);
        assert_eq!(watch.monitors.may_be_in_contact(), is_contact);
    }
}

#[test]
fn a_joint_that_collides_gives_way_for_as_long_as_easing_takes() {
    for (share, push) in [(0.0, 0.0), (1.0, 1.1)] {
        let mut watch = sweeping(poses::HOME, 0.5);
        assert_eq!(after(&mut watch, 2, 0.5, share, push).1, HIT);
        watch.gate.stop(Cause::Collision { joint: 0 });
        for _ in 0..60 {
            let [waist, shoulder, ..] = watch.monitors.pwm_caps(&watch.gate);
            assert!(waist == 45 && shoulder >= 834, "{waist} {shoulder}");
            assert!(watch.monitors.in_contact(), "nothing may be learnt from a capped servo");
            watch.tick(0);
        }
        assert!(watch.monitors.pwm_caps(&watch.gate)[0] > 380);
    }
}

#[test]
fn a_waist_that_sticks_at_speed_ends_the_move_and_a_hard_push_latches() {
    for (push, fault) in [(0.3, None), (1.0, HIT)] {
        let mut watch = working(poses::HOME, 10.0);
        // The wrist has carried the tool off its line.
        watch.readings.servos[6].position = ticks_of(0.12);
        for tick in 1..=20 {
            after(&mut watch, 1, 0.02 * f64::from(tick), 0.0, -0.1);
        }
        assert_eq!(after(&mut watch, 4, 0.4, 0.0, push), (true, fault), "{push}");
    }
}

#[test]
fn a_shoulder_that_labours_in_vain_is_jammed_before_its_servos_shut_down() {
    let jammed = Some(Cause::Collision { joint: 1 });
    for (torque, behind, fault) in [(3.1, 0.02, jammed), (3.0, 0.02, None), (3.1, 0.012, None)] {
        let mut watch = Watch::under(Limits { payload: 0.5, ..Limits::default() }, poses::HOME);
        for servo in [1, 2] {
            watch.readings.servos[servo].position = ticks_of(behind);
            watch.readings.servos[servo].torque = -torque;
        }
        assert!((1..120).all(|_| watch.tick(0).is_none()));
        assert_eq!(watch.tick(0), fault, "{torque} N·m, {behind} rad");
    }
}

#[test]
fn close_in_contact_takes_less_torque() {
    // A touch is 0.6 N·m there.
    for (push, is_contact) in [(0.23, false), (0.25, true)] {
        let mut watch = working(down_at(0.2, 0.0, 0.2), 10.0);
        after(&mut watch, 1, 0.0, 0.0, push);
        assert_eq!(watch.monitors.in_contact(), is_contact);
        after(&mut watch, 1, 0.0, 0.0, push / 2.0);
        assert_eq!(watch.monitors.may_be_in_contact(), is_contact);
    }
    for (push, is_touch) in [(0.23, false), (0.25, true)] {
        let mut watch = sweeping(down_at(0.2, 0.0, 0.2), 0.25);
        assert_eq!(after(&mut watch, 5, 0.25, 0.0, push), (is_touch, None));
    }
}

#[test]
fn more_force_lets_a_held_joint_stray_twice_as_far() {
    for (aside, is_touch) in [(0.027, false), (0.033, true)] {
        let mut watch = working(poses::HOME, 30.0);
        watch.speed_up(0, 0.04);
        watch.readings.servos[6].position = ticks_of(aside / 0.1586);
        assert_eq!(after(&mut watch, 180, 0.04, 0.0, 0.1), (is_touch, None), "{aside}");
    }
}

#[test]
fn a_joint_may_stop_dead_unless_its_set_point_and_its_goal_both_go_on() {
    for (speed, correction_speed, fault) in [(0.5, 0.0, HIT), (0.5, -0.5, None), (0.05, 0.45, None)]
    {
        let mut watch = working(poses::HOME, 10.0);
        let mut found = None;
        let mut angle = 0.0;
        for tick in 1..=32 {
            let (share, mut set_point) =
                ((f64::from(tick) / 20.0).min(1.0), watch.gate.set_point());
            set_point.joints[0] += speed * share * 0.01;
            set_point.correction[0] += correction_speed * share * 0.01;
            watch.gate.advance(&set_point).unwrap();
            if tick <= 30 {
                angle += 0.5 * share * 0.01;
                watch.measure(only(0, angle));
            }
            found = watch.tick(0);
        }
        assert_eq!(found, fault, "{speed} {correction_speed}");
    }
}

#[test]
fn a_joint_that_breaks_loose_late_may_push_while_it_catches_up() {
    // The encoder's steps in each tick. The waist is asked for 3.3, and pushes in the last two.
    for (steps, fault) in [
        ([0, 0, 0, 1, 2, 3], None),
        ([1, 1, 1, 1, 1, 1], HIT),
        ([1, 1, 1, 1, 2, 1], HIT),
        ([-3, -3, -3, -1, 0, 0], HIT),
        ([1, 1, 1, 4, 4, 4], HIT),
    ] {
        for way in [1, -1] {
            let speed = 0.5 * f64::from(way);
            let mut watch = sweeping(poses::HOME, speed);
            // A pause, so that slowing down to the first step is no impact.
            for missed_cycles in [1, 0] {
                watch.ask(0, speed);
                watch.readings.servos[0].position.0 += way * steps[0];
                watch.tick(missed_cycles);
            }
            for (tick, step) in [steps[0]; 12].into_iter().chain(steps).enumerate() {
                watch.ask(0, speed);
                watch.readings.servos[0].position.0 += way * step;
                watch.readings.servos[0].torque =
                    f64::from(way) * if tick < 16 { 0.0 } else { 2.2 };
                watch.tick(0);
            }
            assert_eq!(watch.monitors.fault(), fault, "{steps:?} {way}");
        }
    }
}
