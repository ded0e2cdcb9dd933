//! Fits a camera to sightings of one point of the gripper, some of which are false.
//!
//! The point's place on the gripper is fitted too, since nobody measures where a marker sits.

use std::f64::consts::TAU;

use nalgebra::{Isometry3, Point3, SMatrix, SVector, UnitQuaternion, Vector3};

use crate::{Lens, Projection, distance};

/// With fewer, twelve unknowns would fit the noise.
const MIN_AGREEING: usize = 15;
const MIN_AGREEING_SHARE: f64 = 0.7;
/// As a share of the frame's width: 8 pixels of 640.
const MAX_RESIDUAL: f64 = 0.0125;
/// The least standard deviation of the positions along any direction, in metres.
const MIN_SPREAD: f64 = 0.015;
/// This many misfits in a row at the end are a camera that moved, and not chance.
const LAST_SIGHTINGS: usize = 4;
/// The median length of an error, in standard deviations of each of its two axes.
const MEDIAN_ERROR: f64 = 1.18;
/// Pixels. No detector is better, so a closer fit must not make outliers of the rest.
const LEAST_NOISE: f64 = 0.4;

/// Turn, shift, the point on the gripper, the logarithm of a zoom, and a shift of the centre.
const UNKNOWNS: usize = 12;
type Step = SVector<f64, UNKNOWNS>;

/// Where the joints put the tool, and where a detector saw the gripper then.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Sighting {
    pub base_from_tool: Isometry3<f64>,
    pub pixel: [f64; 2],
}

/// What is known before a fit.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    /// The frames' width and height.
    pub size: [u32; 2],
    /// The lens, for that size. Without it, one with square pixels and no distortion is fitted.
    pub lens: Option<Lens>,
    /// How far the point may be from the fingertips along each of the tool's axes, in metres.
    pub point_within: [f64; 3],
}

/// A fit that passed every check.
#[derive(Clone, Debug)]
pub struct CameraFit {
    /// The camera.
    pub projection: Projection,
    /// The point that was sighted, in the tool's frame.
    pub point: Point3<f64>,
    /// The root mean square of the agreeing sightings' errors, in pixels.
    pub residual: f64,
    /// Whether each sighting agrees.
    pub agrees: Vec<bool>,
}

/// Why a fit was refused.
#[derive(Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum BadFit {
    #[error(
        "the gripper was found at {0} poses, and {MIN_AGREEING} are needed; aim the camera at the workspace, light it, and check with `tendon camera detect`"
    )]
    TooFew(usize),
    #[error(
        "only {agreeing} of {all} sightings agree on a camera; fix the camera firmly, and keep people and look-alikes out of its view"
    )]
    Disagreement { agreeing: usize, all: usize },
    #[error("the last sightings disagree with the rest, so the camera has moved; fix it firmly")]
    Moved,
    #[error(
        "the residual is {found:.1} pixels, and the limit is {limit:.1}; fix the camera firmly, run `tendon calibrate joints`, and give a wide lens's --camera-info"
    )]
    Residual { found: f64, limit: f64 },
    #[error(
        "the gripper was seen in too thin a slice of space to tell depth; aim the camera at more of the workspace, or enlarge the workspace"
    )]
    Flat,
    #[error("what was sighted does not move with the gripper; remove look-alikes from the view")]
    NotTheGripper,
}

/// Fits `sightings`, which are in the order in which they were made.
pub fn fit_camera(sightings: &[Sighting], known: &Known) -> Result<CameraFit, BadFit> {
    let all = sightings.len();
    if all < MIN_AGREEING {
        return Err(BadFit::TooFew(all));
    }
    let rough = (first_guesses(sightings, known).map(|guess| guess.refined(sightings, known)))
        .min_by(|a, b| a.noise(sightings).total_cmp(&b.noise(sightings)))
        .expect("there are guesses");
    let cut_off = 4.5 * rough.noise(sightings).max(LEAST_NOISE);
    let agrees: Vec<_> = sightings.iter().map(|seen| rough.miss(seen) <= cut_off).collect();
    let good: Vec<_> =
        sightings.iter().filter(|seen| rough.miss(seen) <= cut_off).copied().collect();
    let best = rough.refined(&good, known);

    let squares: f64 = good.iter().map(|seen| best.miss(seen).powi(2)).sum();
    let residual = (squares / good.len() as f64).sqrt();
    let limit = MAX_RESIDUAL * f64::from(known.size[0]);
    let pixels = good.iter().map(|seen| Vector3::new(seen.pixel[0], seen.pixel[1], 0.0));
    let positions = good.iter().map(|seen| seen.base_from_tool.translation.vector);
    if good.len() < MIN_AGREEING || (good.len() as f64) < MIN_AGREEING_SHARE * all as f64 {
        Err(BadFit::Disagreement { agreeing: good.len(), all })
    } else if !agrees[all - LAST_SIGHTINGS..].contains(&true) {
        Err(BadFit::Moved)
    } else if !(..=limit).contains(&residual) {
        Err(BadFit::Residual { found: residual, limit })
    } else if spreads(pixels).max() < 2.0 * limit || best.point.coords.norm() > 0.2 {
        Err(BadFit::NotTheGripper)
    } else if spreads(positions).min() < MIN_SPREAD {
        Err(BadFit::Flat)
    } else {
        Ok(CameraFit { projection: best.projection, point: best.point, residual, agrees })
    }
}

/// Cameras all around the gripper, each in four rolls. One is near enough to converge.
fn first_guesses(sightings: &[Sighting], known: &Known) -> impl Iterator<Item = Guess> {
    let positions = sightings.iter().map(|seen| seen.base_from_tool.translation.vector);
    let middle = Point3::from(positions.sum::<Vector3<f64>>() / sightings.len() as f64);
    let lens = first_lens(known);
    (0..64).map(move |index| {
        let (bearing, roll) = (f64::from(index % 8) * TAU / 8.0, f64::from(index / 16) * TAU / 4.0);
        let height = if index / 8 % 2 == 0 { 0.3 } else { 1.5 };
        let eye = middle + 0.8 * Vector3::new(bearing.cos(), bearing.sin(), height).normalize();
        let base_from_camera = Isometry3::face_towards(&eye, &middle, &-Vector3::z())
            * UnitQuaternion::from_scaled_axis(Vector3::z() * roll);
        Guess { projection: Projection { lens, base_from_camera }, point: Point3::origin() }
    })
}

/// The known one, or else a webcam's: 53° across.
fn first_lens(&Known { size, lens, .. }: &Known) -> Lens {
    let centre = size.map(|side| f64::from(side) / 2.0);
    lens.unwrap_or(Lens { size, focal: [f64::from(size[0]); 2], centre, distortion: [0.0; 8] })
}

/// Standard deviations along the principal axes.
fn spreads(points: impl ExactSizeIterator<Item = Vector3<f64>> + Clone) -> Vector3<f64> {
    let count = points.len() as f64;
    let mean = points.clone().sum::<Vector3<f64>>() / count;
    let scatter: SMatrix<f64, 3, 3> = points.map(|p| (p - mean) * (p - mean).transpose()).sum();
    (scatter / count).symmetric_eigenvalues().map(|variance| variance.max(0.0).sqrt())
}

#[derive(Clone, Copy)]
struct Guess {
    projection: Projection,
    point: Point3<f64>,
}

impl Guess {
    fn error(&self, seen: &Sighting) -> SVector<f64, 2> {
        let pixel = self.projection.pixel_of(&(seen.base_from_tool * self.point));
        SVector::from(pixel.unwrap_or([1e6; 2])) - SVector::from(seen.pixel)
    }

    fn miss(&self, seen: &Sighting) -> f64 {
        distance(self.error(seen).into(), [0.0; 2])
    }

    /// The standard deviation of a true sighting, taken from the median so that false ones do not count.
    fn noise(&self, sightings: &[Sighting]) -> f64 {
        let mut misses: Vec<_> = sightings.iter().map(|seen| self.miss(seen)).collect();
        misses.sort_by(f64::total_cmp);
        misses[misses.len() / 2] / MEDIAN_ERROR
    }

    fn moved(mut self, step: &Step, known: &Known) -> Self {
        let part = |first: usize| step.fixed_rows::<3>(first).into_owned();
        self.projection.base_from_camera *= Isometry3::new(part(3), part(0));
        self.point += part(6);
        if known.lens.is_none() {
            let lens = &mut self.projection.lens;
            lens.focal = lens.focal.map(|focal| focal * step[9].exp());
            lens.centre = [lens.centre[0] + step[10], lens.centre[1] + step[11]];
        }
        self
    }

    /// How unusual the point and the lens are, in standard deviations. It settles what the
    /// sightings leave open, such as a shifted centre against a turned camera.
    fn oddness(&self, known: &Known) -> SVector<f64, 6> {
        let (lens, usual) = (self.projection.lens, first_lens(known));
        let [x, y, z] = [0, 1, 2].map(|axis| self.point[axis] / known.point_within[axis]);
        let off_centre =
            |axis: usize| (lens.centre[axis] - usual.centre[axis]) / (0.03 * usual.focal[0]);
        [x, y, z, (lens.focal[0] / usual.focal[0]).ln(), off_centre(0), off_centre(1)].into()
    }

    /// Levenberg-Marquardt on a Cauchy loss, whose width shrinks with the errors.
    fn refined(mut self, sightings: &[Sighting], known: &Known) -> Self {
        const ROUNDS: usize = 40;
        const NUDGE: f64 = 1e-6;
        let mut damping = 0.01;
        for _ in 0..ROUNDS {
            let noise = self.noise(sightings).max(LEAST_NOISE);
            let stretch = |guess: &Self, seen| 1.0 + (guess.miss(seen) / (3.0 * noise)).powi(2);
            let cost = |guess: &Self| {
                let loss: f64 = sightings.iter().map(|seen| 9.0 * stretch(guess, seen).ln()).sum();
                loss + guess.oddness(known).norm_squared()
            };
            let nudged: [Self; UNKNOWNS] =
                std::array::from_fn(|unknown| self.moved(&Step::ith(unknown, NUDGE), known));
            let oddness = self.oddness(known);
            let slopes: SMatrix<f64, 6, UNKNOWNS> =
                SMatrix::from_columns(&nudged.map(|n| (n.oddness(known) - oddness) / NUDGE));
            let mut curvature: SMatrix<f64, UNKNOWNS, UNKNOWNS> = slopes.tr_mul(&slopes);
            let mut gradient: Step = slopes.tr_mul(&oddness);
            for seen in sightings {
                let (error, weight) =
                    (self.error(seen), 1.0 / (noise * noise * stretch(&self, seen)));
                let slopes: SMatrix<f64, 2, UNKNOWNS> =
                    SMatrix::from_columns(&nudged.map(|n| (n.error(seen) - error) / NUDGE));
                curvature += slopes.tr_mul(&slopes) * weight;
                gradient += slopes.tr_mul(&error) * weight;
            }
            curvature.set_diagonal(&curvature.diagonal().map(|d| d * (1.0 + damping) + 1e-9));
            let tried =
                curvature.cholesky().map(|solver| self.moved(&-solver.solve(&gradient), known));
            match tried.filter(|tried| cost(tried) < cost(&self)) {
                Some(better) => (self, damping) = (better, damping / 5.0),
                None => damping *= 10.0,
            }
        }
        self
    }
}
