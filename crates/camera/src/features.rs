//! A network's features of each patch of a frame.
//!
//! Places are shares of the frame's width and height, so that its size does not matter.

use nalgebra::DVectorView;

/// A grid of unit-length feature vectors, row by row.
#[derive(Clone, Debug)]
pub struct Features {
    pub(crate) grid: Grid,
    patches: Vec<Vec<f32>>,
}

/// Columns and rows of patches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid(pub [usize; 2]);

impl Features {
    /// From a network's output for a `grid` of columns and rows.
    pub fn new(values: &[f32], grid: [usize; 2]) -> Self {
        let patches = values.chunks(values.len() / (grid[0] * grid[1]));
        Self { grid: Grid(grid), patches: patches.map(|patch| unit_sum([(1.0, patch)])).collect() }
    }

    /// Each patch's vector.
    pub fn patches(&self) -> &[Vec<f32>] {
        &self.patches
    }

    /// Interpolates between the four nearest patches.
    pub(crate) fn at(&self, place: [f64; 2]) -> Vec<f32> {
        let weight = |patch: usize, axis: usize| {
            let apart = (self.grid.place(patch)[axis] - place[axis]).abs();
            (1.0 - apart * self.grid.0[axis] as f64).max(0.0) as f32
        };
        let patches = self.patches.iter().enumerate();
        unit_sum(patches.map(|(patch, values)| (weight(patch, 0) * weight(patch, 1), &values[..])))
    }
}

impl Grid {
    /// The middle of a patch.
    pub fn place(self, patch: usize) -> [f64; 2] {
        let Self([columns, rows]) = self;
        [
            ((patch % columns) as f64 + 0.5) / columns as f64,
            ((patch / columns) as f64 + 0.5) / rows as f64,
        ]
    }

    /// The patch nearest to a place.
    pub fn patch_at(self, place: [f64; 2]) -> usize {
        let index =
            |axis: usize| ((place[axis] * self.0[axis] as f64) as usize).min(self.0[axis] - 1);
        index(1) * self.0[0] + index(0)
    }

    /// The patch so many to the right and down, unless that is outside the frame.
    pub fn beside(self, patch: usize, offset: [i32; 2]) -> Option<usize> {
        let Self([columns, rows]) = self;
        let [right, down] = offset.map(|patches| patches as isize);
        let column = (patch % columns).checked_add_signed(right).filter(|&at| at < columns)?;
        let row = (patch / columns).checked_add_signed(down).filter(|&at| at < rows)?;
        Some(row * columns + column)
    }

    /// How many patches lie between two places.
    pub fn apart(self, a: [f64; 2], b: [f64; 2]) -> f64 {
        ((a[0] - b[0]) * self.0[0] as f64).hypot((a[1] - b[1]) * self.0[1] as f64)
    }
}

/// Every offset of up to `reach` on each axis, row by row.
pub(crate) fn offsets(reach: i32) -> impl Iterator<Item = [i32; 2]> + Clone {
    (-reach..=reach).flat_map(move |down| (-reach..=reach).map(move |right| [right, down]))
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    DVectorView::from(a).dot(&DVectorView::from(b))
}

/// The direction of a weighted sum.
pub(crate) fn unit_sum<'a>(terms: impl IntoIterator<Item = (f32, &'a [f32])>) -> Vec<f32> {
    let mut sum = Vec::new();
    for (weight, values) in terms {
        sum.resize(values.len(), 0.0);
        sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
    }
    let length = dot(&sum, &sum).sqrt().max(f32::MIN_POSITIVE);
    sum.iter().map(|value| value / length).collect()
}
