use super::only;
use crate::arm::poses;
use crate::kinematics::{Friction, loads, mass_matrix};
use crate::safety::{Limits, Lowering, TorqueBand};

/// The band's two ends, found from outside.
fn ends(band: &TorqueBand, joint: usize) -> [f64; 2] {
    [-1.0, 1.0].map(|direction| {
        let (mut inside, mut outside) = (-50.0 * direction, 50.0 * direction);
        for _ in 0..40 {
            let middle = (inside + outside) / 2.0;
            let is_outside = band.unexplained(joint, middle) * direction > 0.0;
            *if is_outside { &mut outside } else { &mut inside } = middle;
        }
        inside
    })
}

#[track_caller]
fn assert_ends(band: &TorqueBand, joint: usize, expected: [f64; 2]) {
    let found = ends(band, joint);
    assert!(
        (found[0] - expected[0]).abs() < 1e-4 && (found[1] - expected[1]).abs() < 1e-4,
        "{found:?}, expected {expected:?}"
    );
}

/// On the shoulder at home: the arm's weight, and that of 250 g and a fifth more at 0.458325 m.
const WEIGHT: f64 = 1.87737;
const PAYLOAD: f64 = 1.12404 * 1.2;
/// Uncalibrated, a servo reports 1.4 times what it lifts and 0.4 times what it lowers, and each of the
/// two has 0.21 N·m of dry friction.
const SHOULDER_AT_HOME: [f64; 2] =
    [-1.4 * (WEIGHT * 1.2 + PAYLOAD + 0.42), -0.4 * (WEIGHT * 0.7 - 0.42)];

fn at_home(limits: &Limits) -> TorqueBand {
    let mut band = TorqueBand::default();
    band.update(limits, &poses::HOME, &[0.0; 6], false);
    band
}

#[test]
fn at_rest_the_band_spans_gravity_the_payload_and_friction() {
    let (limits, mut band) = (Limits::default(), at_home(&Limits::default()));
    assert_ends(&band, 1, SHOULDER_AT_HOME);
    assert_ends(&band, 0, [-1.4 * 0.21, 1.4 * 0.21]);
    assert!((band.lever(0) - 0.458325).abs() < 1e-9);

    let leaning_back = [0.0, -1.4, -1.0, 0.0, 0.0, 0.0];
    let loads = loads(&leaning_back);
    band.update(&limits, &leaning_back, &[0.0; 6], false);
    let heaviest = 1.2 * (loads.gravity[1] + loads.gravity_per_kg[1] * 0.25);
    assert_ends(&band, 1, [0.4 * (loads.gravity[1] * 0.7 - 0.42), 1.4 * (heaviest + 0.42)]);
}

#[test]
fn calibration_replaces_the_worst_case_with_a_tenth_either_way() {
    let friction = Some(Friction { share: 0.5, dry: 0.1 });
    let limits = Limits { mass_scale: 1.2, friction, payload: 0.0, ..Limits::default() };
    let mut band = TorqueBand::default();
    band.update(&limits, &poses::HOME, &only(1, 0.01), false);
    let wider = mass_matrix(&poses::HOME, 1.32, 0.0)[(1, 1)] + 0.04 + 0.2;
    let expected = [-1.2 * (WEIGHT * 1.32 + wider) - 0.004, -0.7 * (WEIGHT * 1.08 - wider) + 0.004];
    assert_ends(&band, 1, expected);
}

#[test]
fn what_the_arm_has_shown_makes_a_push_likely_sooner_and_never_later() {
    let inertia = mass_matrix(&poses::HOME, 1.2, 0.25)[(1, 1)] + 0.04;
    let unnarrowed = SHOULDER_AT_HOME[1] + 0.4 * inertia;
    // What it has shown, then the band's end and the push that 0.1 N·m more means.
    for (share, torque, end, push) in [
        (0.8, 1.5, inertia - 1.5, 0.125),
        (1.3, 1.5, inertia - 1.5, 0.1),
        (0.1, 0.2, unnarrowed, 0.25),
    ] {
        let mut band = TorqueBand::default();
        band.narrow(Lowering { share, torques: [torque; 6] });
        band.update(&Limits::default(), &poses::HOME, &only(1, 0.01), false);
        assert_ends(&band, 1, [SHOULDER_AT_HOME[0] - 1.4 * inertia - 0.004, unnarrowed + 0.004]);
        assert_eq!([end + 0.003, -5.0].map(|torque| band.likely_push(1, torque)), [0.0; 2]);
        assert!((band.likely_push(1, end + 0.104) - push).abs() < 1e-3);
    }
}

#[test]
fn friction_hides_part_of_a_push_for_as_long_as_gravity_makes_it() {
    let (band, [low, high]) = (at_home(&Limits::default()), SHOULDER_AT_HOME);
    for (torque, push) in [(low - 0.3, -0.3), (high + 0.2, 0.5), (0.5, WEIGHT * 0.7 - 0.42 + 0.5)] {
        assert!((band.unexplained(1, torque) - push).abs() < 1e-4, "{torque}");
    }
    assert!(band.is_lifting(1, -0.1) && !band.is_lifting(1, 0.1) && !band.is_lifting(0, 5.0));
}

#[test]
fn motion_widens_the_band_and_then_fades() {
    let (limits, mut band) = (Limits::default(), TorqueBand::default());
    let inertia = mass_matrix(&poses::HOME, 1.2, 0.0)[(0, 0)] + 0.25 * 0.458325f64.powi(2) + 0.02;
    // The speed, whether goals paused, then the acceleration and speed that should count.
    for (speed, pause, acceleration, recent_speed) in [
        (-0.1, false, 10.0, 0.1),
        (-0.25, false, 15.0, 0.25),
        (-0.2, false, 13.5, 0.225),
        (-0.9, true, 20.0, 0.9),
    ] {
        band.update(&limits, &poses::HOME, &only(0, speed), pause);
        let end = 1.4 * (0.21 + inertia * acceleration) + 0.2 * recent_speed;
        assert_ends(&band, 0, [-end, end]);
        assert!((band.recent_speed(0) - recent_speed).abs() < 1e-9);
    }
}

#[test]
fn one_joints_acceleration_widens_anothers_band() {
    let mut band = TorqueBand::default();
    band.update(&Limits::default(), &poses::HOME, &only(2, -0.01), false);
    let coupling = mass_matrix(&poses::HOME, 1.2, 0.25)[(1, 2)];
    assert!(coupling > 0.05);
    assert_ends(
        &band,
        1,
        [SHOULDER_AT_HOME[0] - 1.4 * coupling, SHOULDER_AT_HOME[1] + 0.4 * coupling],
    );
}

#[test]
fn the_pwm_cap_is_the_bands_end_and_half_as_much_again_as_the_allowance() {
    let (limits, mut band) = (Limits::default(), at_home(&Limits::default()));
    // (5.6304 + 2.1) N·m, of 4.1 for each servo, in 885ths.
    assert_eq!([2, 1, 0].map(|working| band.pwm_cap(&limits, 1, working)), [834, 1668, 1668]);
    let forceful = Limits { contact_force: 20.0, ..Limits::default() };
    assert_eq!(band.pwm_cap(&forceful, 0, 1), 711);
    (0..300).for_each(|_| band.update(&limits, &poses::HOME, &only(0, 1.2), false));
    // (0.294 + 0.24 + 1.5) / 4.1 for torque, and 1.2 of 4.817 rad/s for speed.
    assert_eq!(band.pwm_cap(&limits, 0, 1), 659);
}

#[test]
fn the_pwm_that_only_holds_still_lifts_what_was_being_lifted() {
    let band = at_home(&Limits::default());
    // 3.6017 N·m of weight and 0.42 of friction.
    assert_eq!([6.0, -1.0, -6.0].map(|torque| band.pwm_to_hold(1, torque, 2)), [434, 434, 647]);
    assert_eq!([3.0, -3.0].map(|torque| band.pwm_to_hold(0, torque, 1)), [45, 45]);
}
