//! Where a point of the arm's base frame appears in a frame.

use nalgebra::{Isometry3, Point3};

use crate::picture::is_same_shape;

/// A pinhole with OpenCV's distortion. Pixels count from the image's corner, so the centre of the
/// first one is at (0.5, 0.5).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lens {
    /// The width and height of the frames that the other numbers are for.
    pub size: [u32; 2],
    /// Across and down, in pixels.
    pub focal: [f64; 2],
    /// Where the optical axis meets the image.
    pub centre: [f64; 2],
    /// k1, k2, p1, p2, k3, k4, k5, k6.
    pub distortion: [f64; 8],
}

impl Lens {
    /// The same lens for frames of `size`. `None` for another shape, which a camera gets by cropping.
    pub fn resized(&self, size: [u32; 2]) -> Option<Self> {
        let scale = [0, 1].map(|axis| f64::from(size[axis]) / f64::from(self.size[axis]));
        let scaled = |values: [f64; 2]| [values[0] * scale[0], values[1] * scale[1]];
        let (focal, centre) = (scaled(self.focal), scaled(self.centre));
        is_same_shape(size, self.size).then_some(Self { size, focal, centre, ..*self })
    }

    /// Whether a pixel lies in the frame.
    pub fn shows(&self, pixel: [f64; 2]) -> bool {
        (0..2).all(|axis| (0.0..f64::from(self.size[axis])).contains(&pixel[axis]))
    }

    fn pixel_of(&self, x: f64, y: f64) -> [f64; 2] {
        let [k1, k2, p1, p2, k3, k4, k5, k6] = self.distortion;
        let r2 = x * x + y * y;
        let radial =
            (1.0 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1.0 + r2 * (k4 + r2 * (k5 + r2 * k6)));
        let across = x * radial + 2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x);
        let down = y * radial + p1 * (r2 + 2.0 * y * y) + 2.0 * p2 * x * y;
        [self.centre[0] + self.focal[0] * across, self.centre[1] + self.focal[1] * down]
    }
}

/// A lens and its place. The camera's axes are x right, y down and z forward.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Projection {
    pub lens: Lens,
    pub base_from_camera: Isometry3<f64>,
}

impl Projection {
    /// `None` behind the camera. The pixel may lie outside the frame.
    pub fn pixel_of(&self, point: &Point3<f64>) -> Option<[f64; 2]> {
        let seen = self.base_from_camera.inverse_transform_point(point);
        (seen.z > 0.01).then(|| self.lens.pixel_of(seen.x / seen.z, seen.y / seen.z))
    }

    /// How many pixels a metre spans at the distance of `point`.
    pub fn pixels_per_metre(&self, point: &Point3<f64>) -> f64 {
        self.lens.focal[0] / self.base_from_camera.inverse_transform_point(point).z
    }
}

/// How far apart two pixels are.
pub fn distance(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}
