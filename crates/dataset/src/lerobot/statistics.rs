//! The statistics by which LeRobot normalises each feature.

use std::collections::BTreeMap;

use image::RgbImage;
use serde_json::{Value, json};

use super::table::Column;
use crate::spread::Spread;

/// About this many pixels of each picture count.
const SAMPLED_PIXELS: usize = 200;
type Measure = fn(&Spread) -> f64;
const MEASURES: [(&str, Measure); 9] = [
    ("min", |spread| spread.min),
    ("max", |spread| spread.max),
    ("mean", Spread::mean),
    ("std", Spread::deviation),
    ("q01", |spread| spread.quantile(0.01)),
    ("q10", |spread| spread.quantile(0.1)),
    ("q50", |spread| spread.quantile(0.5)),
    ("q90", |spread| spread.quantile(0.9)),
    ("q99", |spread| spread.quantile(0.99)),
];

#[derive(Default)]
struct Feature {
    axes: Vec<Spread>,
    is_picture: bool,
    rows: i64,
}

#[derive(Default)]
pub struct Statistics(BTreeMap<String, Feature>);

impl Statistics {
    pub fn add(&mut self, name: &str, row: &[f64]) {
        let feature = self.feature(name, row.len());
        feature.axes.iter_mut().zip(row).for_each(|(axis, &value)| axis.add(value));
    }

    pub fn add_picture(&mut self, name: &str, picture: &RgbImage) {
        let feature = self.feature(name, 3);
        feature.is_picture = true;
        // An odd stride does not keep to one column.
        for pixel in picture.pixels().step_by((picture.len() / 3 / SAMPLED_PIXELS) | 1) {
            let colours = pixel.0.map(|colour| f64::from(colour) / 255.0);
            feature.axes.iter_mut().zip(colours).for_each(|(axis, value)| axis.add(value));
        }
    }

    fn feature(&mut self, name: &str, axes: usize) -> &mut Feature {
        let feature = self.0.entry(name.into()).or_default();
        feature.axes.resize_with(axes, Spread::default);
        feature.rows += 1;
        feature
    }

    /// For the whole dataset.
    pub fn json(&self) -> Value {
        let mut all = json!({});
        for (name, Feature { axes, is_picture, rows }) in &self.0 {
            all[name] = json!({ "count": [rows] });
            for (measure, of) in MEASURES {
                let shaped = |axis| if *is_picture { json!([[of(axis)]]) } else { json!(of(axis)) };
                all[name][measure] = axes.iter().map(shaped).collect();
            }
        }
        all
    }

    /// For one episode's row.
    pub fn columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        for (name, Feature { axes, is_picture, rows }) in &self.0 {
            let shape = &[axes.len(), 1, 1][..if *is_picture { 3 } else { 1 }];
            for (measure, of) in MEASURES {
                let values = axes.iter().map(of);
                columns.push(Column::new(&format!("stats/{name}/{measure}"), shape, values));
            }
            columns.push(Column::new(&format!("stats/{name}/count"), &[1], [*rows]));
        }
        columns
    }
}
