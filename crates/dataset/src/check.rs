//! Finds what would teach a model the wrong thing.

use serde::Serialize;
use tendon_model::ActionStatistics;
use tendon_motion::safety::check_actions;

use super::pictures::{Pictures, decoded};
use super::scale::is_far_outside;
use super::{Episode, RATE_HZ, Stored};

/// A step that took this many periods has lost a frame.
const LATE_PERIODS: f64 = 1.5;

/// Steps and states count from 0.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// The episode's name.
    pub episode: String,
    /// Steps in which nothing moves.
    pub idle: Vec<usize>,
    /// States whose picture is missing, late, or the same as the one before though the arm moved.
    pub dropped: Vec<usize>,
    /// Steps whose action the tokens would clip badly, or that would stop the arm.
    pub out_of_range: Vec<usize>,
}

/// Fails for a broken episode, or a picture that cannot be decoded.
pub fn examine(
    stored: &Stored,
    episode: &Episode,
    scale: &ActionStatistics,
) -> anyhow::Result<Findings> {
    let pictures = Pictures::open(stored, episode)?;
    let steps = || 0..episode.actions.len();
    let is_out_of_range = |step: &usize| {
        let action = episode.actions[*step];
        is_far_outside(&action, scale) || check_actions(&[action]).is_err()
    };
    let mut findings = Findings {
        episode: stored.to_string(),
        idle: steps().filter(|&step| episode.is_idle(step)).collect(),
        out_of_range: steps().filter(is_out_of_range).collect(),
        dropped: Vec::new(),
    };
    let mut before = Vec::new();
    for state in 0..episode.states.len() {
        let picture = pictures.bytes(state)?;
        if !picture.is_empty() {
            decoded(&picture, state)?;
        }
        let is_slow = |times: &[f64]| (times[1] - times[0]) * f64::from(RATE_HZ) > LATE_PERIODS;
        let is_late = state > 0 && episode.times.get(state - 1..=state).is_some_and(is_slow);
        let is_frozen = state > 0 && picture == before && !episode.is_idle(state - 1);
        if picture.is_empty() || is_late || is_frozen {
            findings.dropped.push(state);
        }
        before = picture;
    }
    Ok(findings)
}

impl Findings {
    /// Whether there is nothing to tell.
    pub fn is_clean(&self) -> bool {
        self.idle.is_empty() && self.dropped.is_empty() && self.out_of_range.is_empty()
    }
}
