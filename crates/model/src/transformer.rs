//! A vision transformer as a ggml graph: each of the policy's towers, and DINOv2.

use image::RgbImage;
use tendon_ggml::{Builder, Error, Graph, Tensor};

use crate::{ModelError, TowerShape};

/// timm's value for vision transformers.
const NORM_EPSILON: f32 = 1e-6;
/// A generous count of one block's weights and operations.
pub const TENSORS_PER_BLOCK: usize = 56;

pub type Built<'b> = Result<Tensor<'b>, Error>;

/// One transformer, whose weights' names start with `name`.
pub struct Transformer {
    pub name: String,
    pub shape: TowerShape,
    /// Side of a patch, in pixels.
    pub patch: usize,
}

impl Transformer {
    /// The last block's features of each patch. It adds an input, which takes [`Self::patch_rows`].
    /// `positions` names the position embeddings, of which there is one for each patch.
    pub fn build<'b>(
        &self,
        builder: &'b Builder<'b>,
        positions: &str,
        patches: usize,
    ) -> Built<'b> {
        let Self { name, shape, patch } = self;
        let weight = |part: &str| builder.weight(&format!("{name}.{part}"));
        let input = builder.input(3 * patch * patch, patches);
        let mut x = linear(&format!("{name}.patch"), input)?.plus(weight(positions)?);
        for prefix in ["registers", "class"] {
            x = weight(prefix).map_or(x, |rows| rows.concat_rows(x));
        }
        for index in 0..shape.blocks {
            x = block(&format!("{name}.{index}"), shape.heads, x)?;
        }
        Ok(x.last_rows(patches))
    }

    /// Normalized pixels, a row per patch in the kernel's order: the convolution is then a product.
    pub fn patch_rows(&self, pixels: &RgbImage) -> Vec<f32> {
        let Self { patch, shape: TowerShape { mean, std, .. }, .. } = *self;
        let columns = 3 * patch * patch;
        let across = pixels.width() as usize / patch;
        let mut rows = vec![0.0; across * (pixels.height() as usize / patch) * columns];
        for (index, row) in rows.chunks_exact_mut(columns).enumerate() {
            let (left, top) = (index % across * patch, index / across * patch);
            for (line, values) in row.chunks_exact_mut(patch).enumerate() {
                let colour = line / patch;
                let y = top + line % patch;
                for (x, value) in (left..).zip(values) {
                    let level = f32::from(pixels[(x as u32, y as u32)][colour]) / 255.0;
                    *value = (level - mean[colour]) / std[colour];
                }
            }
        }
        rows
    }
}

fn block<'b>(name: &str, heads: usize, x: Tensor<'b>) -> Built<'b> {
    let part = |part: &str| format!("{name}.{part}");
    let layer_scale = |scale: &str, change: Tensor<'b>| {
        x.builder().weight(&part(scale)).map_or(change, |scale| change.times(scale))
    };
    let attended = linear(&part("qkv"), layer_norm(&part("norm1"), x)?)?.self_attention(heads);
    let x = x.plus(layer_scale("scale1", linear(&part("proj"), attended)?));
    let hidden = linear(&part("fc1"), layer_norm(&part("norm2"), x)?)?.gelu();
    Ok(x.plus(layer_scale("scale2", linear(&part("fc2"), hidden)?)))
}

/// A weight's rows may be padded to whole blocks, and then `x`'s are too.
pub fn linear<'b>(name: &str, x: Tensor<'b>) -> Built<'b> {
    let [weight, bias] = weight_and_bias(name, x.builder())?;
    Ok(x.pad_columns(weight.columns()).matmul(weight).plus(bias))
}

pub fn layer_norm<'b>(name: &str, x: Tensor<'b>) -> Built<'b> {
    let [weight, bias] = weight_and_bias(name, x.builder())?;
    Ok(x.layer_norm(NORM_EPSILON).times(weight).plus(bias))
}

fn weight_and_bias<'b>(name: &str, builder: &'b Builder<'b>) -> Result<[Tensor<'b>; 2], Error> {
    Ok([builder.weight(&format!("{name}.weight"))?, builder.weight(&format!("{name}.bias"))?])
}

/// Runs a graph, and returns one of its outputs unless damaged weights have spoilt it.
pub fn run(graph: &mut Graph, inputs: &[Vec<f32>], output: usize) -> Result<Vec<f32>, ModelError> {
    graph.run(inputs)?;
    let values = graph.output(output);
    values.iter().all(|value| value.is_finite()).then_some(values).ok_or(ModelError::NotFinite)
}
