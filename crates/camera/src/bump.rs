//! Tells a camera that has moved from a scene whose objects have.
//!
//! The picture is cut into tiles, and the one shift, turn and zoom that best explains them all is
//! found. Then each tile votes on whether that explains it better than standing still does.

use image::imageops::interpolate_bilinear;
use image::{GrayImage, Luma, RgbImage};
use nalgebra::{Complex, ComplexField};

use crate::change::{Edges, shrunk};
use crate::features::offsets;

/// The motion is sought in pictures of this width, and voted on at twice that.
const COARSE_WIDTH: u32 = 160;
const COLUMNS: i32 = 6;
const ROWS: i32 = 5;
/// An eighth of the width. Any more puts the gripper far from where the joints say.
const REACH: i32 = 20;
/// In radians and in shares of size. A step moves the outer tiles by one coarse pixel.
const STEP: f32 = 0.015;
const TURN_STEPS: i32 = 7;
const ZOOM_STEPS: i32 = 9;
/// A tile may be this many fine pixels from where it should be: 4 of 640.
const SLACK: i32 = 2;
/// A tile that is bare, covered, or striped along the motion has no vote.
const MIN_LIKENESS: f32 = 0.4;
const MIN_LEAD: f32 = 0.15;
/// Objects that happen to move alike seldom fill so many tiles.
const MIN_MOVED: usize = 12;
/// Whatever slides, the base of the arm stays in place. A moved camera leaves at most a caption.
const MAJORITY: usize = 8;
/// A view in which fewer tiles are where they were may be any view.
const MIN_UNCHANGED: usize = 4;

/// The view as it was at calibration.
pub struct ReferenceView([Edges; 2]);

/// Where the camera is, against where it was.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// It has not moved.
    InPlace,
    /// It has.
    Moved(Bump),
    /// The two pictures have too little in common to tell.
    Unknown,
}

/// How the whole scene has moved in the picture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bump {
    /// How far on average, in pixels of the new frame.
    pub pixels: f64,
    /// Right and down at the centre, in the same pixels.
    pub shift: [f64; 2],
    /// Clockwise, in radians.
    pub turn: f64,
    /// By what share it has grown.
    pub zoom: f64,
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
        match self.compare(frame) {
            Placement::Moved(bump) => Some(bump.pixels),
            Placement::InPlace | Placement::Unknown => None,
        }
    }

    /// Whether the camera has moved, and how.
    pub fn compare(&self, frame: &RgbImage) -> Placement {
        let Self([old_coarse, old]) = self;
        let ([right, down], twist) = likeliest_motion(old_coarse, &Edges::of(frame, COARSE_WIDTH));
        let grey = shrunk(frame, 2 * COARSE_WIDTH);
        let new = Edges::of_grey(&grey);
        // A turn or a zoom also deforms each tile, so it is undone before the tiles are compared.
        let untwisted = Edges::of_grey(&untwist(&grey, twist));
        let shift = Complex::new(right as f32, down as f32) * 2.0 / (twist + 1.0);

        let mut moves = Vec::new();
        let (mut stayed, mut unchanged) = (0, 0);
        for tile in tiles() {
            let (still, _) = tile.best_near(old, &new, Complex::default());
            let (moving, found) = tile.best_near(old, &untwisted, shift);
            if moving >= MIN_LIKENESS.max(still + MIN_LEAD) {
                moves.push((found * (twist + 1.0), twist * tile.place() * 2.0));
            }
            stayed += usize::from(still >= MIN_LIKENESS.max(moving + MIN_LEAD));
            unchanged += usize::from(still >= MIN_LIKENESS);
        }
        let has_majority = moves.len() > MAJORITY * stayed;
        if has_majority && moves.len() >= MIN_MOVED {
            let scale = frame.width() as f32 / old.width as f32 / moves.len() as f32;
            let shift = moves.iter().map(|(slid, _)| slid).sum::<Complex<f32>>() * scale;
            let length: f32 = moves.iter().map(|(slid, swung)| (slid + swung).modulus()).sum();
            Placement::Moved(Bump {
                pixels: (length * scale).into(),
                shift: [shift.re.into(), shift.im.into()],
                turn: twist.im.into(),
                zoom: twist.re.into(),
            })
        } else if unchanged < MIN_UNCHANGED || (has_majority && moves.len() > unchanged) {
            Placement::Unknown
        } else {
            Placement::InPlace
        }
    }
}

/// A shift in coarse pixels, and the turn and zoom about the picture's centre.
fn likeliest_motion(old: &Edges, new: &Edges) -> ([i32; 2], Complex<f32>) {
    let map = |tile: Tile| offsets(REACH).map(|shift| tile.likeness(old, new, shift)).collect();
    let maps: Vec<Vec<f32>> = tiles().map(map).collect();
    let likeness = |map: &[f32], [x, y]: [i32; 2]| match x.abs().max(y.abs()) <= REACH {
        true => map[((y + REACH) * (2 * REACH + 1) + x + REACH) as usize],
        false => 0.0,
    };
    let mut best = (0.0, Default::default());
    for [zoom, turn] in offsets(ZOOM_STEPS).filter(|[_, turn]| turn.abs() <= TURN_STEPS) {
        let twist = Complex::new(zoom as f32, turn as f32) * STEP;
        let swings = tiles().map(|tile| twist * tile.place());
        let swings: Vec<_> = swings.map(whole_pixels).collect();
        for shift @ [x, y] in offsets(REACH) {
            let each =
                maps.iter().zip(&swings).map(|(map, at)| likeness(map, [x + at[0], y + at[1]]));
            let total: f32 = each.sum();
            if total > best.0 {
                best = (total, (shift, twist));
            }
        }
    }
    best.1
}

fn whole_pixels(shift: Complex<f32>) -> [i32; 2] {
    [shift.re, shift.im].map(|pixels| pixels.round() as i32)
}

/// `picture` without a turn and zoom.
fn untwist(picture: &GrayImage, twist: Complex<f32>) -> GrayImage {
    let last = Complex::new(picture.width() as f32 - 1.0, picture.height() as f32 - 1.0);
    GrayImage::from_fn(picture.width(), picture.height(), |x, y| {
        let place = Complex::new(x as f32, y as f32);
        let from = place + twist * (place - last / 2.0);
        interpolate_bilinear(picture, from.re.clamp(0.0, last.re), from.im.clamp(0.0, last.im))
            .unwrap_or(Luma([0]))
    })
}

impl Tile {
    /// Its middle, in coarse pixels from the picture's centre.
    fn place(self) -> Complex<f32> {
        let Self([column, row]) = self;
        let from_centre = |index: i32, count: i32| (index as f32 + 0.5) / count as f32 - 0.5;
        Complex::new(from_centre(column, COLUMNS), 0.75 * from_centre(row, ROWS))
            * COARSE_WIDTH as f32
    }

    /// The best likeness within [`SLACK`] of `shift`, and the shift that gives it.
    fn best_near(self, old: &Edges, new: &Edges, shift: Complex<f32>) -> (f32, Complex<f32>) {
        let [x, y] = whole_pixels(shift);
        let scored = offsets(SLACK).map(|[right, down]| {
            let [x, y] = [x + right, y + down];
            (self.likeness(old, new, [x, y]), Complex::new(x as f32, y as f32))
        });
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    }

    fn likeness(self, old: &Edges, new: &Edges, shift: [i32; 2]) -> f32 {
        let span =
            |index: i32, count: i32, side: i32| index * side / count..(index + 1) * side / count;
        let area = [span(self.0[0], COLUMNS, old.width), span(self.0[1], ROWS, old.height)];
        old.likeness(new, shift, area)
    }
}

fn tiles() -> impl Iterator<Item = Tile> {
    (0..ROWS).flat_map(|row| (0..COLUMNS).map(move |column| Tile([column, row])))
}
