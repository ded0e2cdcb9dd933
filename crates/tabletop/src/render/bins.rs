//! A grid that tells which solids can matter at a point, so that most rays test none.

const CELLS: usize = 256;
/// In cells.
const ROUNDING: f32 = 0.01;

/// A set of solids, one bit each.
pub(super) type Members = u64;

pub(super) struct Bins {
    origin: [f32; 2],
    cells_per_unit: f32,
    cells: Vec<Members>,
}

impl Bins {
    /// Sorts boxes into a square with a corner at `origin`. Its edge cells reach to infinity.
    /// Corners of a box whose numbers differ in one bit share an edge.
    pub fn new<const N: usize>(
        origin: [f32; 2],
        side: f32,
        boxes: impl IntoIterator<Item = [[f32; 2]; N]>,
    ) -> Self {
        let cells_per_unit = CELLS as f32 / side;
        let mut bins = Self { origin, cells_per_unit, cells: vec![0; CELLS * CELLS] };
        for (index, corners) in boxes.into_iter().enumerate() {
            let corners = corners.map(|corner| bins.in_cells(corner));
            // A slanting link fills little of its bounding rectangle, so each row has its own span.
            let mut spans = [(CELLS, 0); CELLS];
            for from in 0..N {
                for to in (0..N.ilog2()).map(|bit| from | 1 << bit).filter(|&to| to != from) {
                    widen(&mut spans, corners[from], corners[to]);
                }
            }
            for (row, &(left, right)) in spans.iter().enumerate() {
                (left..=right).for_each(|column| bins.cells[row * CELLS + column] |= 1 << index);
            }
        }
        bins
    }

    fn in_cells(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| (point[axis] - self.origin[axis]) * self.cells_per_unit)
    }

    pub fn at(&self, point: [f32; 2]) -> Members {
        let [across, down] = self.in_cells(point);
        self.cells[cell(down) * CELLS + cell(across)]
    }
}

/// The cast saturates at the first cell and the last.
fn cell(place: f32) -> usize {
    (place as u8).into()
}

/// Makes each row's span of columns hold the part of an edge that lies in that row.
fn widen(spans: &mut [(usize, usize); CELLS], a: [f32; 2], b: [f32; 2]) {
    let (top, bottom) = if a[1] <= b[1] { (a, b) } else { (b, a) };
    let slope = (bottom[0] - top[0]) / (bottom[1] - top[1]);
    let (mut entry, last) = (top[0], cell(bottom[1]));
    for (row, (left, right)) in spans.iter_mut().enumerate().take(last + 1).skip(cell(top[1])) {
        let exit =
            if row == last { bottom[0] } else { top[0] + slope * ((row + 1) as f32 - top[1]) };
        *left = cell(entry.min(exit) - ROUNDING).min(*left);
        *right = cell(entry.max(exit) + ROUNDING).max(*right);
        entry = exit;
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
