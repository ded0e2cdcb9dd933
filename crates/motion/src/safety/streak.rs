//! Counts how long a condition has held.

/// A single odd reading is not a fault: the limit must be passed in this many fresh ones in a row.
const CONFIRMATIONS: u32 = 2;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Streak(pub u32);

impl Streak {
    pub fn note(&mut self, holds: bool) {
        self.0 = if holds { self.0.saturating_add(1) } else { 0 };
    }

    pub fn is_confirmed(&self) -> bool {
        self.0 >= CONFIRMATIONS
    }
}
