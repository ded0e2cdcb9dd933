//! Converts a SmolVLM checkpoint to the pair of GGUF files that llama.cpp reads.

use std::{collections::HashMap, path::Path};

use serde::Deserialize;
use tendon_ggml::{
    Storage,
    gguf::{Header, Value},
};

use super::{
    ConvertError, Monitor,
    checkpoint::Checkpoint,
    config::TextConfig,
    files::{CONFIG, PREPROCESSOR, TOKENIZER, read_json},
    layout::{Planned, Planner},
    metadata,
    mix::{self, Care},
    write::{self, Section},
};
use crate::{LanguageShape, Level, chat::ChatFiles, vocabulary::Merge};

const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
/// The files other than the weights.
pub const DESCRIPTIONS: [&str; 4] = [CONFIG, PREPROCESSOR, TOKENIZER, TOKENIZER_CONFIG];
const VISION: &str = "model.vision_model";
/// llama.cpp's kinds of token.
const NORMAL: i32 = 1;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

#[derive(Deserialize)]
struct Config {
    scale_factor: usize,
    text_config: TextConfig,
    vision_config: VisionConfig,
}

#[derive(Deserialize)]
struct VisionConfig {
    image_size: usize,
    num_attention_heads: Option<usize>,
    layer_norm_eps: Option<f32>,
}

#[derive(Deserialize)]
struct Preprocessor {
    image_mean: [f32; 3],
    image_std: [f32; 3],
    size: Edge,
}

#[derive(Deserialize)]
struct Edge {
    longest_edge: u32,
}

#[derive(Deserialize)]
struct Tokenizer {
    model: Pairs,
    added_tokens: Vec<AddedToken>,
}

#[derive(Deserialize)]
struct Pairs {
    vocab: HashMap<String, usize>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
    special: bool,
}

#[derive(Deserialize)]
struct TokenizerConfig {
    chat_template: Option<String>,
}

/// Refuses any other family of model. It needs only `config.json`.
pub fn check_family(folder: &Path) -> Result<(), ConvertError> {
    let path = folder.join(CONFIG);
    match read_json::<serde_json::Value>(&path)?["model_type"].as_str() {
        Some("idefics3" | "smolvlm") => Ok(()),
        _ => Err(ConvertError::invalid(
            &path,
            "only SmolVLM is converted for a planner; for another model, \
             give its GGUF and mmproj files, or a repository that has them",
        )),
    }
}

/// Writes both files. The model's comes last, so that it never lacks its mmproj.
pub fn convert(
    folder: &Path,
    out: &ChatFiles,
    level: Level,
    monitor: &Monitor,
) -> Result<(), ConvertError> {
    check_family(folder)?;
    let path = folder.join(CONFIG);
    let config: Config = read_json(&path)?;
    let shape = config.text_config.shape().map_err(|why| ConvertError::invalid(&path, why))?;
    let checkpoint = Checkpoint::open(folder)?;

    let mut language = Planner { checkpoint: &checkpoint, level, tensors: Vec::new() };
    language.language(&shape, "model.text_model", "lm_head.weight")?;
    let context = config.text_config.max_position_embeddings;
    let mut language_header = metadata::llama(&shape, context);
    describe_tokenizer(&mut language_header, folder, &shape)?;

    let level = mix::tower_level(level);
    let mut vision = Planner { checkpoint: &checkpoint, level, tensors: Vec::new() };
    let vision_header = plan_encoder(&mut vision, &config, folder, shape.width)?;

    write::gguf(&[Section::new(vision_header, &vision.tensors)], &out.mmproj, monitor)?;
    write::gguf(&[Section::new(language_header, &language.tensors)], &out.model, monitor)
}

fn describe_tokenizer(
    header: &mut Header,
    folder: &Path,
    shape: &LanguageShape,
) -> Result<(), ConvertError> {
    let path = folder.join(TOKENIZER);
    let invalid = |problem: &str| ConvertError::invalid(&path, problem);
    let Tokenizer { model, added_tokens } = read_json(&path)?;
    if model.vocab.len() + added_tokens.len() < shape.vocabulary {
        return Err(invalid("it has fewer tokens than the model"));
    }
    let mut pieces = vec![String::new(); shape.vocabulary];
    let mut kinds = vec![NORMAL; shape.vocabulary];
    let added = added_tokens
        .into_iter()
        .map(|token| (token.content, token.id, if token.special { CONTROL } else { USER_DEFINED }));
    let ordinary = model.vocab.into_iter().map(|(piece, id)| (piece, id, NORMAL));
    for (piece, id, kind) in ordinary.chain(added) {
        *pieces.get_mut(id).ok_or_else(|| invalid("it has more tokens than the model"))? = piece;
        kinds[id] = kind;
    }
    let merges: Vec<_> = model.merges.into_iter().map(Merge::joined).collect();
    let named: TokenizerConfig = read_json(&folder.join(TOKENIZER_CONFIG))?;
    let template = named.chat_template.unwrap_or_else(|| "smolvlm".into());
    if pieces.iter().chain(&merges).chain([&template]).any(|t| t.is_empty() || t.contains('\0')) {
        return Err(invalid("a token is missing, or holds a NUL character"));
    }
    for (key, piece) in [("bos", "<|im_start|>"), ("eos", "<end_of_utterance>")] {
        let id = pieces.iter().position(|known| known == piece);
        let id = id.ok_or_else(|| invalid("it is not SmolVLM's tokenizer"))?;
        header.set(&format!("tokenizer.ggml.{key}_token_id"), Value::U32(id as u32));
    }
    header.set("tokenizer.ggml.model", Value::Text("gpt2"));
    header.set("tokenizer.ggml.pre", Value::Text("smollm"));
    header.set("tokenizer.ggml.tokens", Value::Texts(&pieces));
    header.set("tokenizer.ggml.token_type", Value::I32s(&kinds));
    header.set("tokenizer.ggml.merges", Value::Texts(&merges));
    header.set("tokenizer.ggml.add_bos_token", Value::Bool(false));
    header.set("tokenizer.chat_template", Value::Text(&template));
    Ok(())
}

/// Plans the mmproj's tensors, and returns its header.
fn plan_encoder(
    plan: &mut Planner,
    config: &Config,
    folder: &Path,
    language_width: usize,
) -> Result<Header, ConvertError> {
    let checkpoint = plan.checkpoint;
    let vision = &config.vision_config;
    let kernel = format!("{VISION}.embeddings.patch_embedding");
    let width = checkpoint.size(&format!("{kernel}.weight"), 0)?;
    let patch = checkpoint.size(&format!("{kernel}.weight"), 2)?;
    let layer = |layer: usize| format!("{VISION}.encoder.layers.{layer}");
    let hidden = checkpoint.size(&format!("{}.mlp.fc1.weight", layer(0)), 0)?;
    let layers = (0..).take_while(|&n| checkpoint.has(&format!("{}.mlp.fc1.bias", layer(n))));
    let layers = layers.count();
    let heads = vision.num_attention_heads.unwrap_or(16);
    if !width.is_multiple_of(heads) || vision.image_size > 4096 || config.scale_factor > 64 {
        let problem = "the sizes in vision_config do not fit together";
        return Err(ConvertError::invalid(&folder.join(CONFIG), problem));
    }

    let source = checkpoint.tensor(&format!("{kernel}.weight"), &[width, 3, patch, patch])?;
    let mut kernels = Planned::new("v.patch_embd.weight".into(), source, patch, Storage::F32);
    kernels.dimensions = Some([patch, patch, 3, width]);
    plan.tensors.push(kernels);
    plan.floats(format!("{kernel}.bias"), "v.patch_embd.bias".into(), &[width])?;
    let positions = format!("{VISION}.embeddings.position_embedding.weight");
    let patches = (vision.image_size / patch).pow(2);
    plan.floats(positions, "v.position_embd.weight".into(), &[patches, width])?;
    let mut norms = vec![(format!("{VISION}.post_layernorm"), "v.post_ln".to_owned())];
    for index in 0..layers {
        let (from, to) = (layer(index), format!("v.blk.{index}"));
        norms.extend([1, 2].map(|n| (format!("{from}.layer_norm{n}"), format!("{to}.ln{n}"))));
        for (theirs, ours, shape) in [
            ("self_attn.q_proj", "attn_q", [width, width]),
            ("self_attn.k_proj", "attn_k", [width, width]),
            ("self_attn.v_proj", "attn_v", [width, width]),
            ("self_attn.out_proj", "attn_out", [width, width]),
            ("mlp.fc1", "ffn_up", [hidden, width]),
            ("mlp.fc2", "ffn_down", [width, hidden]),
        ] {
            // The padding of one layer's outputs meets that of the next one's inputs.
            let rows = if ours == "ffn_up" { Planner::padded(hidden) } else { width };
            plan.linear(&format!("{from}.{theirs}"), &format!("{to}.{ours}"), shape, rows)?;
        }
    }
    for (from, to) in norms {
        plan.norm(&from, &to, width)?;
    }
    let connector = "model.connector.modality_projection.proj.weight";
    let merged = [language_width, width * config.scale_factor.pow(2)];
    plan.matrix(connector, "mm.model.fc.weight".into(), merged, Care::Usual)?;

    let pixels: Preprocessor = read_json(&folder.join(PREPROCESSOR))?;
    let mut header = Header::new("clip");
    header.set("clip.projector_type", Value::Text("idefics3"));
    header.set("clip.has_vision_encoder", Value::Bool(true));
    header.set("clip.use_gelu", Value::Bool(true));
    for (key, value) in [
        ("image_size", vision.image_size),
        ("preproc_image_size", pixels.size.longest_edge as usize),
        ("patch_size", patch),
        ("embedding_length", width),
        ("feed_forward_length", Planner::padded(hidden)),
        ("block_count", layers),
        ("attention.head_count", heads),
        ("projection_dim", language_width),
        ("projector.scale_factor", config.scale_factor),
    ] {
        header.set(&format!("clip.vision.{key}"), Value::U32(value as u32));
    }
    let epsilon = vision.layer_norm_eps.unwrap_or(1e-6);
    header.set("clip.vision.attention.layer_norm_epsilon", Value::F32(epsilon));
    header.set("clip.vision.image_mean", Value::F32s(&pixels.image_mean));
    header.set("clip.vision.image_std", Value::F32s(&pixels.image_std));
    Ok(header)
}
