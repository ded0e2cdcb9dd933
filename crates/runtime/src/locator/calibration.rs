//! The rig file's `[camera]` table.

use std::path::{Path, PathBuf};

use image::RgbImage;
use nalgebra::{Isometry3, Point3};
use serde::Deserialize;
use tendon_camera::{Exemplar, Lens, Projection};
use toml::Spanned;
use toml_edit::Value;

use super::exemplar;
use crate::toml_file::{Numbers, Source};

/// What `calibrate camera` found.
#[derive(Clone, Debug, PartialEq)]
pub struct CameraCalibration {
    /// The lens and its place.
    pub projection: Projection,
    /// The fit's root mean square error, in pixels of the lens's size.
    pub residual: f64,
    /// The marker's place in the tool's frame, if one was seen.
    pub marker: Option<Point3<f64>>,
    /// What this arm's fingers look like from here.
    pub exemplar: Option<Exemplar>,
}

impl CameraCalibration {
    /// Where the view at calibration is kept: beside the rig file.
    pub fn reference_path(rig: &Path) -> PathBuf {
        rig.with_extension("camera.png")
    }

    /// The projection in pixels of `frame`.
    pub fn projection_for(&self, frame: &RgbImage) -> Result<Projection, String> {
        let ([old_width, old_height], (width, height)) =
            (self.projection.lens.size, frame.dimensions());
        let lens = self.projection.lens.resized([width, height]).ok_or_else(|| format!(
            "the camera was calibrated at {old_width}×{old_height}, and now gives {width}×{height}; set it back, or run `tendon calibrate camera`"
        ))?;
        Ok(Projection { lens, ..self.projection })
    }

    /// The table's keys and values.
    pub fn settings(&self) -> Vec<(&'static str, Value)> {
        let list = |values: &[f64], decimals: i32| {
            let scale = 10f64.powi(decimals);
            Value::from_iter(values.iter().map(|value| (value * scale).round() / scale))
        };
        let Projection { lens, base_from_camera } = self.projection;
        let mut settings = vec![
            ("size", lens.size.map(i64::from).into_iter().collect()),
            ("focal_px", list(&lens.focal, 2)),
            ("centre_px", list(&lens.centre, 2)),
            ("distortion", list(&lens.distortion, 6)),
            ("position", list(base_from_camera.translation.vector.as_slice(), 5)),
            ("rotation", list(base_from_camera.rotation.scaled_axis().as_slice(), 5)),
            ("residual_px", ((self.residual * 100.0).round() / 100.0).into()),
        ];
        settings.extend(self.marker.map(|marker| ("marker", list(marker.coords.as_slice(), 4))));
        settings
            .extend(self.exemplar.as_ref().map(|own| ("exemplar", exemplar::encode(own).into())));
        settings
    }
}

/// The table as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CameraTable {
    size: Spanned<Numbers<2>>,
    focal_px: Spanned<Numbers<2>>,
    centre_px: Spanned<Numbers<2>>,
    distortion: Spanned<Numbers<8>>,
    position: Spanned<Numbers<3>>,
    rotation: Spanned<Numbers<3>>,
    residual_px: Spanned<f64>,
    marker: Option<Spanned<Numbers<3>>>,
    #[serde(default, deserialize_with = "exemplar::deserialize")]
    exemplar: Option<Exemplar>,
}

impl CameraTable {
    pub fn check(self, source: &Source) -> anyhow::Result<CameraCalibration> {
        let size = source.numbers(&self.size, 16.0..=8192.0, "pixels")?;
        let [width, height] = size;
        let lens = Lens {
            size: size.map(|side| side as u32),
            focal: source.numbers(&self.focal_px, width / 10.0..=width * 20.0, "pixels")?,
            centre: source.numbers(&self.centre_px, 0.0..=width.max(height), "pixels")?,
            distortion: source.numbers(&self.distortion, -1e4..=1e4, "as OpenCV's coefficients")?,
        };
        let position = source.numbers(&self.position, -5.0..=5.0, "metres")?;
        let rotation = source.numbers(&self.rotation, -3.15..=3.15, "radians")?;
        let base_from_camera = Isometry3::new(position.into(), rotation.into());
        let marker = self.marker.map(|marker| source.numbers(&marker, -0.2..=0.2, "metres"));
        Ok(CameraCalibration {
            projection: Projection { lens, base_from_camera },
            residual: source.scalar(&self.residual_px, 0.0..=width / 50.0, "pixels")?,
            marker: marker.transpose()?.map(Point3::from),
            exemplar: self.exemplar,
        })
    }
}
