//! What a joint's gears make of its load.

/// Friction in the gears grows with the load, so a servo draws more to lift a weight than to lower it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Friction {
    /// How much more it draws, as a share of the weight.
    pub share: f64,
    /// What it takes to turn one XM430 with no load, N·m.
    pub dry: f64,
}

impl Friction {
    /// The part of [`Self::share`] that lies above the weight. It is under half because the maker's
    /// torque for a current is measured while lifting, and so has some of the loss in it already.
    pub const LIFTING_PART: f64 = 0.4;

    /// The torque that a servo reports for each N·m that it lifts.
    pub fn lifting(&self) -> f64 {
        1.0 + Self::LIFTING_PART * self.share
    }

    /// The same while the load drives it.
    pub fn lowering(&self) -> f64 {
        self.lifting() - self.share
    }
}
