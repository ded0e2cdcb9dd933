//! How each further model differs from the first, on the rounds that both were scored in.

use std::collections::HashMap;

use serde::Serialize;

use super::tally::Z_95;
use super::{Results, Slot};

/// One model against the first.
#[derive(Debug, Serialize)]
pub struct Paired {
    /// Its place among the plan's models.
    pub model: usize,
    /// Rounds of a task that both have a score in.
    pub pairs: usize,
    /// Those in which only this model succeeded.
    pub wins: usize,
    /// Those in which only the first did.
    pub losses: usize,
    /// Its success rate less the first's, and then the 95% interval of that.
    pub difference: [f64; 3],
}

/// One for each model but the first, if it has any pair.
pub fn paired(results: &Results) -> Vec<Paired> {
    let scored = results.trials.iter().filter_map(|trial| Some((trial.slot, trial.score? == 1.0)));
    let successes: HashMap<Slot, bool> = scored.collect();
    let against_first = |model| {
        let own = successes.iter().filter(|(slot, _)| slot.model == model);
        let with_first = |(slot, &own): (&Slot, &bool)| {
            Some((own, *successes.get(&Slot { model: 0, ..*slot })?))
        };
        let pairs: Vec<_> = own.filter_map(with_first).collect();
        let count = |outcome| pairs.iter().filter(|pair| **pair == outcome).count();
        let (pairs, wins, losses) = (pairs.len(), count((true, false)), count((false, true)));
        let difference = agresti_min(pairs, wins, losses);
        (pairs > 0).then_some(Paired { model, pairs, wins, losses, difference })
    };
    (1..results.plan.models.len()).filter_map(against_first).collect()
}

/// Agresti and Min (2005): half a pair is added to each of the four kinds, which keeps the interval
/// honest when there are few.
fn agresti_min(pairs: usize, wins: usize, losses: usize) -> [f64; 3] {
    let (lead, count) = (wins as f64 - losses as f64, pairs as f64 + 2.0);
    let half = Z_95 * ((wins + losses + 1) as f64 - lead * lead / count).sqrt() / count;
    [lead / pairs as f64, (lead / count - half).max(-1.0), (lead / count + half).min(1.0)]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_interval_is_the_published_one() {
        // Fagerland, Lydersen and Laake (2014), for 21 children of whom 1 and 7 changed either way.
        let [difference, low, high] = super::agresti_min(21, 1, 7);
        assert_eq!(
            [difference, low, high].map(|share| (share * 1e3).round()),
            [-286.0, -493.0, -29.0]
        );
    }
}
