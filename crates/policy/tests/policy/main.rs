//! The prompt, the parser and decoding, with no model.

mod answers;
mod drafts;

use std::path::{Path, PathBuf};

use tendon_model::{ActionStatistics, Vocabulary};

/// Other people's data, which lies beside the repository and not in it.
fn shared(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(name);
    if !path.exists() {
        assert!(std::env::var("TENDON_REQUIRE_SHARED").as_deref() != Ok("1"), "no {path:?}");
        eprintln!("skipped: {path:?} is missing");
    }
    path.exists().then_some(path)
}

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
