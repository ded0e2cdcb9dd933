//! What a model file says about itself, besides its weights and vocabulary.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{AnswerLayout, Dialect, GripperPoint, Head, Level, PromptFormat};

/// Everything that running a model needs to know. No size is assumed anywhere else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// The checkpoint's hub name or folder name.
    pub name: String,
    /// The hub's commit, if it came from there.
    #[serde(default)]
    pub revision: Option<String>,
    /// How to ask.
    pub prompt_format: PromptFormat,
    /// What an answer holds, if the prompt format is Emma-X's.
    #[serde(default)]
    pub answer_layout: AnswerLayout,
    /// The point that the prompt's pixel marked in training.
    #[serde(default)]
    pub gripper_point: GripperPoint,
    /// It was trained on random crops, so is shown the middle 90% of each frame's area.
    #[serde(default)]
    pub center_crop: bool,
    /// It knows only lower case, so instructions are turned into that.
    #[serde(default)]
    pub lower_case: bool,
    /// The language model's level.
    pub quant: Level,
    /// The level of the towers and the projector.
    pub tower_quant: Level,
    /// Side of the square that frames are squeezed to, in pixels.
    pub image_size: usize,
    /// Side of a patch, in pixels.
    pub patch_size: usize,
    /// The vision towers, in the order in which their features are joined.
    pub towers: Vec<TowerShape>,
    /// The language model's sizes.
    pub language: LanguageShape,
    /// The data set whose statistics scale the actions.
    pub unnorm_key: String,
    /// Those statistics.
    pub statistics: ActionStatistics,
    /// Those besides its tokens.
    #[serde(default)]
    pub action_heads: BTreeMap<Head, HeadShape>,
    /// Tells one training of a checkpoint from another, at any level and with any heads.
    #[serde(default)]
    pub backbone: Option<String>,
    /// Whether it was quantized with an importance matrix.
    #[serde(default)]
    pub calibrated: bool,
}

impl Card {
    /// Every way in which it can give actions.
    pub fn heads(&self) -> Vec<Head> {
        [Head::Tokens].into_iter().chain(self.action_heads.keys().copied()).collect()
    }

    /// How it is asked, and how it answers.
    pub fn dialect(&self) -> Dialect {
        Dialect {
            format: self.prompt_format,
            layout: self.answer_layout,
            gripper_point: self.gripper_point,
            lower_case: self.lower_case,
        }
    }

    /// Patches in an image, which is also the positions it takes in the language model.
    pub fn patches(&self) -> usize {
        (self.image_size / self.patch_size).pow(2)
    }
}

/// One vision transformer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TowerShape {
    /// Features per patch.
    pub width: usize,
    /// Attention heads.
    pub heads: usize,
    /// Blocks that are run and stored.
    pub blocks: usize,
    /// Subtracted from each colour, on a scale of 0 to 1.
    pub mean: [f32; 3],
    /// Then divides each colour.
    pub std: [f32; 3],
}

/// A Llama model's sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct LanguageShape {
    pub width: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub feed_forward: usize,
    /// Rows of the embedding and output matrices; the last few may have no text.
    pub vocabulary: usize,
    pub rms_epsilon: f32,
    pub rope_base: f32,
}

/// One trained head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeadShape {
    /// Attention heads.
    pub heads: usize,
    /// Blocks. A checkpoint's config leaves this to its tensors.
    #[serde(default)]
    pub blocks: usize,
    /// The range of the actions that it was trained on.
    pub statistics: ActionStatistics,
}

/// The range of each action dimension in the training data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionStatistics {
    /// First percentile, which the lowest bin stands for.
    pub q01: [f64; 7],
    /// 99th percentile, which the highest bin stands for.
    pub q99: [f64; 7],
    /// False where a dimension was not scaled, as with the gripper.
    #[serde(default = "all_scaled")]
    pub mask: [bool; 7],
}

fn all_scaled() -> [bool; 7] {
    [true; 7]
}
