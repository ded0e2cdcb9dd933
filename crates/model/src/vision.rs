//! The vision towers and the projector, as one ggml graph.

use std::rc::Rc;

use image::RgbImage;
use tendon_ggml::{Error, Graph, Tensor};

use crate::{
    Device, ModelError, ModelFile, model_input,
    transformer::{self, TENSORS_PER_BLOCK, Transformer, linear},
};

/// Turns a frame into the rows that stand for it in the language model's input.
pub struct Vision {
    /// Its outputs are each tower's features, and then the projector's.
    graph: Graph,
    towers: Vec<Transformer>,
    file: Rc<ModelFile>,
}

impl Vision {
    /// Builds the graph and its buffers, which every frame then reuses.
    pub fn load(file: &Rc<ModelFile>, device: &Device) -> Result<Self, ModelError> {
        let card = &file.card;
        if card.towers.is_empty() {
            return Err(file.damaged("it has no towers"));
        }
        let tower = |(index, shape)| Transformer {
            name: format!("tower.{index}"),
            shape,
            patch: card.patch_size,
        };
        let towers: Vec<_> = card.towers.iter().cloned().enumerate().map(tower).collect();
        let blocks: usize = card.towers.iter().map(|tower| tower.blocks + 1).sum();
        let capacity = (blocks + 1) * TENSORS_PER_BLOCK;
        let graph = Graph::build(device, &file.map()?, capacity, |builder| {
            let features = towers.iter().map(|own| own.build(builder, "positions", card.patches()));
            let mut outputs = features.collect::<Result<Vec<_>, _>>()?;
            let joined = outputs[1..].iter().copied().fold(outputs[0], Tensor::concat_columns);
            outputs.push(projector(joined)?);
            Ok(outputs)
        });
        let graph = graph.map_err(|error| file.blame(error))?;
        Ok(Self { graph, towers, file: file.clone() })
    }

    /// One row of the language model's width for each patch of a frame of any size.
    pub fn embed(&mut self, frame: &RgbImage) -> Result<Vec<f32>, ModelError> {
        let pixels = model_input(frame, &self.file.card);
        let inputs: Vec<_> = self.towers.iter().map(|tower| tower.patch_rows(&pixels)).collect();
        transformer::run(&mut self.graph, &inputs, self.towers.len())
    }

    /// What one tower made of the last frame.
    pub fn tower_features(&self, tower: usize) -> Vec<f32> {
        self.graph.output(tower)
    }
}

fn projector(features: Tensor) -> Result<Tensor, Error> {
    let x = linear("projector.fc1", features)?.gelu();
    let x = linear("projector.fc2", x)?.gelu();
    linear("projector.fc3", x)
}
