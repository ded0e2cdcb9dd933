//! A checkpoint's JSON files: everything that its tensors' shapes do not say.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use super::{
    Conversion, ConvertError,
    files::{CONFIG, PREPROCESSOR, TOKENIZER, read_json, read_text},
    mix,
    statistics::{self, ByDataSet, Statistics},
};
use crate::{
    ACTION_BINS, AnswerLayout, Card, Dialect, DialectChoice, GripperPoint, Head, HeadShape,
    LanguageShape, PromptFormat, TowerShape, Vocabulary,
};

/// Marks a checkpoint that the project's own trainer made from scratch.
const DEMO_TOWERS: &str = "tendon-demo-towers";

pub struct Config {
    /// Complete but for the patch size and each tower's width and blocks, which need the tensors.
    pub card: Card,
    /// For each tower. `None` is all but the last, as in the published models.
    pub blocks_used: Vec<Option<usize>>,
    pub vocabulary: Vocabulary,
}

#[derive(Deserialize)]
struct ConfigFile {
    vision_backbone_id: Option<String>,
    image_sizes: Vec<usize>,
    image_resize_strategy: Option<String>,
    n_action_bins: Option<u32>,
    #[serde(default)]
    timm_model_ids: Vec<String>,
    text_config: TextConfig,
    norm_stats: Option<ByDataSet>,
    // Ours, for models that are not the published ones.
    prompt_format: Option<PromptFormat>,
    answer_layout: Option<AnswerLayout>,
    gripper_point: Option<GripperPoint>,
    center_crop: Option<bool>,
    towers: Option<Vec<TowerEntry>>,
    #[serde(default)]
    lower_case: bool,
    #[serde(default)]
    action_heads: BTreeMap<Head, HeadShape>,
}

/// What a config says that it is.
#[derive(Deserialize)]
struct Family {
    model_type: Option<String>,
}

#[derive(Deserialize)]
struct TowerEntry {
    heads: usize,
    blocks_used: Option<usize>,
}

#[derive(Deserialize)]
#[serde(default)]
pub struct TextConfig {
    model_type: String,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    intermediate_size: usize,
    vocab_size: usize,
    pub max_position_embeddings: usize,
    rms_norm_eps: f32,
    rope_theta: f32,
    rope_scaling: Option<serde_json::Value>,
    /// Where transformers 5 saves the two above.
    rope_parameters: Option<Rope>,
}

#[derive(Deserialize)]
struct Rope {
    rope_type: String,
    rope_theta: f32,
}

/// Llama-2-7B, which the published configs leave unsaid.
impl Default for TextConfig {
    fn default() -> Self {
        Self {
            model_type: "llama".into(),
            hidden_size: 4096,
            num_hidden_layers: 32,
            num_attention_heads: 32,
            num_key_value_heads: None,
            intermediate_size: 11008,
            vocab_size: 32000,
            max_position_embeddings: 4096,
            // As in training and on the authors' robot. The hub's code falls back to 1e-6.
            rms_norm_eps: 1e-5,
            rope_theta: 10_000.0,
            rope_scaling: None,
            rope_parameters: None,
        }
    }
}

/// The values used in training, not their bf16 roundings in `tvf_normalize_params`.
#[derive(Deserialize)]
struct Preprocessor {
    image_resize_strategy: Option<String>,
    means: Vec<[f32; 3]>,
    stds: Vec<[f32; 3]>,
}

impl Config {
    pub fn read(
        folder: &Path,
        name: String,
        options: &Conversion,
        known_format: Option<PromptFormat>,
    ) -> Result<Self, ConvertError> {
        let path = folder.join(CONFIG);
        let invalid = |problem: String| ConvertError::invalid(&path, problem);
        if let Some(other) = read_json::<Family>(&path)?.model_type.filter(|own| own != "openvla") {
            return Err(invalid(format!(
                "its model_type is {other:?}, and that of Emma-X and OpenVLA is \"openvla\"; \
                 a planner goes through `tendon model convert-planner`"
            )));
        }
        let file: ConfigFile = read_json(&path)?;
        let preprocessor: Preprocessor = read_json(&folder.join(PREPROCESSOR))?;
        let image_size = file.image_size(&preprocessor).map_err(invalid)?;
        let language = file.text_config.shape().map_err(invalid)?;
        let (towers, blocks_used) = file.towers(preprocessor).map_err(invalid)?.into_iter().unzip();
        let prompt_format = (options.prompt_format.or(file.prompt_format).or(known_format))
            .ok_or(ConvertError::NoPromptFormat)?;
        let dialect = file.dialect(prompt_format, options.dialect);
        let dialect = dialect.map_err(|problem| ConvertError::invalid(folder, problem))?;

        let tokenizer = folder.join(TOKENIZER);
        let vocabulary = Vocabulary::from_tokenizer_json(&read_text(&tokenizer)?)
            .map_err(|problem| ConvertError::invalid(&tokenizer, problem))?;
        if vocabulary.pieces.iter().any(|piece| piece.contains('\0')) {
            return Err(ConvertError::invalid(&tokenizer, "a token holds a NUL character"));
        }
        if vocabulary.pieces.len() > language.vocabulary {
            return Err(invalid("its vocab_size is less than the tokenizer's".into()));
        }

        let in_config = file.norm_stats.unwrap_or_default();
        let statistics = Statistics::read(folder, &in_config, options.unnorm_key.as_deref())?;
        for (head, shape) in &file.action_heads {
            let of_head = |problem| invalid(format!("the {head} head's statistics {problem}"));
            statistics::check(&shape.statistics).map_err(of_head)?;
        }
        let center_crop = options.center_crop.or(file.center_crop).unwrap_or(
            prompt_format == PromptFormat::OpenVla && was_trained_on_crops(&name, &statistics),
        );

        let card = Card {
            name,
            revision: None,
            prompt_format,
            answer_layout: dialect.layout,
            gripper_point: dialect.gripper_point,
            center_crop,
            lower_case: dialect.lower_case,
            quant: options.quant,
            tower_quant: options.tower_quant.unwrap_or(mix::tower_level(options.quant)),
            image_size,
            patch_size: 0,
            towers,
            language,
            unnorm_key: statistics.data_set,
            statistics: statistics.action,
            action_heads: file.action_heads,
            backbone: None,
            calibrated: false,
        };
        Ok(Self { card, blocks_used, vocabulary })
    }
}

impl ConfigFile {
    fn dialect(&self, format: PromptFormat, choice: DialectChoice) -> Result<Dialect, &str> {
        let usual = Dialect::from(format);
        let is_demo = self.vision_backbone_id.as_deref() == Some(DEMO_TOWERS);
        let usual_point = if is_demo { GripperPoint::Marker } else { usual.gripper_point };
        let stated = Dialect {
            format,
            layout: self.answer_layout.unwrap_or(usual.layout),
            gripper_point: self.gripper_point.unwrap_or(usual_point),
            lower_case: self.lower_case,
        };
        stated.with(choice)
    }

    fn image_size(&self, preprocessor: &Preprocessor) -> Result<usize, String> {
        let strategies = [&self.image_resize_strategy, &preprocessor.image_resize_strategy];
        if let Some(other) = strategies.into_iter().flatten().find(|own| *own != "resize-naive") {
            return Err(format!("image_resize_strategy is {other:?}; only resize-naive is known"));
        }
        if let Some(bins) = self.n_action_bins.filter(|&bins| bins != ACTION_BINS) {
            return Err(format!("n_action_bins is {bins}; only {ACTION_BINS} is known"));
        }
        match self.image_sizes[..] {
            [first, second] if first == second && first <= 4096 => Ok(first),
            _ => Err("image_sizes must give the same size for two towers".into()),
        }
    }

    /// Each with the blocks that it uses.
    fn towers(&self, pixels: Preprocessor) -> Result<Vec<(TowerShape, Option<usize>)>, String> {
        let published = |id: &String| match id.split("_patch").next() {
            Some("vit_large" | "vit_so400m") => Ok((16, None)),
            _ => Err(format!("tower {id:?} is unknown; give its \"heads\" under \"towers\"")),
        };
        let entries: Vec<_> = match &self.towers {
            Some(towers) => towers.iter().map(|tower| (tower.heads, tower.blocks_used)).collect(),
            None => self.timm_model_ids.iter().map(published).collect::<Result<_, _>>()?,
        };
        if [entries.len(), pixels.means.len(), pixels.stds.len()] != [2; 3] {
            return Err(format!("it and {PREPROCESSOR} must both describe two towers"));
        }
        if pixels.stds.as_flattened().iter().any(|&std| std <= 0.0) {
            return Err(format!("the stds in {PREPROCESSOR} must be positive"));
        }
        let towers = entries.into_iter().zip(pixels.means).zip(pixels.stds);
        let tower = |(((heads, blocks_used), mean), std)| {
            (TowerShape { width: 0, heads, blocks: 0, mean, std }, blocks_used)
        };
        Ok(towers.map(tower).collect())
    }
}

impl TextConfig {
    pub fn shape(&self) -> Result<LanguageShape, String> {
        let rope = self.rope_parameters.as_ref();
        let scaled = self.rope_scaling.is_some() || rope.is_some_and(|r| r.rope_type != "default");
        if self.model_type != "llama" || scaled {
            return Err("the language model is not a plain Llama".into());
        }
        let Self { hidden_size: width, num_attention_heads: heads, .. } = *self;
        let kv_heads = self.num_key_value_heads.unwrap_or(heads);
        let sizes = [width, heads, kv_heads, self.num_hidden_layers, self.intermediate_size];
        if sizes.iter().any(|size| !(1..1 << 20).contains(size))
            || !width.is_multiple_of(2 * heads)
            || !heads.is_multiple_of(kv_heads)
        {
            return Err("the sizes in text_config do not fit together".into());
        }
        Ok(LanguageShape {
            width,
            layers: self.num_hidden_layers,
            heads,
            kv_heads,
            feed_forward: self.intermediate_size,
            vocabulary: self.vocab_size,
            rms_epsilon: self.rms_norm_eps,
            rope_base: rope.map_or(self.rope_theta, |rope| rope.rope_theta),
        })
    }
}

/// Whether OpenVLA's `finetune.py` trained it on random crops, as that does unless told not to. It
/// names its folder `…+lr-RATE…`, and adds `--image_aug` if so.
fn was_trained_on_crops(name: &str, statistics: &Statistics) -> bool {
    name.contains("image_aug") || (statistics.are_a_fine_tunes && !name.contains("+lr-"))
}
