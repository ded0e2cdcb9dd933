//! How an episode ends, and how soon.

use std::rc::Rc;

use tendon_motion::arm::Purpose;
use tendon_motion::control::Report;
use tendon_motion::safety::Cause;
use tendon_policy::{PolicyError, RemoteFault};
use tendon_runtime::locator::NotLocated;
use tendon_runtime::{Ending, Rig, Stop, Supervisor};
use tendon_sim::{Fault, Simulation};

use crate::fakes::{Bench, EachTick, STILL, shift};

#[test]
fn each_answer_is_played_to_rest_before_the_next_frame() {
    let mut bench = Bench::new(&[]);
    assert_eq!(bench.play(&mut bench.repeating(shift(0.0, 0.01, 0.0)), 5), (Ending::StepLimit, 5));
    let trace = bench.trace.borrow();
    for asked in &trace.asked_at {
        assert!(trace.ticks.iter().find(|tick| tick.time.as_secs_f64() == *asked).unwrap().settled);
    }
    assert_eq!((trace.asked_at.len(), trace.finish_times().len()), (5, 5));
    assert!((bench.session.robot.arm.latest().measured_state()[1] + 0.04).abs() < 0.003);
}

#[test]
fn ten_steps_that_get_nowhere_end_it() {
    let mut bench = Bench::new(&[]);
    assert_eq!(bench.play(&mut bench.repeating(STILL), 50), (Ending::NoProgress, 11));
}

#[test]
fn a_slow_policy_is_no_fault_and_one_that_is_silent_for_30_seconds_is() {
    for (seconds, cause) in [(29.9, None), (30.1, Some(Cause::PolicyTimeout))] {
        let mut bench = Bench::new(&[]);
        let (ending, _) = bench.play(&mut bench.policy(move |_| (vec![STILL], seconds)), 1);
        assert_eq!(ending.cause(), cause);
    }
}

#[test]
fn a_stop_carries_its_detail() {
    let mut bench = Bench::new(&["gripper_lost@2"]);
    let lost = Ending::Stopped(Stop::GripperLost(NotLocated::NoMarker));
    assert_eq!(bench.play(&mut bench.repeating(STILL), 5), (lost, 1));
    assert_eq!(bench.trace.borrow().misses, 3);

    let mut bench = Bench::new(&[]);
    let failure = PolicyError::Remote { fault: RemoteFault::Malformed, message: "no".into() };
    let mut policy = bench.repeating(STILL);
    policy.failure = Some(failure.clone());
    assert_eq!(bench.play(&mut policy, 5), (Ending::Stopped(Stop::Policy(failure)), 0));
    assert_eq!(bench.session.robot.arm.latest().cause, Some(Cause::MalformedReply));
}

#[test]
fn a_gripper_that_comes_back_within_three_frames_only_pauses_the_run() {
    let mut bench = Bench::new(&["gripper_lost@2"]);
    let (sim, trace) = (bench.sim.clone(), bench.trace.clone());
    let _uncover = bench.session.robot.events.subscribe(EachTick(move |_: &Report| {
        sim.world().shot.hide_gripper &= trace.borrow().misses < 2;
    }));
    assert_eq!(bench.play(&mut bench.repeating(STILL), 3), (Ending::StepLimit, 3));
    assert_eq!(bench.trace.borrow().misses, 2);
}

#[test]
fn no_part_of_a_broken_answer_runs() {
    for (fault, cause) in [
        ("failure_vector@1", Cause::ParseFailure),
        ("nan_action@1", Cause::AbsurdAction),
        ("absurd_action@1", Cause::AbsurdAction),
    ] {
        let mut bench = Bench::new(&[fault]);
        let (ending, steps) = bench.play(&mut bench.policy(|_| (vec![STILL; 3], 0.0)), 5);
        assert_eq!((ending.cause(), steps), (Some(cause), 0));
        assert_eq!(bench.trace.borrow().finish_times(), [0.0; 0]);
    }
}

#[test]
fn a_camera_that_freezes_on_the_way_to_the_start_is_a_stop() {
    let mut bench = Bench::new(&[]);
    let sim = bench.sim.clone();
    let _freeze = bench.session.robot.events.subscribe(EachTick(move |report: &Report| {
        if report.intended[1] > -1.7 && sim.world().camera_frozen_at.is_none() {
            sim.world().inject(Fault::CameraFrozen);
        }
    }));
    let (ending, _) = bench.play(&mut bench.repeating(STILL), 5);
    assert_eq!(ending.cause(), Some(Cause::CameraFrozen));
    assert!(bench.session.robot.arm.latest().intended[1] < -0.5, "it went on to the start");
}

#[test]
fn a_watched_arm_is_sent_nothing() {
    let mut bench = Bench::with(&[], Rig::default(), Purpose::Watch);
    bench.sim.world().hold_at(&tendon_motion::arm::poses::START);
    let writes = bench.sim.world().chain.writes_heard;
    assert_eq!(bench.play(&mut bench.repeating(shift(0.0, 0.02, 0.0)), 2), (Ending::StepLimit, 2));
    assert_eq!(bench.sim.world().chain.writes_heard, writes);
}

#[test]
fn a_supervisor_calls_the_success() {
    struct LeftOfCentre(Simulation);

    impl Supervisor for LeftOfCentre {
        fn is_done(&self) -> bool {
            self.0.world().mechanics.joints[0] > 0.01
        }
    }

    let mut bench = Bench::new(&[]);
    bench.session.robot.supervisors.push(Rc::new(LeftOfCentre(bench.sim.clone())));
    assert_eq!(bench.play(&mut bench.repeating(shift(0.0, 0.04, 0.0)), 9), (Ending::Success, 3));
}
