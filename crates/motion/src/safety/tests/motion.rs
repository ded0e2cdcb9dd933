use super::only;
use crate::safety::Limits;
use crate::safety::motion::{Brake, Motion};

fn moving(joint: usize, previous_step: f64, step: f64) -> Motion {
    Motion { goal: [0.0; 6], step: only(joint, step), previous_step: only(joint, previous_step) }
}

#[test]
fn speed_acceleration_and_jerk_each_have_an_edge() {
    // In radians a tick, the limits are 0.015, 0.0015 and 0.0005.
    for (previous, step, edge) in [
        (0.0149, 0.0149, 0.015),
        (0.001, 0.0024, 0.0039),
        (0.002, 0.002, 0.0025),
        (0.001, 0.002, 0.0035),
    ] {
        for (joint, sign) in (0..6).zip([1.0, -1.0].into_iter().cycle()) {
            let motion = moving(joint, previous * sign, step * sign);
            let allows = |next: f64| {
                motion.may_precede(&motion.to(only(joint, next * sign)), &Limits::default())
            };
            assert!(allows(edge - 1e-7) && !allows(edge + 1e-7), "{edge}");
        }
    }
}

#[test]
fn a_stop_follows_the_shortest_cubic_that_fits() {
    let steps = |motion| {
        Brake::quickest(&motion, &Limits::default())
            .unwrap()
            .map(|motion| motion.step[2])
            .collect::<Vec<_>>()
    };
    // Worked by hand for n = 4: (4 − k)(5 − k)(1/20 + k/60) of the first speed.
    for (step, share) in steps(moving(2, 0.002, 0.002)).into_iter().zip([0.8, 0.5, 0.2, 0.0, 0.0]) {
        assert!((step - 0.002 * share).abs() < 1e-15, "{step}");
    }
    assert_eq!(steps(moving(2, 0.002, 0.002)).len(), 5);
    assert_eq!(steps(moving(2, 0.0, 0.0)), [0.0, 0.0]);
    assert!(steps(moving(2, 0.001, 0.002))[0] > 0.002, "an acceleration has to be eased off first");
}

#[test]
fn there_is_no_stop_from_a_motion_that_must_pass_the_speed_limit() {
    assert!(Brake::quickest(&moving(0, 0.0135, 0.015), &Limits::default()).is_none());
    let brake = Brake::quickest(&moving(0, 0.015, 0.015), &Limits::default()).unwrap();
    assert!(brake.last().unwrap().is_at_rest() && !moving(0, 0.001, 0.0).is_at_rest());
}
