use super::{down_at, only};
use crate::arm::{Joints, Ticks, between, largest_difference, poses};
use crate::kinematics::tool_position;
use crate::safety::{Cause, Gate, Limit, Limits, SetPoint, Zone};

fn bare(joints: Joints) -> SetPoint {
    SetPoint { joints, correction: [0.0; 6] }
}

fn gate_at(joints: Joints, limits: Limits) -> Gate {
    let mut gate = Gate::new(limits, &bare(joints));
    gate.enter(Zone::Task);
    gate
}

/// Asks for a line towards `to` that gains speed smoothly up to `step` radians a tick, until refused.
fn drive(gate: &mut Gate, to: &Joints, step: f64) -> Option<Limit> {
    let SetPoint { joints: from, correction } = gate.set_point();
    let (length, mut gone) = (largest_difference(&from, to), 0.0);
    (1..)
        .map_while(|tick| {
            gone += step * (f64::from(tick) / 40.0).min(1.0);
            (gone < length).then(|| {
                gate.advance(&SetPoint { joints: between(&from, to, gone / length), correction })
            })
        })
        .find_map(Result::err)
}

/// Lets a stop run out, while the planner asks for nonsense.
fn come_to_rest(gate: &mut Gate) -> Joints {
    let mut ticks = 0;
    while !gate.is_at_rest() {
        assert!(!gate.is_open());
        assert_eq!(gate.advance(&bare([9.0; 6])), Ok(()));
        ticks += 1;
        assert!(ticks < 30);
    }
    gate.set_point().joints
}

#[test]
fn a_legal_move_comes_out_unchanged() {
    let held = SetPoint { joints: poses::HOME, correction: only(1, -0.05) };
    let mut gate = Gate::new(Limits::default(), &held);
    assert_eq!((gate.set_point(), gate.zone(), gate.cause()), (held, Zone::Transit, None));
    let next = SetPoint { joints: only(5, 0.0004), correction: only(1, -0.0502) };
    assert_eq!(gate.advance(&next), Ok(()));
    assert_eq!(gate.set_point(), next);
    assert!(
        largest_difference(&gate.speed(), &[0.0, -0.02, 0.0, 0.0, 0.0, 0.04]) < 1e-12
            && gate.is_open()
            && !gate.is_at_rest()
    );
    let approved = gate.approve([-1, 0, 400, 885, 886, 9999], -351, [0; 6]);
    assert_eq!(approved.goals(), [2048, 2015, 2048, 2048, 2048, 2048].map(Ticks));
    assert_eq!((approved.pwm_caps(), approved.gripper_pwm()), ([0, 0, 400, 885, 885, 885], -350));
    assert_eq!([351, -7].map(|pwm| gate.approve([0; 6], pwm, [0; 6]).gripper_pwm()), [350, -7]);
}

#[test]
fn nonsense_and_jumps_move_nothing() {
    let offset = |by: f64| SetPoint { joints: only(0, -by), correction: only(0, by) };
    for (set_point, limit) in [
        (bare(only(3, f64::NAN)), Limit::Invalid),
        (bare(only(3, f64::INFINITY)), Limit::Invalid),
        (offset(f64::NAN), Limit::Invalid),
        (offset(-0.251), Limit::Invalid),
        (bare(only(5, 0.00051)), Limit::Speed),
    ] {
        let mut gate = Gate::new(Limits::default(), &bare(poses::HOME));
        assert_eq!(gate.advance(&set_point), Err(limit));
        assert_eq!((gate.set_point(), gate.is_open()), (bare(poses::HOME), true));
    }
    assert_eq!(Gate::new(Limits::default(), &bare(poses::HOME)).advance(&offset(0.25)), Ok(()));
}

#[test]
fn the_tool_and_the_joints_have_their_own_speed_limits() {
    // At home the tool is 0.458 m from the waist, so 0.25 m/s is 0.00545 rad a tick.
    for (joint, step, refusal) in [
        (0, 0.0053, None),
        (0, 0.0055, Some(Limit::Speed)),
        (5, 0.0145, None),
        (5, 0.0151, Some(Limit::Speed)),
    ] {
        assert_eq!(
            drive(&mut Gate::new(Limits::default(), &bare(poses::HOME)), &only(joint, 0.8), step),
            refusal,
            "{step}"
        );
    }
}

#[test]
fn a_move_through_a_wall_is_braked_in_time_to_stop_at_it() {
    for sag in [0.0, -0.1] {
        let mut gate = Gate::new(
            Limits::default(),
            &SetPoint { joints: down_at(0.3, 0.0, 0.1), correction: only(1, sag) },
        );
        gate.enter(Zone::Task);
        assert_eq!(drive(&mut gate, &down_at(0.3, 0.0, -0.1), 0.005), Some(Limit::Floor));
        let height = tool_position(&come_to_rest(&mut gate)).z;
        assert!((-0.013..-0.0105).contains(&height), "{height}");
        assert!(gate.is_open() && gate.cause().is_none());
    }
}

#[test]
fn a_joint_stops_inside_its_range_and_may_return_from_outside() {
    let mut limits = Limits::default();
    limits.joint_range[5] = (-0.5, 0.5);
    assert_eq!(gate_at(poses::HOME, limits.clone()).limits(), &limits);
    for sign in [1.0, -1.0] {
        let mut gate = Gate::new(limits.clone(), &bare(poses::HOME));
        assert_eq!(drive(&mut gate, &only(5, sign), 0.01), Some(Limit::Joint(5)));
        assert!((0.485..=0.5).contains(&(come_to_rest(&mut gate)[5] * sign)));

        let mut gate = Gate::new(limits.clone(), &bare(only(5, 0.8 * sign)));
        assert_eq!(drive(&mut gate, &only(5, sign), 0.01), Some(Limit::Joint(5)));
        assert_eq!(drive(&mut gate, &poses::HOME, 0.01), None);
    }
}

#[test]
fn an_arm_found_outside_gets_no_farther_out_and_cannot_go_back_out() {
    let (outside, inside) = (down_at(0.3, -0.25, 0.1), down_at(0.3, -0.1, 0.1));
    let mut gate = gate_at(outside, Limits::default());
    assert_eq!(gate.breach(&outside, 0.0), None);
    assert_eq!(drive(&mut gate, &down_at(0.3, -0.3, 0.1), 0.002), Some(Limit::Workspace));
    come_to_rest(&mut gate);
    gate.enter(Zone::Task);
    assert_eq!(
        gate.breach(&down_at(0.3, -0.254, 0.1), 0.003),
        Some(Limit::Workspace),
        "entering again gains nothing"
    );
    assert_eq!(drive(&mut gate, &inside, 0.002), None);
    assert_eq!(gate.breach(&outside, 0.003), None);
    gate.enter(Zone::Task);
    assert_eq!((gate.breach(&outside, 0.003), gate.zone()), (Some(Limit::Workspace), Zone::Task));
}

#[test]
fn slowing_scales_the_speeds_and_nothing_else() {
    let expected =
        Limits { tool_speed: 0.0625, joint_speed: 0.375, pace: 0.25, ..Limits::default() };
    assert_eq!(Limits::default().slowed(0.5).slowed(0.5), expected);
}

#[test]
fn the_latch_keeps_its_first_cause_until_a_reset() {
    let mut gate = Gate::new(Limits::default(), &bare(poses::HOME));
    gate.allow_recovery();
    assert_eq!(gate.cause(), None);
    drive(&mut gate, &only(5, 0.5), 0.01);
    gate.stop(Cause::StopKey);
    gate.allow_recovery();
    let held = come_to_rest(&mut gate);
    gate.stop(Cause::LinkLost);
    let nudged = bare(only(5, held[5] + 1e-4));
    assert_eq!(
        (gate.advance(&nudged), gate.set_point().joints, gate.cause()),
        (Ok(()), held, Some(Cause::StopKey))
    );

    gate.allow_recovery();
    assert_eq!(
        (gate.advance(&nudged), gate.set_point(), gate.cause()),
        (Ok(()), nudged, Some(Cause::StopKey))
    );
    gate.stop(Cause::Hangup);
    come_to_rest(&mut gate);
    assert!(!gate.is_open());
    gate.reset();
    assert!(gate.is_open() && gate.cause().is_none());
}

#[test]
fn only_on_a_latched_arm_does_a_shadow_get_its_own_goal() {
    let mut gate = gate_at(poses::START, Limits::default());
    let gaps = [0, 13, -13, 12, -600, 600];
    assert_eq!(gate.approve([0; 6], 0, gaps).shadow_offsets(), [0; 6]);
    gate.stop(Cause::TwinsDisagree { joint: 1 });
    assert_eq!(gate.approve([0; 6], 0, gaps).shadow_offsets(), [0, 13, -13, 0, -512, 512]);
}

#[test]
fn it_is_not_at_rest_while_only_the_correction_changes() {
    let mut gate = gate_at(poses::START, Limits::default());
    gate.advance(&SetPoint { joints: poses::START, correction: only(0, 1e-5) }).unwrap();
    assert!(!gate.is_at_rest());
}
