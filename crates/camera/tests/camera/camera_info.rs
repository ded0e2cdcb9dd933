//! ROS `camera_info` files, good and bad.

use tendon_camera::{Lens, parse_camera_info};

const FILE: &str = "image_width: 640
image_height: 480
camera_name: head_camera
camera_matrix:
  rows: 3
  cols: 3
  data: [ 612.5,    0.  ,  321.25,
            0.  ,  611.  ,  238.5,
            0.  ,    0.  ,    1.  ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0.11, -0.2, 1e-3, -2.0e-03, 0]
projection_matrix:
  rows: 3
  cols: 4
  data: [620, 0, 320, 0, 0, 620, 240, 0, 0, 0, 1, 0]
";
const MESSAGE: &str = "header:
  frame_id: camera
height: 480
width: 640
distortion_model: plumb_bob
d: [0.11, -0.2, 0.001, -0.002, 0.0]
k: [612.5, 0.0, 321.25, 0.0, 611.0, 238.5, 0.0, 0.0, 1.0]
roi:
  height: 0
  width: 0
---
";
const LENS: Lens = Lens {
    size: [640, 480],
    focal: [612.5, 611.0],
    centre: [321.75, 239.0],
    distortion: [0.11, -0.2, 0.001, -0.002, 0.0, 0.0, 0.0, 0.0],
};

fn parse(text: &str) -> Result<Lens, String> {
    parse_camera_info(text).map_err(|refusal| format!("{refusal:#}"))
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for text in [
        FILE.to_owned(),
        FILE.replace('\n', "\r\n"),
        FILE.replace('\n', "\r"),
        FILE.replace('\n', "  \n\n"),
        FILE.to_uppercase(),
        FILE.replace("-2.0e-03, 0]", "-2.0e-03, 0, 0.0, 0, -0.0]"),
        MESSAGE.to_owned(),
        MESSAGE.to_uppercase(),
        format!("{MESSAGE}{MESSAGE}header:\n  sta"),
        FILE.replace("distortion_model: plumb_bob\n", ""),
        FILE.replace("plumb_bob", "\"plumb_bob\"  # five terms"),
        format!("# The camera on the left\n---\n{FILE}"),
        format!(
            "%YAML:1.0\n---\n{}",
            FILE.replace("camera_matrix:", "camera_matrix: !!opencv-matrix")
        ),
        FILE.replace(
            "[0.11, -0.2, 1e-3, -2.0e-03, 0]",
            "\n  - 0.11\n  - -0.2\n  - .001\n  - -.002\n  - 0",
        ),
    ] {
        assert_eq!(parse(&text), Ok(LENS), "{text}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    for (from, to, words) in [
        ("640", "wide", "line 1: image_width"),
        ("612.5", "612,5", "line 7: camera_matrix must be"),
        ("612.5", "0.6125", "line 7: camera_matrix does not suit"),
        ("611.", ".nan", "line 8"),
        ("plumb_bob", "equidistant", "line 10: the distortion model"),
        ("plumb_bob", "rational_polynomial", "line 14: rational_polynomial has 8"),
        ("-2.0e-03, 0]", "-2.0e-03, 0, 0, 0.1, 0]", "line 14: plumb_bob has 5"),
        ("camera_name: head_camera", "IMAGE_WIDTH: 320", "line 3: image_width is given twice"),
        ("camera_matrix", "camera_matirx", "no camera_matrix"),
        ("head_camera", &("[".repeat(9) + &"]".repeat(9)), "line 3: it nests"),
        ("head_camera", "[&a [1, 1], *a]", "line 3: write this alias"),
    ] {
        let refusal = parse(&FILE.replace(from, to)).unwrap_err();
        assert!(refusal.contains(words), "{to}: {refusal}");
    }
    let cropped = parse(&MESSAGE.replace("width: 0", "width: 320"));
    assert!(cropped.unwrap_err().contains("line 10: the camera gives only a part"));
    assert!(parse("").unwrap_err().contains("no image_width"));
}

#[test]
fn a_lens_scales_but_does_not_crop() {
    let doubled = LENS.resized([1280, 960]).unwrap();
    assert_eq!((doubled.focal, doubled.centre), ([1225.0, 1222.0], [643.5, 478.0]));
    assert_eq!(LENS.resized([1280, 720]), None);
}
