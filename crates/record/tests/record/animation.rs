//! Animations, read back with the `image` crate's decoder.

use std::io::Cursor;

use image::codecs::gif::GifDecoder;
use image::{AnimationDecoder, GenericImageView, Rgb, RgbImage, RgbaImage};
use tendon_host::{Kind, OutputFile};
use tendon_record::{Animation, Caption};

const RED: [u8; 3] = [200, 30, 30];
const TABLE: [u8; 3] = [170, 150, 120];

fn noise(x: u32, y: u32, step: u32) -> u32 {
    let mixed = (x + 1009 * y + 1_000_003 * step).wrapping_mul(0x9E37_79B1);
    (mixed ^ mixed >> 15).wrapping_mul(0x85EB_CA6B) >> 8
}

/// A red square that moves right on a faintly noisy table.
fn frame(step: u32) -> RgbImage {
    RgbImage::from_fn(480, 360, |x, y| {
        let colour = if x / 12 == step && y / 12 == 10 { RED } else { TABLE };
        Rgb(colour.map(|level| level + (noise(x, y, step) % 3) as u8))
    })
}

fn saved(animation: &Animation) -> (usize, Vec<RgbaImage>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/episode.gif");
    animation.save(&OutputFile::check(&path, Kind::GIF).unwrap()).unwrap();
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
    let bytes = std::fs::read(path).unwrap();
    let frames = GifDecoder::new(Cursor::new(&bytes)).unwrap().into_frames();
    (bytes.len(), frames.map(|frame| frame.unwrap().into_buffer()).collect())
}

fn shows(slide: &RgbaImage, x: u32, y: u32, colour: [u8; 3]) -> bool {
    (0..3).all(|channel| slide[(x, y)][channel].abs_diff(colour[channel]) <= 12)
}

#[test]
fn an_episode_plays_back_and_stays_small() {
    let mut animation = Animation::new("move the red block");
    for step in 0..30 {
        animation.push(&frame(step), &Caption { step: step as usize, ..Caption::default() });
    }
    animation.finish_with(&frame(30), "success");
    let (bytes, slides) = saved(&animation);
    assert_eq!(slides.len(), 31);
    assert!(bytes < 300_000, "{bytes} bytes");
    for (step, slide) in (0..).zip(&slides).skip(1) {
        assert!(shows(slide, 12 * step + 6, 126, RED), "step {step}");
        assert!(shows(slide, 12 * step - 6, 126, TABLE), "step {step} left a trail");
    }
}

#[test]
fn a_colour_that_comes_late_is_shown_truly() {
    let (mut animation, mut late) = (Animation::new(""), frame(1));
    (0..100).for_each(|at| late.put_pixel(300 + at % 10, 300 + at / 10, Rgb([10, 60, 240])));
    [frame(0), late].iter().for_each(|frame| animation.push(frame, &Caption::default()));
    assert!(shows(&saved(&animation).1[1], 305, 305, [10, 60, 240]));
}

#[test]
fn words_go_on_the_panel_and_marks_on_the_picture_whatever_they_hold() {
    let mut animation = Animation::new("");
    animation.push(&frame(0), &Caption::default());
    animation.push(&frame(0), &Caption::default());
    let caption = Caption {
        reasoning: "\u{1b}[2J ロボット\n".repeat(500),
        gripper: Some([i32::MIN, i32::MAX]),
        next_gripper: Some([112, 112]),
        ..Caption::default()
    };
    animation.push(&frame(0), &caption);
    animation.push(&RgbImage::new(1, 1), &caption);
    let (_, slides) = saved(&animation);
    let panel = |slide: &RgbaImage| slide.view(480, 0, 320, 360).to_image();
    assert!(slides[0] == slides[1] && panel(&slides[1]) != panel(&slides[2]));
    assert_eq!(slides[2][(241, 180)].0, [90, 225, 255, 255]);
}

#[test]
fn a_long_noisy_run_is_cut_short_but_keeps_its_ending() {
    let mut animation = Animation::new("wait");
    for step in 0..60 {
        let snow = RgbImage::from_fn(480, 360, |x, y| Rgb([noise(x, y, step) as u8; 3]));
        animation.push(&snow, &Caption::default());
    }
    animation.finish_with(&frame(5), "step limit");
    let (bytes, slides) = saved(&animation);
    assert!(bytes < 9 << 20 && slides.len() < 61, "{bytes} bytes, {} slides", slides.len());
    assert!(shows(slides.last().unwrap(), 66, 126, RED));
}

#[test]
fn a_failed_save_names_the_file_and_keeps_the_old_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("episode.gif");
    std::fs::write(&path, "GIF89a old").unwrap();
    let message = Animation::new("wait")
        .save(&OutputFile::check(&path, Kind::GIF).unwrap())
        .unwrap_err()
        .to_string();
    assert!(message.contains("episode.gif") && message.contains("no frame"), "{message}");
    assert_eq!(std::fs::read(&path).unwrap(), b"GIF89a old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
