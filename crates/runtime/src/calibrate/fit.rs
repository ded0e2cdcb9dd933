//! What a calibration has found, and storing it in the rig file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tendon_motion::safety::Cause;

use crate::rig::{Rig, set_value};

/// Values for the rig file, and how well they explain the measurements.
#[derive(Debug)]
pub struct Fit {
    /// The table that they belong in.
    pub table: &'static str,
    /// Each key, and its value.
    pub settings: Vec<(&'static str, toml_edit::Value)>,
    /// What the fit leaves unexplained.
    pub residual: f64,
    /// The residual's unit.
    pub unit: &'static str,
}

/// How a calibration ended.
#[derive(Serialize, derive_more::Display)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum CalibrationReport {
    #[display("{lines}Residual: {residual:.2} {unit}. Saved in {}", rig.display())]
    Calibrated {
        residual: f64,
        unit: &'static str,
        rig: PathBuf,
        #[serde(flatten)]
        settings: BTreeMap<&'static str, serde_json::Value>,
        #[serde(skip)]
        lines: String,
    },
    #[display("Stopped. The rig file is unchanged.")]
    Stopped { cause: Cause },
}

impl Fit {
    /// Writes it into the rig file at `path`.
    pub fn store(self, path: &Path) -> anyhow::Result<CalibrationReport> {
        let Self { table, residual, unit, .. } = self;
        let comment = format!("from `tendon calibrate`, residual {residual:.2} {unit}");
        Rig::update(path, |document| {
            for (key, value) in &self.settings {
                set_value(document, table, key, value, &comment);
            }
        })?;
        let mut settings = BTreeMap::new();
        let mut lines = String::new();
        for (key, value) in self.settings {
            // A TOML number or list of numbers is also JSON.
            settings.insert(key, value.to_string().parse()?);
            // An exemplar is of no use to a reader.
            if !value.is_str() {
                lines += &format!("{table}.{key} = {value}\n");
            }
        }
        Ok(CalibrationReport::Calibrated { residual, unit, rig: path.into(), settings, lines })
    }
}

impl CalibrationReport {
    /// The cause, if it is a stop.
    pub fn cause(&self) -> Option<Cause> {
        if let Self::Stopped { cause } = self { Some(*cause) } else { None }
    }
}

pub(super) fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

pub(super) fn list(values: impl IntoIterator<Item = f64>) -> toml_edit::Value {
    values.into_iter().map(rounded).collect()
}

pub(super) fn root_mean_square(errors: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = errors.len() as f64;
    (errors.map(|error| error * error).sum::<f64>() / count).sqrt()
}
