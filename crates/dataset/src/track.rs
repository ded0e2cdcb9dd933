//! The gripper's pixel in every state, from detections in some.
//!
//! As for Emma-X's training data, an affine map from the tool's position to the pixel is fitted to
//! each episode. It stands in for detections that are missing or wrong.

use anyhow::{Context, bail};
use nalgebra::{Matrix4, Matrix4x2, RowVector2, Vector4};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use tendon_camera::prompt_pixel;
use tendon_runtime::locator::Detector;
use tendon_types::ToolState;

use super::pictures::Pictures;
use super::{Episode, Fatal};

/// In pixels of the prompt's square. The appearance detector's median error is about 4.
const TOLERANCE: f64 = 12.0;
const TRIES: usize = 100;
/// Keeps the map tame along a direction in which the tool never moved. In square metres.
const RIDGE: f64 = 1e-6;

/// Follows the gripper through an episode. Each state gets a pixel of the prompt's square, or none.
pub fn follow(
    detector: &mut Detector,
    episode: &Episode,
    pictures: &Pictures,
) -> anyhow::Result<Vec<Option<[i32; 2]>>> {
    detector.restart();
    let pixel = |state| {
        if !episode.has_picture(state) {
            detector.restart();
            return Ok(None);
        }
        let frame = pictures.frame(state)?;
        let pixel = detector.follow(&frame).context(Fatal)?.pixel;
        Ok(pixel.map(|pixel| prompt_pixel(pixel, frame.width(), frame.height())))
    };
    (0..episode.states.len()).map(pixel).collect()
}

/// `detections` are in the prompt's square, one for each state.
pub fn track(
    states: &[ToolState],
    detections: &[Option<[i32; 2]>],
    pictures: usize,
) -> anyhow::Result<Vec<[i32; 2]>> {
    let place =
        |state: usize| Vector4::new(states[state][0], states[state][1], states[state][2], 1.0);
    let pixel = |state: usize| detections[state].map(|at| RowVector2::from(at.map(f64::from)));
    let fit = |chosen: &[usize]| {
        let mut normal = Matrix4::from_diagonal(&Vector4::new(RIDGE, RIDGE, RIDGE, 0.0));
        let mut moments = Matrix4x2::zeros();
        for &state in chosen {
            normal += place(state) * place(state).transpose();
            moments += place(state) * pixel(state)?;
        }
        normal.lu().solve(&moments)
    };
    let agrees = |map: &Matrix4x2<f64>, state: usize| {
        pixel(state).is_some_and(|seen| (place(state).transpose() * map - seen).norm() <= TOLERANCE)
    };

    let seen: Vec<usize> = (0..states.len()).filter(|&state| pixel(state).is_some()).collect();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let inliers: Vec<usize> = (0..TRIES)
        .filter_map(|_| fit(&seen.choose_multiple(&mut rng, 4).copied().collect::<Vec<_>>()))
        .map(|map| seen.iter().copied().filter(|&state| agrees(&map, state)).collect())
        .max_by_key(Vec::len)
        .unwrap_or_default();
    let Some(map) = fit(&inliers).filter(|_| 2 * inliers.len() >= pictures) else {
        bail!(
            "the gripper was found where the arm was in only {} of its {pictures} pictures; check them with `tendon camera detect`, or choose another --detector",
            inliers.len()
        )
    };
    let best = |state: usize| match detections[state] {
        Some(detected) if agrees(&map, state) => detected,
        _ => prompt_pixel((place(state).transpose() * map).add_scalar(0.5).into(), 224, 224),
    };
    Ok((0..states.len()).map(best).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path() -> (Vec<ToolState>, Vec<[i32; 2]>) {
        let state =
            |t: f64| [0.3 + 0.1 * t.sin(), 0.15 * (0.7 * t).cos(), 0.03 * t, 0., 0., 0., 1.];
        let states: Vec<_> = (0..30).map(|step| ToolState(state(f64::from(step) / 5.0))).collect();
        let seen =
            |s: &ToolState| [112.0 + 400.0 * s[1], 40.0 + 300.0 * (s[0] - s[2])].map(|v| v as i32);
        let pixels = states.iter().map(seen).collect();
        (states, pixels)
    }

    #[test]
    fn missed_and_false_detections_are_replaced() {
        let (states, pixels) = path();
        let spoil = |(step, &pixel)| match step % 6 {
            0 => None,
            3 => Some([200, 210]),
            _ => Some(pixel),
        };
        let detections: Vec<_> = pixels.iter().enumerate().map(spoil).collect();
        for (found, wanted) in track(&states, &detections, 30).unwrap().iter().zip(&pixels) {
            assert!((0..2).all(|axis| found[axis].abs_diff(wanted[axis]) <= 1));
        }
    }

    #[test]
    fn a_gripper_that_is_seldom_seen_is_not_invented() {
        let (states, pixels) = path();
        let rare: Vec<_> = (0..30).map(|step| (step % 4 == 0).then_some(pixels[step])).collect();
        assert!(track(&states, &rare, 30).is_err());
        assert!(track(&states, &[None; 30], 30).is_err());
    }
}
