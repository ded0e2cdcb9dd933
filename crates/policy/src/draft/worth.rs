//! Weighs the time that guesses save against the time that they take.

use super::Guess;
use crate::shapes::Shapes;

/// What a sure token takes of a pass's width, on average, since few passes end where they were meant to.
const SLOTS_PER_TOKEN: f64 = 1.5;

/// How many of the guesses to check now: as many as save more time than they take.
pub fn best_draft(shapes: &Shapes, guesses: &[Guess]) -> usize {
    // A right guess saves its own place in a later pass. If the token after it is in doubt, it
    // also saves the pass that would have been needed to find that.
    let pass = shapes.cost(1);
    let place = SLOTS_PER_TOKEN
        * shapes.costs.iter().map(|&(width, cost)| cost / width as f64).fold(pass, f64::min);
    let saving =
        |guess: &Guess| f64::from(guess.chance) * (place + f64::from(guess.doubt) * pass).min(pass);
    let mut best = (0, f64::NEG_INFINITY);
    for &(width, cost) in &shapes.costs {
        let count = guesses.len().min(width - 1);
        let gain = guesses[..count].iter().map(saving).sum::<f64>() - cost;
        if gain >= best.1 {
            best = (count, gain);
        }
    }
    best.0
}
