//! The statistics of any number of values, in bounded memory.

use std::collections::BTreeMap;

/// Quantiles are exact to this share of the values' unit: 0.01 mm for lengths.
const STEPS_PER_UNIT: f64 = 1e5;
/// With more bins than this, they are made twice as wide.
const MAX_BINS: usize = 1 << 13;

#[derive(Clone, Debug)]
pub struct Spread {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    sums: [f64; 2],
    bins: BTreeMap<i64, u64>,
    /// A bin is two to this power steps wide.
    coarseness: u32,
}

impl Default for Spread {
    fn default() -> Self {
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { count: 0, min, max, sums: [0.0; 2], bins: BTreeMap::new(), coarseness: 0 }
    }
}

impl Spread {
    pub fn add(&mut self, value: f64) {
        (self.count, self.min, self.max) =
            (self.count + 1, self.min.min(value), self.max.max(value));
        self.sums = [self.sums[0] + value, self.sums[1] + value * value];
        let step = (value * STEPS_PER_UNIT).round() as i64;
        *self.bins.entry(step >> self.coarseness).or_default() += 1;
        while self.bins.len() > MAX_BINS {
            self.coarseness += 1;
            for (bin, count) in std::mem::take(&mut self.bins) {
                *self.bins.entry(bin >> 1).or_default() += count;
            }
        }
    }

    pub fn mean(&self) -> f64 {
        self.sums[0] / self.count as f64
    }

    pub fn deviation(&self) -> f64 {
        (self.sums[1] / self.count as f64 - self.mean().powi(2)).max(0.0).sqrt()
    }

    /// Interpolated between neighbours, as NumPy's is. It does not depend on the values' order.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = share * self.count.saturating_sub(1) as f64;
        let (low, high) = (self.ranked(rank.floor() as u64), self.ranked(rank.ceil() as u64));
        low + (high - low) * rank.fract()
    }

    fn ranked(&self, rank: u64) -> f64 {
        let mut seen = 0;
        let found = self.bins.iter().find(|(_, count)| {
            seen += **count;
            seen > rank
        });
        let width = (1u64 << self.coarseness) as f64;
        found.map_or(0.0, |(&bin, _)| (bin as f64 * width + (width - 1.0) / 2.0) / STEPS_PER_UNIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_values_fit_in_few_bins_and_keep_their_quantiles() {
        let mut spread = Spread::default();
        (0..=1_000_000).for_each(|step| spread.add(f64::from(step) / 1e6 - 0.5));
        assert!(spread.bins.len() <= MAX_BINS);
        for share in [0.01, 0.5, 0.99] {
            assert!((spread.quantile(share) - (share - 0.5)).abs() < 1e-4);
        }
    }
}
