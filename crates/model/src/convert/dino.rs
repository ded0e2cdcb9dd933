//! Reads DINOv2-small from the hub's layout into memory, in the form that its graph takes.

use std::path::{Path, PathBuf};

use tendon_ggml::Storage;

use super::checkpoint::{Checkpoint, SINGLE_FILE};
use super::{ConvertError, Monitor, hub::Hub};
use crate::dino::{BLOCKS, Detail, PATCH, WIDTH, Weights};

/// Its name on the hub.
pub const DINO_NAME: &str = "facebook/dinov2-small";
/// The checkpoint's position embeddings are for this many patches a side.
const TRAINED_GRID: usize = 37;
/// A patch's colours, padded to whole vectors.
const PATCH_COLUMNS: usize = (3 * PATCH * PATCH).next_multiple_of(32);

/// The cache's folder for the weights, which are downloaded if they are not in it yet.
pub fn fetch_dino(monitor: &Monitor) -> Result<PathBuf, ConvertError> {
    let hub = Hub::at(DINO_NAME);
    if let Some(folder) = hub.cached_folder().filter(|own| own.join(SINGLE_FILE).exists()) {
        return Ok(folder);
    }
    let snapshot = hub.snapshot(None)?;
    snapshot.fetch_weights(monitor).map(|()| snapshot.folder)
}

/// Reads `model.safetensors` in `folder`.
pub fn read_dino(folder: &Path) -> Result<Weights, ConvertError> {
    let checkpoint = Checkpoint::open(folder)?;
    let read = |name: &str, shape: &[usize]| {
        if !checkpoint.has(name) {
            return Err(ConvertError::invalid(folder, format!("it does not hold {DINO_NAME}")));
        }
        let stored = checkpoint.tensor(name, shape)?;
        let mut values = vec![0.0; shape.iter().product()];
        stored.widen(&stored.read()?, 0, &mut values);
        match values.iter().all(|value| value.abs() <= half::f16::MAX.to_f32()) {
            true => Ok(values),
            false => Err(ConvertError::invalid(folder, format!("{name} is damaged"))),
        }
    };
    let mut weights = Weights::default();

    let patch = "embeddings.patch_embeddings.projection";
    let kernels = read(&format!("{patch}.weight"), &[WIDTH, 3, PATCH, PATCH])?;
    let padding = [0.0; PATCH_COLUMNS - 3 * PATCH * PATCH];
    let rows = kernels.chunks(3 * PATCH * PATCH).flat_map(|row| [row, &padding].concat());
    weights.add("patch.weight", Storage::F16, PATCH_COLUMNS, &rows.collect::<Vec<_>>());
    weights.add_row("patch.bias", &read(&format!("{patch}.bias"), &[WIDTH])?);

    let positions = read("embeddings.position_embeddings", &[1, 1 + TRAINED_GRID.pow(2), WIDTH])?;
    let mut class = read("embeddings.cls_token", &[1, 1, WIDTH])?;
    class.iter_mut().zip(&positions).for_each(|(value, position)| *value += position);
    weights.add_row("class", &class);
    for detail in Detail::ALL {
        let resized = resize_positions(&positions[WIDTH..], detail.grid());
        weights.add(&detail.positions(), Storage::F32, WIDTH, &resized);
    }

    let attention = ["query", "key", "value"].map(|part| format!("attention.attention.{part}"));
    for block in 0..BLOCKS {
        let layer = |name: &str, shape: &[_]| read(&format!("encoder.layer.{block}.{name}"), shape);
        for (ours, theirs, outputs, inputs) in [
            ("qkv", &attention[..], WIDTH, WIDTH),
            ("proj", &["attention.output.dense".into()], WIDTH, WIDTH),
            ("fc1", &["mlp.fc1".into()], 4 * WIDTH, WIDTH),
            ("fc2", &["mlp.fc2".into()], WIDTH, 4 * WIDTH),
        ] {
            let (mut matrix, mut bias) = (Vec::new(), Vec::new());
            for part in theirs {
                matrix.extend(layer(&format!("{part}.weight"), &[outputs, inputs])?);
                bias.extend(layer(&format!("{part}.bias"), &[outputs])?);
            }
            weights.add(&format!("{block}.{ours}.weight"), Storage::F16, inputs, &matrix);
            weights.add_row(&format!("{block}.{ours}.bias"), &bias);
        }
        for name in ["norm1.weight", "norm1.bias", "norm2.weight", "norm2.bias"] {
            weights.add_row(&format!("{block}.{name}"), &layer(name, &[WIDTH])?);
        }
        for name in ["scale1", "scale2"] {
            let scale = layer(&format!("layer_{name}.lambda1"), &[WIDTH])?;
            weights.add_row(&format!("{block}.{name}"), &scale);
        }
    }
    for name in ["layernorm.weight", "layernorm.bias"] {
        weights.add_row(name, &read(name, &[WIDTH])?);
    }
    Ok(weights)
}

/// PyTorch's bicubic interpolation, without aligned corners or antialiasing.
fn resize_positions(trained: &[f32], [columns, rows]: [usize; 2]) -> Vec<f32> {
    let taps = |output: usize, outputs: usize| {
        let centre = (output as f32 + 0.5) * TRAINED_GRID as f32 / outputs as f32 - 0.5;
        [-1.0, 0.0, 1.0, 2.0].map(|step| {
            let source = centre.floor() + step;
            let weight = match (source - centre).abs() {
                x if x <= 1.0 => (1.25 * x - 2.25) * x * x + 1.0,
                x => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.75,
            };
            ((source as usize).min(TRAINED_GRID - 1), weight)
        })
    };
    let mut resized = vec![0.0; columns * rows * WIDTH];
    for (index, sums) in resized.chunks_mut(WIDTH).enumerate() {
        for (row, down) in taps(index / columns, rows) {
            for (column, across) in taps(index % columns, columns) {
                let source = &trained[(row * TRAINED_GRID + column) * WIDTH..];
                sums.iter_mut().zip(source).for_each(|(sum, value)| *sum += down * across * value);
            }
        }
    }
    resized
}
