//! Tells a camera that has moved from a scene whose objects have.
//!
//! The picture is cut into tiles, and the one shift, turn and zoom that best explains them all is
//! found. Then each tile votes on whether that explains it better than standing still does.

use image::RgbImage;
use nalgebra::{Complex, ComplexField};

use crate::change::Edges;

/// The motion is sought in pictures of this width, and voted on at twice that.
const COARSE_WIDTH: u32 = 160;
const COLUMNS: i32 = 6;
const ROWS: i32 = 5;
/// An eighth of the width. Any more puts the gripper far from where the joints say.
const REACH: i32 = 20;
/// In radians and in shares of size. A step moves the outer tiles by one coarse pixel.
const STEP: f32 = 0.015;
const TURN_STEPS: i32 = 7;
const ZOOM_STEPS: i32 = 3;
/// A tile may be this many fine pixels from where it should be: 4 of 640.
const SLACK: i32 = 2;
/// A tile that is bare, covered, or striped along the motion has no vote.
const MIN_LIKENESS: f32 = 0.4;
const MIN_LEAD: f32 = 0.15;
/// Objects that happen to move alike seldom fill so many tiles.
const MIN_MOVED: usize = 12;
/// Whatever slides, the base of the arm stays in place. A moved camera leaves at most a caption.
const MAJORITY: usize = 8;

/// The view as it was at calibration.
pub struct ReferenceView([Edges; 2]);

/// A shift, and the turn and zoom about the picture's centre, in coarse pixels.
#[derive(Clone, Copy, Default)]
struct Motion {
    shift: [i32; 2],
    twist: Complex<f32>,
}

/// A column and a row.
#[derive(Clone, Copy)]
struct Tile([i32; 2]);

impl ReferenceView {
    /// From a frame of the calibrated camera.
    pub fn new(picture: &RgbImage) -> Self {
        Self([1, 2].map(|scale| Edges::of(picture, scale * COARSE_WIDTH)))
    }

    /// How far the view has moved on average, in pixels of `frame`. `None` if it has not, or if the
    /// two pictures have too little in common to tell.
    pub fn bump(&self, frame: &RgbImage) -> Option<f64> {
        let (Self([old_coarse, old]), Self([new_coarse, new])) = (self, Self::new(frame));
        let motion = likeliest_motion(old_coarse, &new_coarse);
        let (mut moved, mut stayed) = (Vec::new(), 0);
        for tile in tiles() {
            let best_near = |[x, y]: [i32; 2]| {
                let shifts = square(SLACK).map(|[right, down]| [2 * x + right, 2 * y + down]);
                let scored = shifts.map(|shift| (tile.likeness(old, &new, shift), shift));
                scored.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
            };
            let ((still, _), (moving, [x, y])) = (best_near([0, 0]), best_near(motion.of(tile)));
            if moving >= MIN_LIKENESS.max(still + MIN_LEAD) {
                moved.push(Complex::new(f64::from(x), f64::from(y)).modulus());
            }
            stayed += usize::from(still >= MIN_LIKENESS.max(moving + MIN_LEAD));
        }
        let scale = f64::from(frame.width()) / f64::from(old.width);
        (moved.len() >= MIN_MOVED && moved.len() > MAJORITY * stayed)
            .then(|| moved.iter().sum::<f64>() / moved.len() as f64 * scale)
    }
}

fn likeliest_motion(old: &Edges, new: &Edges) -> Motion {
    let map = |tile: Tile| square(REACH).map(|shift| tile.likeness(old, new, shift)).collect();
    let maps: Vec<Vec<f32>> = tiles().map(map).collect();
    let likeness = |map: &[f32], [x, y]: [i32; 2]| match x.abs().max(y.abs()) <= REACH {
        true => map[((y + REACH) * (2 * REACH + 1) + x + REACH) as usize],
        false => 0.0,
    };
    let mut best = (0.0, Motion::default());
    for [zoom, turn] in square(TURN_STEPS).filter(|[zoom, _]| zoom.abs() <= ZOOM_STEPS) {
        let twist = Complex::new(zoom as f32, turn as f32) * STEP;
        let offsets: Vec<_> =
            tiles().map(|tile| Motion { shift: [0, 0], twist }.of(tile)).collect();
        for shift @ [x, y] in square(REACH) {
            let each =
                maps.iter().zip(&offsets).map(|(map, at)| likeness(map, [x + at[0], y + at[1]]));
            let total: f32 = each.sum();
            if total > best.0 {
                best = (total, Motion { shift, twist });
            }
        }
    }
    best.1
}

impl Motion {
    fn of(self, Tile([column, row]): Tile) -> [i32; 2] {
        let from_centre = |index: i32, count: i32| (index as f32 + 0.5) / count as f32 - 0.5;
        let place = Complex::new(from_centre(column, COLUMNS), 0.75 * from_centre(row, ROWS));
        let offset = self.twist * place * COARSE_WIDTH as f32;
        [self.shift[0] + offset.re.round() as i32, self.shift[1] + offset.im.round() as i32]
    }
}

impl Tile {
    fn likeness(self, old: &Edges, new: &Edges, shift: [i32; 2]) -> f32 {
        let span =
            |index: i32, count: i32, side: i32| index * side / count..(index + 1) * side / count;
        let area = [span(self.0[0], COLUMNS, old.width), span(self.0[1], ROWS, old.height)];
        old.likeness_within(new, shift, area)
    }
}

fn tiles() -> impl Iterator<Item = Tile> {
    (0..ROWS).flat_map(|row| (0..COLUMNS).map(move |column| Tile([column, row])))
}

/// Every shift of up to `reach` on each axis, row by row.
fn square(reach: i32) -> impl Iterator<Item = [i32; 2]> {
    (-reach..=reach).flat_map(move |y| (-reach..=reach).map(move |x| [x, y]))
}
