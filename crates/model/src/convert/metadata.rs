//! What the headers of a policy and of a Llama say, besides their lists of tensors.

use tendon_ggml::{
    Storage,
    gguf::{Header, Value},
};

use super::{
    layout::Layout,
    write::{Section, list},
};
use crate::{
    LanguageShape,
    file::{CARD_KEY, FORMAT_VERSION, LLAMA_HEADER, MERGES_KEY, PIECES_KEY, VERSION_KEY},
};

/// Only a note: the cache is made as long as the model's prompts and answers need.
const CONTEXT_LENGTH: usize = 2048;

/// A policy's file. Its first header lists all that follows, the second header too.
pub fn policy(layout: &Layout) -> [Section<'_>; 2] {
    let mut inner = llama(&layout.card.language, CONTEXT_LENGTH);
    inner.set("tokenizer.ggml.model", Value::Text("none"));
    let inner = Section::new(inner, &layout.llama);

    let mut header = Header::new("tendon");
    header.set("general.name", Value::Text(&layout.card.name));
    header.set(VERSION_KEY, Value::U32(FORMAT_VERSION));
    header.set(CARD_KEY, Value::Text(&serde_json::to_string(&layout.card).expect("plain data")));
    header.set(PIECES_KEY, Value::Texts(&layout.vocabulary.pieces));
    header.set(MERGES_KEY, Value::Texts(&layout.vocabulary.merges));
    list(&mut header, &layout.own);
    header.add_tensor(LLAMA_HEADER, Storage::BYTES, [inner.header.len(), 1, 1, 1]);
    list(&mut header, &layout.llama);
    [Section { header: header.to_bytes(), tensors: &layout.own }, inner]
}

/// All that llama.cpp needs but the tokenizer.
pub fn llama(shape: &LanguageShape, context: usize) -> Header {
    let mut header = Header::new("llama");
    for (key, value) in [
        ("vocab_size", shape.vocabulary),
        ("context_length", context),
        ("embedding_length", shape.width),
        ("block_count", shape.layers),
        ("feed_forward_length", shape.feed_forward),
        ("attention.head_count", shape.heads),
        ("attention.head_count_kv", shape.kv_heads),
        ("rope.dimension_count", shape.width / shape.heads),
    ] {
        header.set(&format!("llama.{key}"), Value::U32(value as u32));
    }
    header.set("llama.attention.layer_norm_rms_epsilon", Value::F32(shape.rms_epsilon));
    header.set("llama.rope.freq_base", Value::F32(shape.rope_base));
    header
}
