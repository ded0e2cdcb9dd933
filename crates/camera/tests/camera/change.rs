//! Pairs of drawn frames.

use std::path::PathBuf;

use image::{Rgb, RgbImage};
use nalgebra::Complex;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_camera::{Placement, ReferenceView, moving_fingers, read_image, view_shift};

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

/// Turns and zooms `later`, which a camera took from where it took `before`.
fn assert_twists_are_measured(before: &RgbImage, later: &RgbImage) {
    let reference = ReferenceView::new(before);
    assert_eq!(reference.compare(later), Placement::InPlace);
    for (degrees, zoom) in [(2.0, 0.0), (-3.0, 0.0), (0.0, 0.06), (0.0, -0.06), (2.0, 0.1)] {
        let turn = f64::to_radians(degrees);
        let twisted = RgbImage::from_fn(640, 480, |x, y| {
            let place = Complex::new(f64::from(x) - 320.0, f64::from(y) - 240.0);
            let from = place / Complex::new(1.0 + zoom, turn) + Complex::new(320.5, 240.5);
            later[((from.re as u32).min(639), (from.im as u32).min(479))]
        });
        let Placement::Moved(bump) = reference.compare(&twisted) else {
            panic!("{degrees}° and a zoom of {zoom} went unnoticed");
        };
        assert!((bump.turn - turn).abs() < 0.016 && (bump.zoom - zoom).abs() < 0.016, "{bump:?}");
    }
}

#[test]
fn a_moved_camera_is_told_from_a_changed_scene() {
    let before = scene(0, [0, 0]);
    let reference = ReferenceView::new(&before);
    assert_twists_are_measured(&before, &before);
    for (shift, pixels) in [([2, 2], 0.0), ([8, 0], 8.0), ([-60, 80], 100.0)] {
        let mut live = scene(0, shift);
        paint(&mut live, [200, 0, 150, 300], 10);
        assert_eq!(reference.bump(&live).unwrap_or(0.0).round(), pixels);
    }

    // A tray that fills half the picture slides, and outvotes the rest in the shift of the whole.
    let (mut slid, moved) = (before.clone(), scene(0, [20, 10]));
    let tray = image::imageops::crop_imm(&moved, 80, 60, 470, 350).to_image();
    image::imageops::replace(&mut slid, &tray, 80, 60);
    assert_eq!(view_shift(&before, &slid), Some([20.0, 10.0]));
    assert_eq!(reference.bump(&slid), None);
    assert!((1..10).all(|seed| reference.compare(&scene(seed, [0, 0])) == Placement::Unknown));
}

#[test]
fn objects_that_move_on_a_blank_table_are_no_bump() {
    let table = |seed| {
        let (mut random, mut frame) = (ChaCha8Rng::seed_from_u64(seed), RgbImage::new(640, 480));
        frame.fill(200);
        for (column, row) in (0..4).flat_map(|column| (0..3).map(move |row| (column, row))) {
            let [x, y] = [column, row].map(|cell| 40 + 150 * cell + random.random_range(0..40));
            paint(&mut frame, [x, y, 40, 40], 60);
        }
        // The base of the arm.
        paint(&mut frame, [260, 20, 120, 110], 20);
        frame
    };
    let reference = ReferenceView::new(&table(0));
    assert_eq!((1..30).filter(|&seed| reference.bump(&table(seed)).is_some()).count(), 0);
}

#[test]
fn real_frames_show_a_small_bump_and_no_other_change() {
    let Some(folder) = crate::shared::shared("bridge/frames") else { return };
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|end| end != "json"));
    let episode = |file: &PathBuf| file.file_name().unwrap().as_encoded_bytes()[..4].to_vec();
    let pairs = files.iter().flat_map(|a| files.iter().map(move |b| [a, b]));
    let pairs: Vec<_> = pairs.filter(|[a, b]| a != b && episode(a) == episode(b)).collect();
    assert!(pairs.len() >= 4);
    for pair in pairs {
        let [before, later] = pair.map(|file| read_image(file).unwrap());
        let (reference, mut bumped) = (ReferenceView::new(&before), later.clone());
        assert_twists_are_measured(&before, &later);
        image::imageops::replace(&mut bumped, &later, 8, -6);
        assert_eq!(reference.bump(&bumped).map(f64::round), Some(10.0), "{pair:?}");
    }
}
