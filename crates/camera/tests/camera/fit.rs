//! Planted cameras, projected by code that shares nothing with the fit.

use nalgebra::{Isometry3, Point3, Rotation3, Vector3};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_camera::{BadFit, Known, Lens, Sighting, distance, fit_camera};

const UNKNOWN: Known = Known { size: [640, 480], lens: None, point_within: [0.1; 3] };

struct Bench {
    random: ChaCha8Rng,
    eye: Vector3<f64>,
    /// Right, down and ahead.
    axes: [Vector3<f64>; 3],
    lens: Lens,
    marker: Point3<f64>,
}

impl Bench {
    /// A camera on any side of the workspace, with any roll, and its centre off the middle.
    fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut within = |low: f64, high: f64| random.random_range(low..high);
        let (bearing, slope, range) = (within(-3.1, 3.1), within(0.3, 1.2), within(0.55, 1.2));
        let ahead =
            -Vector3::new(bearing.cos() * slope.cos(), bearing.sin() * slope.cos(), slope.sin());
        let right =
            Rotation3::new(ahead * within(-3.1, 3.1)) * ahead.cross(&Vector3::z()).normalize();
        let lens = Lens {
            size: [640, 480],
            focal: [range * within(650.0, 950.0); 2],
            centre: [within(305.0, 335.0), within(225.0, 255.0)],
            distortion: [0.0; 8],
        };
        let marker = Point3::new(within(-0.07, -0.03), within(-0.02, 0.02), within(-0.03, 0.03));
        let eye = Vector3::new(0.28, 0.02, 0.13) - ahead * range;
        Self { random, eye, axes: [right, ahead.cross(&right), ahead], lens, marker }
    }

    fn pixel(&self, point: Point3<f64>) -> [f64; 2] {
        let [x, y, z] = self.axes.map(|axis| axis.dot(&(point.coords - self.eye)));
        let barrel = 1.0 + self.lens.distortion[0] * (x * x + y * y) / (z * z);
        [0, 1].map(|i| self.lens.centre[i] + self.lens.focal[i] * barrel * [x, y][i] / z)
    }

    fn pose(&mut self, heights: std::ops::Range<f64>) -> Isometry3<f64> {
        let position =
            [0.13..0.42, -0.17..0.22, heights].map(|range| self.random.random_range(range));
        let turn = [0.55, 0.55, 0.7].map(|most| self.random.random_range(-most..most));
        Isometry3::new(position.into(), turn.into()) * Isometry3::rotation(Vector3::y() * 1.57)
    }

    /// 48 sightings with this standard deviation on each axis. Every `false_every`th is anywhere.
    fn sightings(&mut self, noise: f64, false_every: usize) -> Vec<Sighting> {
        let sight = |index: usize| {
            let base_from_tool = self.pose(0.06..0.21);
            let mut pixel = self.pixel(base_from_tool * self.marker).map(|value| {
                value + noise * (0..12).map(|_| self.random.random_range(-0.5..0.5)).sum::<f64>()
            });
            if index.is_multiple_of(false_every) {
                pixel = [640.0, 480.0].map(|side| self.random.random_range(0.0..side));
            }
            Sighting { base_from_tool, pixel }
        };
        (1..=48).map(sight).collect()
    }

    /// The root mean square error of the fingertips' pixel, at fresh points down to the table.
    fn error_of_fit(&mut self, known: &Known) -> f64 {
        let sightings = self.sightings(1.0, 9);
        let fit = fit_camera(&sightings, known).unwrap();
        // A false sighting can land on the truth, so each is judged by how wrong it is.
        for (seen, agrees) in sightings.iter().zip(&fit.agrees) {
            let miss = distance(seen.pixel, self.pixel(seen.base_from_tool * self.marker));
            assert!(if *agrees { miss < 8.0 } else { miss > 2.5 }, "{miss} px, agrees: {agrees}");
        }
        let mut square = |_| {
            let tool = self.pose(0.0..0.25) * Point3::origin();
            distance(fit.projection.pixel_of(&tool).unwrap(), self.pixel(tool)).powi(2)
        };
        ((0..200).map(&mut square).sum::<f64>() / 200.0).sqrt()
    }
}

#[test]
fn planted_cameras_are_recovered_to_two_pixels_despite_noise_and_false_sightings() {
    let mut errors: Vec<_> = (0..50).map(|seed| Bench::new(seed).error_of_fit(&UNKNOWN)).collect();
    errors.sort_by(f64::total_cmp);
    println!("median {:.2} px, worst {:.2} px", errors[25], errors[49]);
    assert!(errors[49] <= 2.0, "{errors:.2?}");
}

#[test]
fn a_given_lens_is_kept_and_its_distortion_is_used() {
    let mut bench = Bench::new(1);
    bench.lens.distortion[0] = -0.4;
    let known = Known { lens: Some(bench.lens), ..UNKNOWN };
    assert!(bench.error_of_fit(&known) <= 2.0);
    assert_eq!(fit_camera(&bench.sightings(1.0, 9), &known).unwrap().projection.lens, bench.lens);
}

#[test]
fn bad_fits_are_refused_for_their_own_reasons() {
    let mut bench = Bench::new(2);
    let refusal = |sightings: &[Sighting]| fit_camera(sightings, &UNKNOWN).unwrap_err();
    let good = bench.sightings(1.0, usize::MAX);
    assert!(fit_camera(&good[..15], &UNKNOWN).is_ok());
    assert_eq!(refusal(&good[..14]), BadFit::TooFew(14));
    assert!(matches!(refusal(&bench.sightings(1.0, 3)), BadFit::Disagreement { .. }));
    assert!(fit_camera(&bench.sightings(4.0, usize::MAX), &UNKNOWN).is_ok());
    assert!(matches!(refusal(&bench.sightings(9.0, usize::MAX)), BadFit::Residual { .. }));

    let mut bumped = good.clone();
    bumped[42..].iter_mut().for_each(|seen| seen.pixel[0] += 25.0);
    assert_eq!(refusal(&bumped), BadFit::Moved);

    let decoy: Vec<_> =
        good.iter().map(|seen| Sighting { pixel: [100.0, 300.0], ..*seen }).collect();
    assert!(matches!(refusal(&decoy), BadFit::NotTheGripper | BadFit::Disagreement { .. }));

    let flat = |_| {
        let base_from_tool = bench.pose(0.10..0.11);
        Sighting { base_from_tool, pixel: bench.pixel(base_from_tool * bench.marker) }
    };
    assert_eq!(refusal(&(0..36).map(flat).collect::<Vec<_>>()), BadFit::Flat);
}
