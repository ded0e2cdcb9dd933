//! Plans the model file: each tensor's source, name, shape and type. Every shape is checked here,
//! before anything is written.

use tendon_ggml::{Importance, Storage};

use super::{
    ConvertError,
    checkpoint::{Checkpoint, Stored},
    config::Config,
    files::CONFIG,
    mix::{self, Care},
};
use crate::{ACTION_BINS, Card, LanguageShape, Level, TowerShape, Vocabulary, file::ACTION_ROWS};

const TOWERS: [&str; 2] = ["vision_backbone.featurizer", "vision_backbone.fused_featurizer"];
const OUTPUT: &str = "language_model.lm_head.weight";

/// The towers' rows are padded with zeros to whole blocks: SigLIP's 4304 fits no block type.
const BLOCK: usize = 32;

pub struct Layout {
    pub card: Card,
    pub vocabulary: Vocabulary,
    /// The tensors that we read ourselves.
    pub own: Vec<Planned>,
    /// Those that llama.cpp reads.
    pub llama: Vec<Planned>,
}

/// A matrix in the model file. What lies beyond its source is zero.
pub struct Planned {
    pub name: String,
    pub storage: Storage,
    pub rows: usize,
    pub columns: usize,
    pub source: Stored,
    pub source_columns: usize,
    /// Innermost first, where the file lists it as more than a matrix.
    pub dimensions: Option<[usize; 4]>,
    /// For each column, if the weight has been calibrated.
    pub importance: Option<Vec<f32>>,
    order: RowOrder,
}

enum RowOrder {
    From(usize),
    /// The hub keeps a head's rotated pairs half a head apart, and llama.cpp side by side.
    RopePairs {
        head: usize,
    },
}

impl Planned {
    pub fn new(name: String, source: Stored, columns: usize, storage: Storage) -> Self {
        let rows = source.shape.iter().product::<usize>() / columns;
        let order = RowOrder::From(0);
        Self {
            name,
            storage,
            rows,
            columns,
            source,
            source_columns: columns,
            dimensions: None,
            importance: None,
            order,
        }
    }

    pub fn bytes(&self) -> usize {
        self.rows * self.storage.row_bytes(self.columns)
    }

    pub fn source_row(&self, row: usize) -> usize {
        match self.order {
            RowOrder::From(first) => first + row,
            RowOrder::RopePairs { head } => row / head * head + row % 2 * head / 2 + row % head / 2,
        }
    }
}

impl Layout {
    /// Has the language model's weights rounded with care for these columns.
    pub fn calibrate(&mut self, importance: &Importance) {
        for tensor in &mut self.llama {
            tensor.importance = importance.get(&tensor.name).cloned();
        }
        self.card.calibrated = !importance.is_empty();
    }

    pub fn plan(checkpoint: &Checkpoint, config: Config) -> Result<Self, ConvertError> {
        let Config { mut card, blocks_used, vocabulary } = config;
        card.patch_size = checkpoint.size(&format!("{}.patch_embed.proj.weight", TOWERS[0]), 2)?;

        let mut own = Planner { checkpoint, level: card.tower_quant, tensors: Vec::new() };
        for (index, blocks_used) in blocks_used.into_iter().enumerate() {
            own.tower(index, blocks_used, &mut card)?;
        }
        own.projector(&card)?;
        if card.quant.is_quantized() {
            let LanguageShape { vocabulary: rows, width, .. } = card.language;
            let source = checkpoint.tensor(OUTPUT, &[rows, width])?;
            own.tensors.push(Planned {
                rows: ACTION_BINS as usize,
                order: RowOrder::From(vocabulary.action_tokens().start as usize),
                ..Planned::new(ACTION_ROWS.into(), source, width, Storage::F32)
            });
        }

        card.backbone = Some(backbone_mark(checkpoint)?);
        let mut llama = Planner { checkpoint, level: card.quant, tensors: Vec::new() };
        llama.language(&card.language, "language_model.model", OUTPUT)?;
        Ok(Self { card, vocabulary, own: own.tensors, llama: llama.tensors })
    }
}

/// A checksum of weights, one of which any training changes. Teaching rare words may change a single
/// row of the embeddings, so all of those count. The trainer computes the same.
fn backbone_mark(checkpoint: &Checkpoint) -> Result<String, ConvertError> {
    let mut mark = crc32fast::Hasher::new();
    let embeddings = "language_model.model.embed_tokens.weight";
    for (name, rows) in [("projector.fc3.weight", 8), (OUTPUT, 8), (embeddings, usize::MAX)] {
        mark.update(&checkpoint.first_rows(name, rows)?);
    }
    Ok(format!("{:08x}", mark.finalize()))
}

pub struct Planner<'a> {
    pub checkpoint: &'a Checkpoint,
    pub level: Level,
    pub tensors: Vec<Planned>,
}

pub type Outcome = Result<(), ConvertError>;

impl Planner<'_> {
    /// The columns that [`Self::linear`] stores for so many inputs.
    pub fn padded(inputs: usize) -> usize {
        inputs.next_multiple_of(BLOCK)
    }

    /// Also puts its width and blocks in the card.
    fn tower(&mut self, index: usize, blocks_used: Option<usize>, card: &mut Card) -> Outcome {
        let (from, to) = (TOWERS[index], format!("tower.{index}"));
        let checkpoint = self.checkpoint;
        let kernel = format!("{from}.patch_embed.proj");
        let patch = card.patch_size;
        let width = checkpoint.size(&format!("{kernel}.weight"), 0)?;
        let heads = card.towers[index].heads;
        if heads == 0 || !width.is_multiple_of(heads) {
            let problem = format!("{heads} heads do not divide a width of {width}");
            return Err(ConvertError::invalid(CONFIG.as_ref(), problem));
        }
        // Pixels are few and every feature rests on them, so this layer is never quantized.
        let source = checkpoint.tensor(&format!("{kernel}.weight"), &[width, 3, patch, patch])?;
        let columns = 3 * patch * patch;
        self.tensors.push(Planned {
            columns: columns.next_multiple_of(BLOCK),
            ..Planned::new(format!("{to}.patch.weight"), source, columns, Storage::F32)
        });
        self.floats(format!("{kernel}.bias"), format!("{to}.patch.bias"), &[width])?;
        let positions = [1, card.patches(), width];
        self.floats(format!("{from}.pos_embed"), format!("{to}.positions"), &positions)?;
        for (theirs, ours) in [("cls_token", "class"), ("reg_token", "registers")] {
            let name = format!("{from}.{theirs}");
            if checkpoint.has(&name) {
                let shape = [1, checkpoint.size(&name, 1)?, width];
                self.floats(name, format!("{to}.{ours}"), &shape)?;
            }
        }

        let stored = |block: &usize| checkpoint.has(&format!("{from}.blocks.{block}.norm1.weight"));
        let all_but_last = (0..).take_while(stored).count().saturating_sub(1).max(1);
        let blocks = blocks_used.unwrap_or(all_but_last);
        let scaled = checkpoint.has(&format!("{from}.blocks.0.ls1.scale_factor"));
        for block in 0..blocks {
            self.block(&format!("{from}.blocks.{block}"), &format!("{to}.{block}"), width, scaled)?;
        }
        card.towers[index] = TowerShape { width, blocks, ..card.towers[index] };
        Ok(())
    }

    fn block(&mut self, from: &str, to: &str, width: usize, scaled: bool) -> Outcome {
        for name in ["norm1", "norm2"] {
            self.norm(&format!("{from}.{name}"), &format!("{to}.{name}"), width)?;
        }
        for index in [1, 2].into_iter().filter(|_| scaled) {
            let theirs = format!("{from}.ls{index}.scale_factor");
            self.floats(theirs, format!("{to}.scale{index}"), &[width])?;
        }
        let hidden = self.checkpoint.size(&format!("{from}.mlp.fc1.weight"), 0)?;
        for (module, name, shape, rows) in [
            ("attn", "qkv", [3 * width, width], 3 * width),
            ("attn", "proj", [width, width], width),
            // GELU keeps the extra rows' zeros, and they meet fc2's extra columns.
            ("mlp", "fc1", [hidden, width], Self::padded(hidden)),
            ("mlp", "fc2", [width, hidden], width),
        ] {
            self.linear(&format!("{from}.{module}.{name}"), &format!("{to}.{name}"), shape, rows)?;
        }
        Ok(())
    }

    fn projector(&mut self, card: &Card) -> Outcome {
        let features = card.towers.iter().map(|tower| tower.width).sum();
        let hidden = self.checkpoint.size("projector.fc1.weight", 0)?;
        let width = card.language.width;
        self.linear_as_named("projector.fc1", [hidden, features])?;
        self.linear_as_named("projector.fc2", [width, hidden])?;
        self.linear_as_named("projector.fc3", [width, width])
    }

    /// A layer norm's weight and bias.
    pub fn norm(&mut self, from: &str, to: &str, width: usize) -> Outcome {
        self.floats(format!("{from}.weight"), format!("{to}.weight"), &[width])?;
        self.floats(format!("{from}.bias"), format!("{to}.bias"), &[width])
    }

    /// As [`Self::linear`], for a layer that keeps its name and its number of outputs.
    pub fn linear_as_named(&mut self, name: &str, shape: [usize; 2]) -> Outcome {
        self.linear(name, name, shape, shape[0])
    }

    /// A weight and its bias, padded to `rows` outputs.
    pub fn linear(&mut self, from: &str, to: &str, shape: [usize; 2], rows: usize) -> Outcome {
        let weight = self.checkpoint.tensor(&format!("{from}.weight"), &shape)?;
        let columns = Self::padded(shape[1]);
        let storage = mix::storage(self.level, Care::Usual, columns);
        let weight = Planned::new(format!("{to}.weight"), weight, shape[1], storage);
        let bias = self.checkpoint.tensor(&format!("{from}.bias"), &shape[..1])?;
        let bias = Planned::new(format!("{to}.bias"), bias, shape[0], Storage::F32);
        self.tensors
            .extend([Planned { rows, columns, ..weight }, Planned { columns: rows, ..bias }]);
        Ok(())
    }

    /// A Llama whose tensors' names start with `body`, but for its `output` layer.
    pub fn language(&mut self, shape: &LanguageShape, body: &str, output: &str) -> Outcome {
        let LanguageShape { width, feed_forward: hidden, .. } = *shape;
        let head = width / shape.heads;
        let keys = head * shape.kv_heads;
        let table = [shape.vocabulary, width];
        let embeddings = format!("{body}.embed_tokens.weight");
        self.matrix(&embeddings, "token_embd.weight".into(), table, Care::Embeddings)?;
        for layer in 0..shape.layers {
            let from = |name: &str| format!("{body}.layers.{layer}.{name}.weight");
            let to = |name: &str| format!("blk.{layer}.{name}.weight");
            self.floats(from("input_layernorm"), to("attn_norm"), &[width])?;
            self.floats(from("post_attention_layernorm"), to("ffn_norm"), &[width])?;
            let care = mix::care_for_layer(layer, shape.layers);
            for (theirs, ours, shape, care) in [
                ("self_attn.q_proj", "attn_q", [width, width], Care::Usual),
                ("self_attn.k_proj", "attn_k", [keys, width], Care::Usual),
                ("self_attn.v_proj", "attn_v", [keys, width], care),
                ("self_attn.o_proj", "attn_output", [width, width], Care::Raised),
                ("mlp.gate_proj", "ffn_gate", [hidden, width], Care::Usual),
                ("mlp.up_proj", "ffn_up", [hidden, width], Care::Usual),
                ("mlp.down_proj", "ffn_down", [width, hidden], care),
            ] {
                let planned = self.matrix(&from(theirs), to(ours), shape, care)?;
                if matches!(ours, "attn_q" | "attn_k") {
                    planned.order = RowOrder::RopePairs { head };
                }
            }
        }
        let beyond = format!("{body}.layers.{}.input_layernorm.weight", shape.layers);
        if self.checkpoint.has(&beyond) {
            let problem = format!("it gives {} layers, and the weights have more", shape.layers);
            return Err(ConvertError::invalid(CONFIG.as_ref(), problem));
        }
        self.floats(format!("{body}.norm.weight"), "output_norm.weight".into(), &[width])?;
        self.matrix(output, "output.weight".into(), table, Care::Output).map(drop)
    }

    pub fn matrix(
        &mut self,
        from: &str,
        to: String,
        shape: [usize; 2],
        care: Care,
    ) -> Result<&mut Planned, ConvertError> {
        let storage = mix::storage(self.level, care, shape[1]);
        let source = self.checkpoint.tensor(from, &shape)?;
        self.tensors.push(Planned::new(to, source, shape[1], storage));
        Ok(self.tensors.last_mut().expect("just pushed"))
    }

    /// A small tensor that stays F32.
    pub fn floats(&mut self, from: String, to: String, shape: &[usize]) -> Outcome {
        let source = self.checkpoint.tensor(&from, shape)?;
        self.tensors.push(Planned::new(to, source, shape[shape.len() - 1], Storage::F32));
        Ok(())
    }
}
