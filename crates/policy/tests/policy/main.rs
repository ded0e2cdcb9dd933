//! The prompt, the parser and decoding, with no model.

mod answers;
mod drafts;
#[cfg(feature = "local")]
mod kernels;
#[path = "../../../../tests/support/shared.rs"]
mod shared;

use shared::shared;
use tendon_model::{ActionStatistics, Vocabulary};

fn llama_vocabulary() -> Option<Vocabulary> {
    let json = std::fs::read_to_string(shared("model/openvla-7b/tokenizer.json")?).unwrap();
    Some(Vocabulary::from_tokenizer_json(&json).unwrap())
}

/// Spells everything in bytes, but has Llama 2's ids for `;` and the actions.
fn byte_vocabulary() -> Vocabulary {
    let piece = |id: u32| match id {
        3..259 => format!("<0x{:02X}>", id - 3),
        259 => "▁".into(),
        29936 => ";".into(),
        _ => format!("<piece {id}>"),
    };
    Vocabulary::new((0..32000).map(piece).collect(), Vec::new()).unwrap()
}

fn statistics() -> ActionStatistics {
    serde_json::from_str(include_str!("../data/bridge_stats.json")).unwrap()
}
