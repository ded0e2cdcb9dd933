//! Plans the action heads that the trainer has added to a checkpoint, each from a file of its own.

use std::path::Path;

use super::{
    ConvertError,
    checkpoint::Checkpoint,
    files::CONFIG,
    layout::{Planned, Planner},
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
        let planner = Planner { checkpoint, level, tensors: Vec::new() };
        let mut planner = HeadPlanner { planner, head, width, backbone };
        let inputs = if head == Head::Flow {
            let tokens = checkpoint.size("gap", 0)?.min(MOST_GAP_TOKENS);
            planner.floats("gap", &[tokens, backbone])?;
            planner.floats("noise", &[CHUNK_LENGTH, 7])?;
            planner.context("states", tokens)?;
            7 + TIME_WAVES
        } else {
            for (name, rows) in [("picture", patches), ("plan", PLAN_ROWS), ("pooled", 1)] {
                planner.context(name, rows)?;
            }
            QUERY_INPUTS
        };
        shape.blocks = planner.decoder(inputs)?;
        tensors.extend(planner.planner.tensors);
    }
    Ok(tensors)
}

struct HeadPlanner<'a> {
    planner: Planner<'a>,
    head: Head,
    width: usize,
    /// The language model's width.
    backbone: usize,
}

type Outcome = Result<(), ConvertError>;

impl HeadPlanner<'_> {
    fn context(&mut self, name: &str, rows: usize) -> Outcome {
        self.norm(&format!("{name}.norm"), self.backbone)?;
        self.linear(&format!("{name}.fc"), [self.width, self.backbone])?;
        self.floats(&format!("{name}.positions"), &[rows, self.width])
    }

    /// Returns how many blocks it has.
    fn decoder(&mut self, inputs: usize) -> Result<usize, ConvertError> {
        let (checkpoint, width) = (self.planner.checkpoint, self.width);
        self.linear("decoder.input", [width, inputs])?;
        self.floats("decoder.positions", &[CHUNK_LENGTH, width])?;
        let names = (0..).map(|index| format!("decoder.blocks.{index}"));
        let is_stored = |name: &String| checkpoint.has(&format!("{name}.norm1.weight"));
        let blocks: Vec<_> = names.take_while(is_stored).collect();
        for block in &blocks {
            let hidden = checkpoint.size(&format!("{block}.fc1.weight"), 0)?;
            for number in [1, 2] {
                self.linear(&format!("{block}.q{number}"), [width, width])?;
                self.linear(&format!("{block}.kv{number}"), [2 * width, width])?;
                self.linear(&format!("{block}.proj{number}"), [width, width])?;
            }
            self.linear(&format!("{block}.fc1"), [hidden, width])?;
            self.linear(&format!("{block}.fc2"), [width, hidden])?;
            (1..=3).try_for_each(|number| self.norm(&format!("{block}.norm{number}"), width))?;
        }
        self.norm("decoder.norm", width)?;
        self.linear("decoder.fc", [width, width])?;
        self.linear("decoder.output_head", [7, width]).map(|()| blocks.len())
    }

    fn norm(&mut self, name: &str, width: usize) -> Outcome {
        self.floats(&format!("{name}.weight"), &[width])?;
        self.floats(&format!("{name}.bias"), &[width])
    }

    fn linear(&mut self, name: &str, shape: [usize; 2]) -> Outcome {
        self.planner.linear(name, &format!("{}.{name}", self.head), shape, shape[0])
    }

    fn floats(&mut self, name: &str, shape: &[usize]) -> Outcome {
        self.planner.floats(name.into(), format!("{}.{name}", self.head), shape)
    }
}
