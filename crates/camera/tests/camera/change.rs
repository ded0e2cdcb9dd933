//! Pairs of drawn frames.

use image::{Rgb, RgbImage};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_camera::{moving_fingers, view_shift};

fn paint(frame: &mut RgbImage, [left, top, width, height]: [i64; 4], level: u8) {
    let patch = RgbImage::from_pixel(width as u32, height as u32, Rgb([level; 3]));
    image::imageops::replace(frame, &patch, left, top);
}

fn scene(seed: u64, [right, down]: [i64; 2]) -> RgbImage {
    let (mut random, mut frame) = (ChaCha8Rng::seed_from_u64(seed), RgbImage::new(640, 480));
    frame.fill(150);
    for _ in 0..120 {
        let [x, y, width, height] =
            [-100..700, -100..550, 10..90, 10..90].map(|r| random.random_range(r));
        paint(&mut frame, [x + right, y + down, width, height], random.random_range(100..220));
    }
    frame
}

fn with_fingers(half_gap: i64) -> RgbImage {
    let mut frame = scene(0, [0, 0]);
    paint(&mut frame, [300 - half_gap - 10, 180, 10, 40], 20);
    paint(&mut frame, [300 + half_gap, 180, 10, 40], 20);
    frame
}

#[test]
fn moving_fingers_are_found_unless_more_than_they_changed() {
    let (open, closed) = (with_fingers(30), with_fingers(2));
    assert_eq!(moving_fingers(&open, &closed), Some([300.0, 200.0]));
    assert_eq!(moving_fingers(&open, &open), None);
    let disturbed = |area| {
        let mut frame = closed.clone();
        paint(&mut frame, area, 0);
        moving_fingers(&open, &frame)
    };
    assert_eq!(disturbed([500, 400, 20, 20]), Some([300.0, 200.0]));
    assert_eq!(disturbed([500, 400, 40, 40]), None);
    assert_eq!(disturbed([0, 0, 100, 480]), None);
}

#[test]
fn a_shifted_view_is_measured_although_the_arm_has_moved() {
    for shift in [[0, 0], [7, -3], [-90, 45]] {
        let mut live = scene(0, shift);
        paint(&mut live, [200, 0, 150, 300], 10);
        assert_eq!(view_shift(&with_fingers(30), &live), Some(shift.map(|pixels| pixels as f64)));
    }
    assert_eq!(view_shift(&scene(0, [0, 0]), &scene(1, [0, 0])), None);
}
