//! The two action heads, as ggml graphs. `heads.py` in the trainer is the same in PyTorch.

use std::{array, f32::consts::PI};

use tendon_ggml::{Builder, Graph, Tensor};

use crate::{
    ActionStatistics, CHUNK_LENGTH, Device, Head, HeadShape, ModelError, ModelFile, OLDEST_PLAN,
    transformer::{self, Built, layer_norm, linear},
};

/// A plan's hidden states are pooled to this many rows.
pub const PLAN_ROWS: usize = 16;
/// The flow's time is given as this many cosines.
pub const TIME_WAVES: usize = 8;
/// The query head is told the gripper's pixel and the plan's age.
pub const QUERY_INPUTS: usize = 3;
const EULER_STEPS: usize = 8;
/// A generous count of one block's weights and operations.
const TENSORS_PER_BLOCK: usize = 128;

/// Displacements in metres and radians, each with the opening to go to.
pub type Chunk = Vec<[f64; 7]>;

/// Gives a chunk from the states of its GAP tokens.
pub struct FlowHead {
    graph: Graph,
    statistics: ActionStatistics,
    noise: Vec<f32>,
    /// The rows that follow the prompt.
    pub gap: Vec<f32>,
}

impl FlowHead {
    /// Fails if the file has no such head.
    pub fn load(file: &ModelFile, device: &Device) -> Result<Self, ModelError> {
        let (shape, width) = (file.head(Head::Flow)?, file.card.language.width);
        let (gap, noise) = (file.floats("flow.gap")?, file.floats("flow.noise")?);
        if gap.is_empty() || noise.len() != 7 * CHUNK_LENGTH {
            return Err(file.damaged("its flow head lacks a tensor"));
        }
        let graph = build(file, device, shape, |builder| {
            let inputs = builder.input(7 + TIME_WAVES, CHUNK_LENGTH);
            let states = context("flow.states", builder.input(width, gap.len() / width))?;
            decoder("flow.decoder", shape, inputs, states, None)
        })?;
        Ok(Self { graph, statistics: shape.statistics.clone(), noise, gap })
    }

    /// Follows the flow from the file's own noise, so the same states give the same chunk.
    pub fn act(&mut self, states: &[f32]) -> Result<Chunk, ModelError> {
        let mut chunk = self.noise.clone();
        for step in 0..EULER_STEPS {
            let time = step as f32 / EULER_STEPS as f32;
            let waves: [_; TIME_WAVES] = array::from_fn(|k| (PI * time * (k + 1) as f32).cos());
            let inputs = chunk.chunks(7).flat_map(|action| [action, &waves].concat()).collect();
            let velocity = transformer::run(&mut self.graph, &[inputs, states.into()], 0)?;
            chunk.iter_mut().zip(velocity).for_each(|(x, speed)| *x += speed / EULER_STEPS as f32);
        }
        Ok(unscaled(&chunk, &self.statistics))
    }
}

/// Gives a chunk from a frame's rows and a plan.
pub struct QueryHead {
    graph: Graph,
    statistics: ActionStatistics,
    width: usize,
}

impl QueryHead {
    /// Fails if the file has no such head.
    pub fn load(file: &ModelFile, device: &Device) -> Result<Self, ModelError> {
        let (shape, width) = (file.head(Head::Query)?, file.card.language.width);
        let graph = build(file, device, shape, |builder| {
            let inputs = builder.input(QUERY_INPUTS, CHUNK_LENGTH);
            let picture = context("query.picture", builder.input(width, file.card.patches()))?;
            let plan = context("query.plan", builder.input(width, PLAN_ROWS))?;
            let pooled = context("query.pooled", builder.input(width, 1))?;
            decoder("query.decoder", shape, inputs, picture.concat_rows(plan), Some(pooled))
        })?;
        Ok(Self { graph, statistics: shape.statistics.clone(), width })
    }

    /// `plan` is from [`plan_rows`], for a frame that came `age` frames before this one.
    pub fn act(
        &mut self,
        picture: &[f32],
        gripper: [i32; 2],
        plan: &[f32],
        age: usize,
    ) -> Result<Chunk, ModelError> {
        let [x, y] = gripper.map(|side| (side as f32 - 112.0) / 28.0);
        let inputs = [x, y, age as f32 / OLDEST_PLAN as f32].repeat(CHUNK_LENGTH);
        let inputs = [inputs, picture.into(), plan.into(), pooled(picture, self.width, 1)];
        Ok(unscaled(&transformer::run(&mut self.graph, &inputs, 0)?, &self.statistics))
    }
}

/// The states from which an answer's tokens were chosen, as the query head takes them.
pub fn plan_rows(states: &[f32], width: usize) -> Vec<f32> {
    pooled(states, width, PLAN_ROWS)
}

/// The means of `count` runs of rows, as PyTorch's adaptive pooling cuts them.
fn pooled(rows: &[f32], width: usize, count: usize) -> Vec<f32> {
    let length = rows.len() / width;
    let mut means = vec![0.0; count * width];
    for (run, mean) in means.chunks_mut(width).enumerate() {
        let (first, end) = (run * length / count, ((run + 1) * length).div_ceil(count));
        for row in rows[first * width..end * width].chunks(width) {
            mean.iter_mut().zip(row).for_each(|(sum, value)| *sum += value / (end - first) as f32);
        }
    }
    means
}

/// Like action tokens, a head cannot ask for more than the range that it was trained on.
fn unscaled(units: &[f32], ActionStatistics { q01, q99, .. }: &ActionStatistics) -> Chunk {
    let action = |units: &[f32]| {
        array::from_fn(|axis| {
            let share = f64::from(units[axis].clamp(-1.0, 1.0) + 1.0) / 2.0;
            if axis == 6 { share.round() } else { q01[axis] + share * (q99[axis] - q01[axis]) }
        })
    };
    units.chunks(7).map(action).collect()
}

fn build(
    file: &ModelFile,
    device: &Device,
    shape: &HeadShape,
    define: impl for<'b> FnOnce(&'b Builder<'b>) -> Built<'b>,
) -> Result<Graph, ModelError> {
    let capacity = (shape.blocks + 1) * TENSORS_PER_BLOCK;
    Graph::build(device, &file.map()?, capacity, |builder| Ok(vec![define(builder)?]))
        .map_err(|error| file.blame(error))
}

fn context<'b>(name: &str, rows: Tensor<'b>) -> Built<'b> {
    let positions = rows.builder().weight(&format!("{name}.positions"))?;
    Ok(linear(&format!("{name}.fc"), layer_norm(&format!("{name}.norm"), rows)?)?.plus(positions))
}

fn decoder<'b>(
    name: &str,
    shape: &HeadShape,
    inputs: Tensor<'b>,
    context: Tensor<'b>,
    pooled: Option<Tensor<'b>>,
) -> Built<'b> {
    let part = |part: &str| format!("{name}.{part}");
    let mut x = linear(&part("input"), inputs)?.plus(inputs.builder().weight(&part("positions"))?);
    for index in 0..shape.blocks {
        x = block(&part(&format!("blocks.{index}")), shape.heads, x, context)?;
    }
    let x = linear(&part("fc"), layer_norm(&part("norm"), x)?)?;
    linear(&part("output_head"), pooled.map_or(x, |pooled| x.plus(pooled)).gelu())
}

fn block<'b>(name: &str, heads: usize, x: Tensor<'b>, context: Tensor<'b>) -> Built<'b> {
    let part = |part: &str| format!("{name}.{part}");
    let attend = |number: usize, from: Tensor<'b>, to: Tensor<'b>| {
        let queries = linear(&part(&format!("q{number}")), from)?;
        let attended = queries.cross_attention(linear(&part(&format!("kv{number}")), to)?, heads);
        linear(&part(&format!("proj{number}")), attended)
    };
    let normed = layer_norm(&part("norm1"), x)?;
    let x = x.plus(attend(1, normed, normed)?);
    let x = x.plus(attend(2, layer_norm(&part("norm2"), x)?, context)?);
    let hidden = linear(&part("fc1"), layer_norm(&part("norm3"), x)?)?.gelu();
    Ok(x.plus(linear(&part("fc2"), hidden)?))
}
