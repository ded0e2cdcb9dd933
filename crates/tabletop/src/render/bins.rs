//! A grid that tells which solids can matter at a point, so that most rays test none.

const CELLS: usize = 128;

/// A set of solids, one bit each.
pub(super) type Members = u64;

pub(super) struct Bins {
    origin: [f32; 2],
    cells_per_unit: f32,
    cells: Vec<Members>,
}

impl Bins {
    /// Sorts outlines into a square with a corner at `origin`. Its edge cells reach to infinity.
    pub fn new<const N: usize>(
        origin: [f32; 2],
        side: f32,
        outlines: impl Iterator<Item = [[f32; 2]; N]>,
    ) -> Self {
        let cells_per_unit = CELLS as f32 / side;
        let mut bins = Self { origin, cells_per_unit, cells: vec![0; CELLS * CELLS] };
        for (index, outline) in outlines.enumerate() {
            let cells = outline.map(|point| bins.cell(point));
            let span = |axis: usize| {
                let along = cells.iter().map(|cell| cell[axis]);
                along.clone().fold(CELLS, usize::min)..=along.fold(0, usize::max)
            };
            for row in span(1) {
                for column in span(0) {
                    bins.cells[row * CELLS + column] |= 1 << index;
                }
            }
        }
        bins
    }

    fn cell(&self, point: [f32; 2]) -> [usize; 2] {
        [0, 1].map(|axis| {
            (((point[axis] - self.origin[axis]) * self.cells_per_unit) as u8 as usize)
                .min(CELLS - 1)
        })
    }

    pub fn at(&self, point: [f32; 2]) -> Members {
        let [column, row] = self.cell(point);
        self.cells[row * CELLS + column]
    }
}

/// The indices in a set.
pub(super) fn each(mut members: Members) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (members != 0).then(|| members.trailing_zeros() as usize)?;
        members &= members - 1;
        Some(index)
    })
}
