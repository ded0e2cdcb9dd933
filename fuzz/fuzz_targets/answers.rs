//! Edits to a sound answer, token by token. What parses must be whole and in range.
#![no_main]

use std::sync::LazyLock;

use tendon_model::{ActionStatistics, AnswerLayout, Dialect, EOS, PromptFormat, Token, Vocabulary};
use tendon_policy::Parser;

const PLAN: &str = "REASONING: Far.\nSUBTASK: Reach\n\nNEXT GRIPPER: [89, 70]\n\nMOVEMENT:\n\
    move forward 36 steps; move left 115 steps; move downward 85 steps; roll downward 2 steps; \
    pitch downward 0 steps; yaw clockwise 22 steps; open gripper;\n\nPOLICIES:\n";
/// Three special tokens, 256 bytes, a space and 256 actions.
const TOKENS: Token = 516;

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let piece = |id| match id {
        3..259 => format!("<0x{:02X}>", id - 3),
        259 => "▁".into(),
        _ => format!("<{id}>"),
    };
    Vocabulary::new((0..TOKENS).map(piece).collect(), Vec::new()).unwrap()
});
static STATISTICS: LazyLock<ActionStatistics> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../crates/policy/tests/data/bridge_stats.json")).unwrap()
});
static SOUND: LazyLock<Vec<Token>> =
    LazyLock::new(|| [VOCABULARY.encode(PLAN), vec![400; 7], vec![EOS]].concat());

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let mut tokens = SOUND.clone();
    for &[kind, place, low, high] in edits.as_chunks().0 {
        // Some ids lie past the vocabulary, as padding rows do.
        let token = u16::from_le_bytes([low, high]) as Token % (TOKENS + 8);
        let place = usize::from(place).min(tokens.len());
        let end = (place + usize::from(low)).min(tokens.len());
        match kind % 4 {
            0 => tokens.insert(place, token),
            1 => drop(tokens.splice(place..(place + 1).min(tokens.len()), [token])),
            2 => drop(tokens.drain(place..end)),
            _ if tokens.len() < 1024 => {
                drop(tokens.splice(place..place, tokens[place..end].to_vec()))
            }
            _ => {}
        }
    }
    let emma_x = AnswerLayout::ALL.map(|layout| Dialect { layout, ..PromptFormat::EmmaX.into() });
    for dialect in emma_x.into_iter().chain([PromptFormat::OpenVla.into()]) {
        let Ok(answer) = Parser::new(&VOCABULARY, dialect, &STATISTICS).parse(&tokens) else {
            continue;
        };
        assert!(
            !answer.actions.is_empty()
                && answer
                    .actions
                    .iter()
                    .flat_map(|action| action.0)
                    .all(|value| value.abs() <= 1.0)
        );
        if dialect.format == PromptFormat::EmmaX {
            assert_eq!(tokens.last(), Some(&EOS));
            assert_eq!(answer.plan.is_none(), dialect.layout.sections().is_empty());
        }
    }
});
