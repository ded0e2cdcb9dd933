//! The vision towers and the projector, as one ggml graph.

use std::{cell::RefCell, rc::Rc};

use image::RgbImage;
use memmap2::Mmap;

use crate::{
    Device, ModelError, ModelFile, TowerShape,
    ggml::{
        graph::{Context, Runner, Tensor},
        storage::Storage,
    },
    kernel::Kernel,
    model_input,
};

/// timm's value for vision transformers.
const NORM_EPSILON: f32 = 1e-6;
/// A generous count of one block's weights and operations.
const TENSORS_PER_BLOCK: usize = 56;

/// Turns a frame into the rows that stand for it in the language model's input.
pub struct Vision {
    // Dropped first: it points into all that follows.
    runner: Runner,
    patch_columns: Vec<usize>,
    _context: Context,
    _kernel: Kernel,
    /// A GPU has its own copy, and on a Jetson that shares our memory.
    _bytes: Option<Mmap>,
    file: Rc<ModelFile>,
}

impl Vision {
    /// Builds the graph and its buffers, which every frame then reuses.
    pub fn load(file: &Rc<ModelFile>, device: &Device) -> Result<Self, ModelError> {
        let card = &file.card;
        let blocks: usize = card.towers.iter().map(|tower| tower.blocks + 1).sum();
        let (context, kernel) = (Context::new((blocks + 1) * TENSORS_PER_BLOCK), Kernel::new());
        let builder = Builder { file, context: &context, kernel: &kernel, weights: vec![].into() };

        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for (index, shape) in card.towers.iter().enumerate() {
            let columns = file.tensor(&format!("tower.{index}.patch.weight"))?.columns;
            inputs.push(context.matrix(Storage::F32, columns, card.patches()));
            outputs.push(builder.tower(&format!("tower.{index}"), shape, inputs[index])?);
        }
        let joined = outputs.iter().copied().reduce(Tensor::beside);
        let joined = joined.ok_or_else(|| file.damaged("it has no towers".into()))?;
        outputs.push(builder.projector(joined)?);

        let (bytes, weights) = (file.map()?, builder.weights.into_inner());
        // SAFETY: `Self` keeps the context and what the CPU reads, and opening it checked the offsets.
        let runner = unsafe { Runner::new(device, &context, &bytes, &weights, &inputs, &outputs) }?;
        let patch_columns = inputs.iter().map(|input| input.columns()).collect();
        Ok(Self {
            runner,
            patch_columns,
            _context: context,
            _kernel: kernel,
            _bytes: (!Device::IS_GPU).then_some(bytes),
            file: file.clone(),
        })
    }

    /// One row of the language model's width for each patch of a frame of any size.
    pub fn embed(&mut self, frame: &RgbImage) -> Result<Vec<f32>, ModelError> {
        let card = &self.file.card;
        let pixels = model_input(frame, card);
        let inputs: Vec<_> = (card.towers.iter().zip(&self.patch_columns))
            .map(|(tower, &columns)| patch_rows(&pixels, card.patch_size, tower, columns))
            .collect();
        self.runner.run(&inputs)?;
        let rows = self.runner.output(card.towers.len());
        match rows.iter().all(|value| value.is_finite()) {
            true => Ok(rows),
            false => Err(ModelError::NotFinite),
        }
    }

    /// What one tower made of the last frame.
    pub fn tower_features(&self, tower: usize) -> Vec<f32> {
        self.runner.output(tower)
    }
}

/// Normalized pixels, a row per patch in the kernel's order, so that the convolution is a product.
pub(crate) fn patch_rows(
    pixels: &RgbImage,
    patch: usize,
    tower: &TowerShape,
    columns: usize,
) -> Vec<f32> {
    let across = pixels.width() as usize / patch;
    let mut rows = vec![0.0; across * (pixels.height() as usize / patch) * columns];
    for (index, row) in rows.chunks_exact_mut(columns).enumerate() {
        let (left, top) = (index % across * patch, index / across * patch);
        for (line, values) in row[..3 * patch * patch].chunks_exact_mut(patch).enumerate() {
            let (colour, y) = (line / patch, top + line % patch);
            for (x, value) in (left..).zip(values) {
                let level = f32::from(pixels[(x as u32, y as u32)][colour]) / 255.0;
                *value = (level - tower.mean[colour]) / tower.std[colour];
            }
        }
    }
    rows
}

struct Builder<'c> {
    file: &'c ModelFile,
    context: &'c Context,
    kernel: &'c Kernel,
    /// Each weight that the graph uses, with its offset in the file.
    weights: RefCell<Vec<(Tensor<'c>, usize)>>,
}

type Built<'c> = Result<Tensor<'c>, ModelError>;

impl<'c> Builder<'c> {
    fn tower(&self, name: &str, shape: &TowerShape, patches: Tensor<'c>) -> Built<'c> {
        let mut x = self.linear(&format!("{name}.patch"), patches)?;
        x = x.plus(self.weight(&format!("{name}.positions"))?);
        for prefix in ["registers", "class"] {
            if let Some(rows) = self.optional(&format!("{name}.{prefix}")) {
                x = rows.above(x);
            }
        }
        for block in 0..shape.blocks {
            x = self.block(&format!("{name}.{block}"), shape.heads, x)?;
        }
        Ok(x.last_rows(patches.rows()))
    }

    fn block(&self, name: &str, heads: usize, x: Tensor<'c>) -> Built<'c> {
        let linear = |part: &str, x| self.linear(&format!("{name}.{part}"), x);
        let norm = |part: &str, x| self.norm(&format!("{name}.{part}"), x);
        let scaled = |part: &str, x: Tensor<'c>| {
            self.optional(&format!("{name}.{part}")).map_or(x, |scale| x.times(scale))
        };
        let projected = linear("qkv", norm("norm1", x)?)?;
        let attended = self.adopt(projected.self_attention(heads)).joined_heads(x.columns());
        let x = x.plus(scaled("scale1", linear("proj", attended)?));
        let hidden = self.gelu(linear("fc1", norm("norm2", x)?)?);
        Ok(x.plus(scaled("scale2", linear("fc2", hidden)?)))
    }

    fn projector(&self, features: Tensor<'c>) -> Built<'c> {
        let x = self.gelu(self.linear("projector.fc1", features)?);
        let x = self.gelu(self.linear("projector.fc2", x)?);
        self.linear("projector.fc3", x)
    }

    fn linear(&self, name: &str, x: Tensor<'c>) -> Built<'c> {
        let weight = self.weight(&format!("{name}.weight"))?;
        let product = self.adopt(x.padded(weight.columns()).through(weight));
        Ok(product.plus(self.weight(&format!("{name}.bias"))?))
    }

    fn norm(&self, name: &str, x: Tensor<'c>) -> Built<'c> {
        let scaled = x.normalized(NORM_EPSILON).times(self.weight(&format!("{name}.weight"))?);
        Ok(scaled.plus(self.weight(&format!("{name}.bias"))?))
    }

    fn gelu(&self, x: Tensor<'c>) -> Tensor<'c> {
        self.adopt(x.gelu())
    }

    fn adopt(&self, node: Tensor<'c>) -> Tensor<'c> {
        if Device::has_kernel() {
            // SAFETY: the node is live and not running, and `Vision` keeps the kernel.
            unsafe { self.kernel.adopt(node.raw()) };
        }
        node
    }

    fn weight(&self, name: &str) -> Built<'c> {
        let entry = self.file.tensor(name)?;
        let tensor = self.context.matrix(entry.storage, entry.columns, entry.rows);
        self.weights.borrow_mut().push((tensor, entry.offset as usize));
        Ok(tensor)
    }

    fn optional(&self, name: &str) -> Option<Tensor<'c>> {
        self.weight(name).ok()
    }
}
