//! DINOv2-small as a ggml graph. The gripper detector matches its patch features.

use std::{cell::RefCell, collections::HashMap};

use image::RgbImage;
use memmap2::MmapMut;

use crate::{
    Device, ModelError, TowerShape,
    ggml::{
        graph::{Context, Runner, Tensor},
        storage::Storage,
    },
    kernel::Kernel,
    resize_to,
    vision::patch_rows,
};

/// Features per patch.
pub const WIDTH: usize = 384;

/// Into how many patches a frame is cut, whatever its own shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    /// For the hand model. It takes about a third of the time.
    Coarse,
    /// For exemplars.
    Fine,
}

impl Detail {
    /// Each stands at its own number.
    pub const ALL: [Self; 2] = [Self::Coarse, Self::Fine];

    /// Columns and rows of patches.
    pub const fn grid(self) -> [usize; 2] {
        match self {
            Self::Coarse => [24, 18],
            Self::Fine => [32, 32],
        }
    }

    /// How many patches there are.
    pub const fn patches(self) -> usize {
        self.grid()[0] * self.grid()[1]
    }

    /// The size that frames are squeezed to, in pixels.
    pub fn size(self) -> [u32; 2] {
        self.grid().map(|patches| (patches * PATCH) as u32)
    }

    /// The name of its position embeddings among the weights.
    pub(crate) fn positions(self) -> String {
        format!("positions.{self:?}")
    }
}

pub(crate) const PATCH: usize = 14;
/// A patch's colours, padded to whole vectors.
pub(crate) const PATCH_COLUMNS: usize = (3 * PATCH * PATCH).next_multiple_of(32);
pub(crate) const BLOCKS: usize = 12;
const SHAPE: TowerShape = TowerShape {
    width: WIDTH,
    heads: 6,
    blocks: BLOCKS,
    mean: [0.485, 0.456, 0.406],
    std: [0.229, 0.224, 0.225],
};
const NORM_EPSILON: f32 = 1e-6;
const ALIGNMENT: usize = 64;

/// The network's tensors, as [`crate::convert::read_dino`] gives them.
#[derive(Default)]
pub struct Weights {
    bytes: Vec<u8>,
    /// Each one's type, columns, rows and offset.
    tensors: HashMap<String, (Storage, usize, usize, usize)>,
}

impl Weights {
    pub(crate) fn add(&mut self, name: &str, storage: Storage, columns: usize, values: &[f32]) {
        let offset = self.bytes.len().next_multiple_of(ALIGNMENT);
        self.bytes.resize(offset + storage.row_bytes(values.len()), 0);
        storage.encode_row(values, &mut self.bytes[offset..]);
        self.tensors.insert(name.into(), (storage, columns, values.len() / columns, offset));
    }

    pub(crate) fn add_row(&mut self, name: &str, values: &[f32]) {
        self.add(name, Storage::F32, values.len(), values);
    }
}

/// Turns a frame into the last layer's features of each patch.
pub struct Dino {
    // One for each detail, and dropped first: a runner points into all that follows.
    runners: Vec<Runner>,
    _context: Context,
    _kernel: Kernel,
    _bytes: MmapMut,
}

impl Dino {
    /// Builds the graphs and their buffers, which every frame then reuses.
    pub fn load(weights: Weights, device: &Device) -> Result<Self, ModelError> {
        // ggml wants its buffer aligned, as a mapping is.
        let mut bytes = MmapMut::map_anon(weights.bytes.len()).map_err(|cause| {
            ModelError::Backend { step: "loading the detector", reason: cause.to_string() }
        })?;
        bytes.copy_from_slice(&weights.bytes);
        let context = Context::new(Detail::ALL.len() * (BLOCKS + 1) * 48);
        let kernel = Kernel::new();
        let build = |detail: Detail| {
            let used = RefCell::default();
            let graph = Graph { weights: &weights, context: &context, kernel: &kernel, used };
            let input = context.matrix(Storage::F32, PATCH_COLUMNS, detail.patches());
            let output = graph.features(input, detail);
            let used = graph.used.into_inner();
            // SAFETY: `Self` keeps the context and the bytes, in which `add` placed each weight.
            unsafe { Runner::new(device, &context, &bytes, &used, &[input], &[output]) }
        };
        let runners = Detail::ALL.into_iter().map(build).collect::<Result<_, _>>()?;
        Ok(Self { runners, _context: context, _kernel: kernel, _bytes: bytes })
    }

    /// [`WIDTH`] numbers for each patch, row by row.
    pub fn features(&mut self, frame: &RgbImage, detail: Detail) -> Result<Vec<f32>, ModelError> {
        let pixels = resize_to(frame, detail.size());
        let runner = &mut self.runners[detail as usize];
        runner.run(&[patch_rows(&pixels, PATCH, &SHAPE, PATCH_COLUMNS)])?;
        let features = runner.output(0);
        features
            .iter()
            .all(|value| value.is_finite())
            .then_some(features)
            .ok_or(ModelError::NotFinite)
    }
}

struct Graph<'c> {
    weights: &'c Weights,
    context: &'c Context,
    kernel: &'c Kernel,
    used: RefCell<Vec<(Tensor<'c>, usize)>>,
}

impl<'c> Graph<'c> {
    fn features(&self, patches: Tensor<'c>, detail: Detail) -> Tensor<'c> {
        let placed = self.linear("patch", patches).plus(self.weight(&detail.positions()));
        let mut x = self.weight("class").above(placed);
        for block in 0..BLOCKS {
            let name = |part: &str| format!("{block}.{part}");
            let projected = self.linear(&name("qkv"), self.norm(&name("norm1"), x));
            let attended = self.adopt(projected.self_attention(SHAPE.heads)).joined_heads(WIDTH);
            let change = self.linear(&name("proj"), attended);
            x = x.plus(change.times(self.weight(&name("layer_scale1.lambda1"))));
            let hidden = self.linear(&name("fc1"), self.norm(&name("norm2"), x));
            let change = self.linear(&name("fc2"), self.adopt(hidden.gelu()));
            x = x.plus(change.times(self.weight(&name("layer_scale2.lambda1"))));
        }
        self.norm("layernorm", x.last_rows(patches.rows()))
    }

    fn linear(&self, name: &str, x: Tensor<'c>) -> Tensor<'c> {
        self.biased(name, self.adopt(x.through(self.weight(&format!("{name}.weight")))))
    }

    fn norm(&self, name: &str, x: Tensor<'c>) -> Tensor<'c> {
        self.biased(name, x.normalized(NORM_EPSILON).times(self.weight(&format!("{name}.weight"))))
    }

    fn biased(&self, name: &str, x: Tensor<'c>) -> Tensor<'c> {
        x.plus(self.weight(&format!("{name}.bias")))
    }

    fn adopt(&self, node: Tensor<'c>) -> Tensor<'c> {
        if Device::has_kernel() {
            // SAFETY: the node is live and not running, and `Dino` keeps the kernel.
            unsafe { self.kernel.adopt(node.raw()) };
        }
        node
    }

    fn weight(&self, name: &str) -> Tensor<'c> {
        let (storage, columns, rows, offset) = self.weights.tensors[name];
        let tensor = self.context.matrix(storage, columns, rows);
        self.used.borrow_mut().push((tensor, offset));
        tensor
    }
}
