//! Guided measurements of one arm and bench. Each ends with its residual, and refuses a bad fit.

pub mod camera;
pub mod gripper;
pub mod joints;
pub mod load;
pub mod workspace;

use tendon_motion::arm::Joints;
use tendon_motion::safety::Cause;
use toml_edit::Array;

use super::station::Station;

/// A routine was ended by a safety stop.
#[derive(Debug)]
pub struct Stopped(pub Cause);

impl std::fmt::Display for Stopped {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "safety stop ({})", self.0.name())
    }
}

impl std::error::Error for Stopped {}

/// Asks the operator for a number, while the arm holds.
pub type Ask<'a> = &'a mut dyn FnMut(&mut Station, &str) -> anyhow::Result<f64>;

/// Values for the rig file, and how well they explain the measurements.
#[derive(Debug)]
pub struct Fit {
    /// Table, key and value.
    pub settings: Vec<(&'static str, &'static str, toml_edit::Value)>,
    /// What the fit leaves unexplained.
    pub residual: f64,
    /// The residual's unit.
    pub unit: &'static str,
}

fn visit(station: &mut Station, joints: &Joints) -> anyhow::Result<()> {
    Ok(station.pilot.travel(joints)?.map_err(Stopped)?)
}

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

fn list(values: impl IntoIterator<Item = f64>) -> toml_edit::Value {
    values.into_iter().map(rounded).collect::<Array>().into()
}

fn root_mean_square(errors: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = errors.len() as f64;
    (errors.map(|error| error * error).sum::<f64>() / count).sqrt()
}
