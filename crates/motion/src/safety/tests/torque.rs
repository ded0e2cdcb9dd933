use super::only;
use crate::arm::poses;
use crate::kinematics::loads;
use crate::safety::{Limits, TorqueBand};

/// The band's two ends, found from outside.
fn ends(band: &TorqueBand, joint: usize) -> [f64; 2] {
    [band.unexplained(joint, -50.0) - 50.0, 50.0 - band.unexplained(joint, 50.0)]
}

#[track_caller]
fn assert_ends(band: &TorqueBand, joint: usize, expected: [f64; 2]) {
    let found = ends(band, joint);
    assert!(
        (found[0] - expected[0]).abs() < 1e-4 && (found[1] - expected[1]).abs() < 1e-4,
        "{found:?}, expected {expected:?}"
    );
}

/// At home, gravity on the shoulder is −1.87737 N·m, and 250 g at 0.458325 m adds −1.12404.
const SHOULDER_AT_HOME: [f64; 2] = [-1.87737 * 1.25 - 1.12404, -1.87737 * 0.5];

#[test]
fn at_rest_the_band_spans_gravity_and_the_payload() {
    let (limits, mut band) = (Limits::default(), TorqueBand::default());
    band.update(&limits, &poses::HOME, &[0.0; 6], false);
    assert_ends(&band, 1, SHOULDER_AT_HOME);
    assert_ends(&band, 0, [0.0, 0.0]);

    let leaning_back = [0.0, -1.4, -1.0, 0.0, 0.0, 0.0];
    let loads = loads(&leaning_back);
    band.update(&limits, &leaning_back, &[0.0; 6], false);
    assert_ends(
        &band,
        1,
        [loads.gravity[1] * 0.5, loads.gravity[1] * 1.25 + loads.gravity_per_kg[1] * 0.25],
    );
}

#[test]
fn a_calibrated_mass_scales_gravity_and_inertia() {
    let (limits, mut band) =
        (Limits { mass_scale: 1.2, payload: 0.0, ..Limits::default() }, TorqueBand::default());
    band.update(&limits, &poses::HOME, &only(1, 0.1), false);
    let wider = (loads(&poses::HOME).inertia[1] * 1.5 + 0.03) * 10.0 + 0.1;
    assert_ends(&band, 1, [-1.87737 * 1.5 - wider, -1.87737 * 0.6 + wider]);
}

#[test]
fn motion_widens_the_band_and_then_fades() {
    let (limits, mut band) = (Limits::default(), TorqueBand::default());
    let inertia = loads(&poses::HOME).inertia[1] * 1.25
        + 0.25 * (0.458325f64.powi(2) + 0.25f64.powi(2))
        + 0.03;
    // The speed, whether goals paused, then the acceleration and speed that should count.
    for (speed, pause, acceleration, recent_speed) in [
        (-0.1, false, 10.0, 0.1),
        (-0.25, false, 15.0, 0.25),
        (-0.2, false, 13.5, 0.225),
        (-0.9, true, 20.0, 0.9),
    ] {
        band.update(&limits, &poses::HOME, &only(1, speed), pause);
        let wider = inertia * acceleration + recent_speed;
        assert_ends(&band, 1, [SHOULDER_AT_HOME[0] - wider, SHOULDER_AT_HOME[1] + wider]);
    }
}

#[test]
fn the_pwm_cap_is_the_bands_end_and_half_as_much_again_as_the_allowance() {
    let (limits, mut band) = (Limits::default(), TorqueBand::default());
    band.update(&limits, &poses::HOME, &[0.0; 6], false);
    // (3.4708 + 2.1) N·m, of 4.1 for each servo, in 885ths.
    assert_eq!([2, 1, 0].map(|working| band.pwm_cap(&limits, 1, working)), [601, 1202, 1202]);
    (0..300).for_each(|_| band.update(&limits, &poses::HOME, &only(0, 1.2), false));
    // (0.6 + 1.5) / 4.1 for torque, and 1.2 of 4.817 rad/s for speed.
    assert_eq!(band.pwm_cap(&limits, 0, 1), 673);
}
