//! DINOv2-small as a ggml graph. The gripper detector matches its patch features.

use image::RgbImage;
use tendon_ggml::{Error, Graph, Storage, gguf::Entry};

use crate::{
    Device, ModelError, TowerShape, resize_to,
    transformer::{self, TENSORS_PER_BLOCK, Transformer, layer_norm},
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
pub(crate) const BLOCKS: usize = 12;
const SHAPE: TowerShape = TowerShape {
    width: WIDTH,
    heads: 6,
    blocks: BLOCKS,
    mean: [0.485, 0.456, 0.406],
    std: [0.229, 0.224, 0.225],
};
const ALIGNMENT: usize = 64;
/// Begins the name of each weight.
const NAME: &str = "dino";

/// The network's tensors, as [`crate::convert::read_dino`] gives them.
#[derive(Default)]
pub struct Weights {
    bytes: Vec<u8>,
    tensors: Vec<Entry>,
}

impl Weights {
    pub(crate) fn add(&mut self, name: &str, storage: Storage, columns: usize, values: &[f32]) {
        let offset = self.bytes.len().next_multiple_of(ALIGNMENT);
        let bytes = storage.row_bytes(values.len());
        self.bytes.resize(offset + bytes, 0);
        storage.encode_row(values, &mut self.bytes[offset..]);
        self.tensors.push(Entry {
            name: format!("{NAME}.{name}"),
            storage,
            columns,
            rows: values.len() / columns,
            offset: offset as u64,
            bytes: bytes as u64,
        });
    }

    pub(crate) fn add_row(&mut self, name: &str, values: &[f32]) {
        self.add(name, Storage::F32, values.len(), values);
    }
}

/// Turns a frame into the last layer's features of each patch.
pub struct Dino {
    transformer: Transformer,
    /// One for each detail.
    graphs: Vec<Graph>,
}

impl Dino {
    /// Builds the graphs and their buffers, which every frame then reuses.
    pub fn load(Weights { bytes, tensors }: Weights, device: &Device) -> Result<Self, ModelError> {
        let weights = tendon_ggml::Weights::copy(&bytes, tensors).map_err(|cause| {
            Error::Failed { step: "loading the detector", reason: cause.to_string() }
        })?;
        let transformer = Transformer { name: NAME.into(), shape: SHAPE, patch: PATCH };
        let build = |detail: Detail| {
            Graph::build(device, &weights, (BLOCKS + 1) * TENSORS_PER_BLOCK, |builder| {
                let features = transformer.build(builder, &detail.positions(), detail.patches())?;
                Ok(vec![layer_norm(&format!("{NAME}.layernorm"), features)?])
            })
        };
        let graphs = Detail::ALL.into_iter().map(build).collect::<Result<_, _>>()?;
        Ok(Self { transformer, graphs })
    }

    /// [`WIDTH`] numbers for each patch, row by row.
    pub fn features(&mut self, frame: &RgbImage, detail: Detail) -> Result<Vec<f32>, ModelError> {
        let input = self.transformer.patch_rows(&resize_to(frame, detail.size()));
        transformer::run(&mut self.graphs[detail as usize], &[input], 0)
    }
}
