//! A checkpoint's JSON files: everything that its tensors' shapes do not say.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use serde::{Deserialize, de::DeserializeOwned};

use super::{Conversion, ConvertError};
use crate::{ACTION_BINS, ActionStatistics, Card, LanguageShape, Level, PromptFormat, Vocabulary};

pub const CONFIG: &str = "config.json";
pub const PREPROCESSOR: &str = "preprocessor_config.json";
pub const TOKENIZER: &str = "tokenizer.json";
/// Fine-tuning leaves the new data set's statistics here and not in `config.json`.
pub const STATISTICS: &str = "dataset_statistics.json";

/// Llama 2's tokenizer, the largest of these files, has 2 MB.
pub const MAX_JSON_BYTES: u64 = 32_000_000;

pub struct Config {
    /// Complete but for the patch size and the towers, which need the tensors.
    pub card: Card,
    pub towers: Vec<TowerConfig>,
    pub vocabulary: Vocabulary,
}

pub struct TowerConfig {
    pub heads: usize,
    /// `None` is all but the last, as in the published models.
    pub blocks_used: Option<usize>,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

#[derive(Deserialize)]
struct ConfigFile {
    image_sizes: Vec<usize>,
    #[serde(default)]
    image_resize_strategy: Option<String>,
    #[serde(default)]
    n_action_bins: Option<u32>,
    #[serde(default)]
    timm_model_ids: Vec<String>,
    text_config: TextConfig,
    #[serde(default)]
    norm_stats: Option<Statistics>,
    // Ours, for models that are not the published ones.
    prompt_format: Option<PromptFormat>,
    towers: Option<Vec<TowerEntry>>,
}

type Statistics = BTreeMap<String, serde_json::Value>;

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
        let file: ConfigFile = read_json(&path)?;
        let image_size = file.image_size().map_err(invalid)?;
        let language = file.text_config.shape().map_err(invalid)?;
        let towers = file.towers(read_json(&folder.join(PREPROCESSOR))?).map_err(invalid)?;
        let prompt_format = (options.prompt_format.or(file.prompt_format).or(known_format))
            .ok_or(ConvertError::NoPromptFormat)?;

        let tokenizer = folder.join(TOKENIZER);
        let vocabulary = Vocabulary::from_tokenizer_json(&read_text(&tokenizer)?)
            .map_err(|problem| ConvertError::invalid(&tokenizer, problem))?;
        if vocabulary.pieces().iter().any(|piece| piece.contains('\0')) {
            return Err(ConvertError::invalid(&tokenizer, "a token holds a NUL character"));
        }
        if vocabulary.pieces().len() > language.vocabulary {
            return Err(invalid("its vocab_size is less than the tokenizer's".into()));
        }

        let mut all_statistics = file.norm_stats.unwrap_or_default();
        if folder.join(STATISTICS).exists() {
            all_statistics.extend(read_json::<Statistics>(&folder.join(STATISTICS))?);
        }
        let (unnorm_key, statistics) = choose(all_statistics, &options.unnorm_key, &path)?;

        let quant = options.quant;
        let default_tower_quant = if quant.is_quantized() { Level::Q8_0 } else { quant };
        let card = Card {
            name,
            prompt_format,
            quant,
            tower_quant: options.tower_quant.unwrap_or(default_tower_quant),
            image_size,
            patch_size: 0,
            towers: Vec::new(),
            language,
            unnorm_key,
            statistics,
        };
        Ok(Self { card, towers, vocabulary })
    }
}

impl ConfigFile {
    fn image_size(&self) -> Result<usize, String> {
        if let Some(other) = self.image_resize_strategy.as_ref().filter(|s| *s != "resize-naive") {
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

    fn towers(&self, pixels: Preprocessor) -> Result<Vec<TowerConfig>, String> {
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
        let tower =
            |(((heads, blocks_used), mean), std)| TowerConfig { heads, blocks_used, mean, std };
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
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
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

fn choose(
    all: Statistics,
    wanted: &Option<String>,
    path: &Path,
) -> Result<(String, ActionStatistics), ConvertError> {
    let keys: Vec<String> = all.keys().cloned().collect();
    let key = match (wanted, &keys[..]) {
        (_, []) => return Err(ConvertError::invalid(path, "it has no norm_stats")),
        (Some(key), _) if all.contains_key(key) => key.clone(),
        (None, [only]) => only.clone(),
        (Some(key), _) => {
            let problem = format!("the checkpoint has no action statistics for {key:?}");
            return Err(ConvertError::UnnormKey { problem, keys });
        }
        (None, _) => {
            let problem =
                format!("the checkpoint has action statistics for {} data sets", keys.len());
            return Err(ConvertError::UnnormKey { problem, keys });
        }
    };
    let invalid = |problem: String| ConvertError::invalid(path, format!("{key}: {problem}"));
    let statistics = ActionStatistics::deserialize(&all[&key]["action"])
        .map_err(|error| invalid(error.to_string()))?;
    if statistics.q01.iter().zip(&statistics.q99).any(|(low, high)| low > high) {
        return Err(invalid("q01 is above q99".into()));
    }
    Ok((key, statistics))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, ConvertError> {
    serde_json::from_str(&read_text(path)?).map_err(|error| ConvertError::invalid(path, error))
}

fn read_text(path: &Path) -> Result<String, ConvertError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_JSON_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| ConvertError::read(path, cause))?;
    if bytes.len() as u64 > MAX_JSON_BYTES {
        let limit = MAX_JSON_BYTES / 1_000_000;
        return Err(ConvertError::invalid(path, format!("it is over the limit of {limit} MB")));
    }
    let text = str::from_utf8(&bytes).map_err(|error| ConvertError::invalid(path, error))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
