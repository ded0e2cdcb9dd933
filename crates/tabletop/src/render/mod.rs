//! The simulated camera: a small ray tracer with shadows, smoothed edges and sensor noise.

mod bins;
mod figures;
mod look;
mod solid;
mod tracer;
mod view;
mod wood;

use image::RgbImage;
use nalgebra::{Isometry3, UnitQuaternion, Vector3};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{ArmState, Object};
pub(crate) use look::Look;
use solid::Vec3;
use tracer::Tracer;
use view::View;
pub use view::{FRAME_HEIGHT, FRAME_WIDTH};
use wood::Backdrop;

const WIDTH: usize = FRAME_WIDTH as usize;
/// A pixel whose colour differs this much from a neighbour's lies on an edge, and gets more rays.
const EDGE_CONTRAST: f32 = 0.12;
/// A rotated grid, so that level and upright edges each get four steps of cover.
const EDGE_SAMPLES: [[f32; 2]; 4] =
    [[0.375, 0.125], [0.875, 0.375], [0.625, 0.875], [0.125, 0.625]];

/// What is particular to one frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shot {
    /// Seeds the sensor noise, so that no two frames are the same.
    pub frame_number: u64,
    /// Leaves out the hand and its marker.
    pub hide_gripper: bool,
    /// Lays a ball that looks like the marker on the table.
    pub decoy_marker: bool,
    /// Turns the camera by 3° where it stands.
    pub camera_bumped: bool,
}

impl Look {
    pub fn marker_pixel(&self, base_from_tool: &Isometry3<f64>) -> [f64; 2] {
        self.pixel_of(&(base_from_tool * figures::MARKER_IN_TOOL).coords)
    }

    pub fn pixel_of(&self, point: &Vector3<f64>) -> [f64; 2] {
        self.view.project(&point.cast()).map(f64::from)
    }
}

pub(crate) fn render(
    objects: &[Object],
    arm: &ArmState,
    look: &Look,
    shot: &Shot,
    seed: u64,
) -> RgbImage {
    let mut solids = figures::arm(arm);
    solids.extend(
        objects.iter().flat_map(|object| figures::object(object, look.shade_of(object.colour))),
    );
    solids.extend(shot.decoy_marker.then(figures::decoy_marker));
    if !shot.hide_gripper {
        solids.extend(figures::gripper(arm));
    }
    let mut noise = ChaCha8Rng::seed_from_u64(seed);
    noise.set_stream(!shot.frame_number);
    let colours = trace(&Tracer::new(look.view, &solids, objects), look.backdrop());
    expose(
        &if shot.camera_bumped { bumped(&look.view, &colours) } else { colours },
        &look.light,
        &mut noise,
    )
}

/// A camera that only turns sees the same rays, so its picture is the old one resampled. The edge
/// is repeated where the old one ends.
fn bumped(view: &View, colours: &[Vec3]) -> Vec<Vec3> {
    let turn = UnitQuaternion::from_scaled_axis(Vec3::new(0.0, 0.022, 0.048));
    let sample = |index: usize| {
        let ray = turn * view.ray((index % WIDTH) as f32 + 0.5, (index / WIDTH) as f32 + 0.5);
        let [x, y] = view.project(&(view.eye + ray));
        let inside = |value: f32, side: u32| (value - 0.5).clamp(0.0, side as f32 - 1.01);
        let (x, y) = (inside(x, FRAME_WIDTH), inside(y, FRAME_HEIGHT));
        let corner = y as usize * WIDTH + x as usize;
        let across = |left: usize| colours[left].lerp(&colours[left + 1], x.fract());
        across(corner).lerp(&across(corner + WIDTH), y.fract())
    };
    (0..colours.len()).map(sample).collect()
}

fn trace(tracer: &Tracer, table: &Backdrop) -> Vec<Vec3> {
    let place = |index: usize, [right, down]: [f32; 2]| {
        [(index % WIDTH) as f32 + right, (index / WIDTH) as f32 + down]
    };
    let mut colours: Vec<Vec3> = (table.iter().enumerate())
        .map(|(index, behind)| tracer.centre(place(index, [0.5; 2]), behind))
        .collect();

    let mut is_edge = vec![false; colours.len()];
    for stride in [1, WIDTH] {
        for (index, (a, b)) in colours.iter().zip(&colours[stride..]).enumerate() {
            if (a.x - b.x).abs() + (a.y - b.y).abs() + (a.z - b.z).abs() > EDGE_CONTRAST {
                (is_edge[index], is_edge[index + stride]) = (true, true);
            }
        }
    }
    for index in (0..colours.len()).filter(|&index| is_edge[index]) {
        let rays =
            EDGE_SAMPLES.map(|within| tracer.anywhere(place(index, within), &table[index].1));
        colours[index] = rays.iter().sum::<Vec3>() / rays.len() as f32;
    }
    colours
}

/// Turns light into bytes, with a gamma of 2 and noise of about one level.
fn expose(colours: &[Vec3], light: &Vec3, noise: &mut ChaCha8Rng) -> RgbImage {
    let mut image = RgbImage::new(FRAME_WIDTH, FRAME_HEIGHT);
    noise.fill_bytes(&mut image);
    for (pixel, colour) in image.pixels_mut().zip(colours) {
        for channel in 0..3 {
            let level = 255.0 * (colour[channel] * light[channel]).sqrt();
            pixel[channel] = (level + f32::from(pixel[channel]) / 100.0 - 0.8) as u8;
        }
    }
    image
}
