//! Plans the action heads that the trainer has added to a checkpoint, each from a file of its own.

use std::path::Path;

use super::{
    ConvertError,
    checkpoint::Checkpoint,
    files::CONFIG,
    layout::{Outcome, Planned, Planner},
};
use crate::{
    CHUNK_LENGTH, Card, Head, Level,
    head_graph::{PLAN_ROWS, QUERY_INPUTS, TIME_WAVES},
};

/// GAP tokens must fit in the cache, after the longest prompt.
const MOST_GAP_TOKENS: usize = 32;

pub fn file_name(head: Head) -> String {
    format!("{head}_head.safetensors")
}

/// Also counts each head's blocks into the card.
pub fn plan(folder: &Path, card: &mut Card) -> Result<Vec<Planned>, ConvertError> {
    let (patches, backbone) = (card.patches(), card.language.width);
    // They are small, and each action rests on them.
    let level = if card.quant == Level::F32 { Level::F32 } else { Level::F16 };
    let mut tensors = Vec::new();
    for (&head, shape) in &mut card.action_heads {
        let path = folder.join(file_name(head));
        let checkpoint = &Checkpoint::open_file(&path)?;
        let width = checkpoint.size("decoder.positions", 1)?;
        if shape.heads == 0 || !width.is_multiple_of(shape.heads) {
            let problem = format!("{} heads do not divide the {head} head's width", shape.heads);
            return Err(ConvertError::invalid(CONFIG.as_ref(), problem));
        }
        let mut plan = Planner { checkpoint, level, tensors: Vec::new() };
        let (contexts, inputs) = if head == Head::Flow {
            let tokens = checkpoint.size("gap", 0)?.min(MOST_GAP_TOKENS);
            floats(&mut plan, "gap", [tokens, backbone])?;
            floats(&mut plan, "noise", [CHUNK_LENGTH, 7])?;
            (vec![("states", tokens)], 7 + TIME_WAVES)
        } else {
            (vec![("picture", patches), ("plan", PLAN_ROWS), ("pooled", 1)], QUERY_INPUTS)
        };
        for (name, rows) in contexts {
            norm(&mut plan, &format!("{name}.norm"), backbone)?;
            plan.linear_as_named(&format!("{name}.fc"), [width, backbone])?;
            floats(&mut plan, &format!("{name}.positions"), [rows, width])?;
        }
        shape.blocks = decoder(&mut plan, width, inputs)?;
        plan.tensors.iter_mut().for_each(|tensor| tensor.name = format!("{head}.{}", tensor.name));
        tensors.extend(plan.tensors);
    }
    Ok(tensors)
}

/// Returns how many blocks it has.
fn decoder(plan: &mut Planner, width: usize, inputs: usize) -> Result<usize, ConvertError> {
    plan.linear_as_named("decoder.input", [width, inputs])?;
    floats(plan, "decoder.positions", [CHUNK_LENGTH, width])?;
    let names = (0..).map(|index| format!("decoder.blocks.{index}"));
    let is_stored = |name: &String| plan.checkpoint.has(&format!("{name}.norm1.weight"));
    let blocks: Vec<_> = names.take_while(is_stored).collect();
    for block in &blocks {
        let hidden = plan.checkpoint.size(&format!("{block}.fc1.weight"), 0)?;
        for number in [1, 2] {
            plan.linear_as_named(&format!("{block}.q{number}"), [width, width])?;
            plan.linear_as_named(&format!("{block}.kv{number}"), [2 * width, width])?;
            plan.linear_as_named(&format!("{block}.proj{number}"), [width, width])?;
        }
        plan.linear_as_named(&format!("{block}.fc1"), [hidden, width])?;
        plan.linear_as_named(&format!("{block}.fc2"), [width, hidden])?;
        (1..=3).try_for_each(|number| norm(plan, &format!("{block}.norm{number}"), width))?;
    }
    norm(plan, "decoder.norm", width)?;
    plan.linear_as_named("decoder.fc", [width, width])?;
    plan.linear_as_named("decoder.output_head", [7, width]).map(|()| blocks.len())
}

fn norm(plan: &mut Planner, name: &str, width: usize) -> Outcome {
    plan.norm(name, name, width)
}

fn floats(plan: &mut Planner, name: &str, shape: [usize; 2]) -> Outcome {
    plan.floats(name.into(), name.into(), &shape)
}
