//! How fast each axis of the actions swings, by Welch's method.

use std::f64::consts::TAU;

use serde::Serialize;
use tendon_types::Action;

/// A fixed window keeps the work in proportion to the run.
const WINDOW: usize = 32;
const FEWEST_ACTIONS: usize = 4;

#[derive(Default, Serialize)]
pub struct Spectra {
    /// Cycles per action. At 0.5, an axis changes direction with every action.
    frequencies: Vec<f64>,
    /// For each frequency, the amplitude on the six axes.
    amplitudes: Vec<[f64; 6]>,
}

pub fn spectra(actions: &[Action]) -> Spectra {
    if actions.len() < FEWEST_ACTIONS {
        return Spectra::default();
    }
    let length = actions.len().min(WINDOW) & !1;
    let windows: Vec<_> = actions.windows(length).step_by(length / 2).collect();
    let root_mean_square = |bin, axis| {
        let power = |window: &&[Action]| amplitude(window, bin, axis).powi(2);
        (windows.iter().map(power).sum::<f64>() / windows.len() as f64).sqrt()
    };
    let bins = 1..=length / 2;
    Spectra {
        frequencies: bins.clone().map(|bin| bin as f64 / length as f64).collect(),
        amplitudes: bins
            .map(|bin| std::array::from_fn(|axis| root_mean_square(bin, axis)))
            .collect(),
    }
}

/// Scaled so that a wave at the bin's frequency gives its own amplitude.
fn amplitude(window: &[Action], bin: usize, axis: usize) -> f64 {
    let length = window.len() as f64;
    let mean = window.iter().map(|action| action[axis]).sum::<f64>() / length;
    let (mut real, mut imaginary) = (0.0, 0.0);
    for (index, action) in window.iter().enumerate() {
        let turn = TAU * index as f64 / length;
        let tapered = (action[axis] - mean) * (1.0 - turn.cos());
        real += tapered * (turn * bin as f64).cos();
        imaginary += tapered * (turn * bin as f64).sin();
    }
    // The highest frequency has no mirror image to share with.
    let sides = if 2 * bin == window.len() { 1.0 } else { 2.0 };
    sides * f64::hypot(real, imaginary) / length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wave_and_a_dither_show_at_their_own_frequency_and_size() {
        let action = |step: i32| {
            let (wave, dither) = ((TAU * f64::from(step) / 8.0).sin(), f64::from(step % 2) * 2.0);
            Action([0.01 * wave, 0.003 * dither, 0.02, 0.0, 0.0, 0.0, 1.0])
        };
        let Spectra { frequencies, amplitudes } =
            spectra(&(0..100).map(action).collect::<Vec<_>>());
        assert_eq!((frequencies[3], frequencies[15]), (0.125, 0.5));
        assert!((amplitudes[3][0] - 0.01).abs() < 1e-9 && amplitudes[9][0] < 1e-9);
        assert!((amplitudes[15][1] - 0.003).abs() < 1e-9);
        assert!(amplitudes.iter().all(|axes| axes[2] < 1e-9), "a steady move does not swing");
    }
}
