//! Llama 2's kind of tokenizer: ranked merges, with bytes for what the pieces lack.
//!
//! llama.cpp's own merges by piece score, which agrees with `tokenizer.json` only for some
//! vocabularies, and it would have to be loaded by the process that holds the arm.

use std::{collections::HashMap, ops::Range};

use serde::Deserialize;

/// A token id.
pub type Token = u32;

/// Begins every prompt.
pub const BOS: Token = 1;
/// Ends an answer.
pub const EOS: Token = 2;
/// How many of the last ids stand for action values.
pub const ACTION_BINS: u32 = 256;

const BYTES: Range<Token> = 3..259;
const SPACE: char = '▁';

/// Turns text into token ids and back.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    /// In id order.
    pub pieces: Vec<String>,
    /// In order of priority.
    pub merges: Vec<String>,
    characters: HashMap<char, Token>,
    /// For two neighbours, the rank of their merge and its result.
    pairs: HashMap<(Token, Token), (usize, Token)>,
}

/// A merge in either of the forms that `tokenizer.json` has had.
#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Merge {
    Joined(String),
    Pair(String, String),
}

impl Merge {
    pub fn joined(self) -> String {
        match self {
            Self::Joined(both) => both,
            Self::Pair(left, right) => format!("{left} {right}"),
        }
    }
}

impl Vocabulary {
    /// Takes the pieces in id order, and the merges (`"left right"`) in order of priority.
    pub fn new(pieces: Vec<String>, merges: Vec<String>) -> Result<Self, String> {
        if pieces.len() < (BYTES.end + ACTION_BINS) as usize {
            return Err(format!("{} tokens are too few for bytes and actions", pieces.len()));
        }
        for (byte, id) in BYTES.enumerate() {
            if pieces[id as usize] != format!("<0x{byte:02X}>") {
                return Err(format!("token {id} is not byte {byte}, as it is in Llama 2"));
            }
        }
        let ids: HashMap<&str, Token> = pieces.iter().map(String::as_str).zip(0..).collect();
        let mut pairs = HashMap::with_capacity(merges.len());
        for (rank, merge) in merges.iter().enumerate() {
            let known = merge.split_once(' ').and_then(|(left, right)| {
                let joined = ids.get(format!("{left}{right}").as_str())?;
                Some(((*ids.get(left)?, *ids.get(right)?), *joined))
            });
            let (pair, joined) = known.ok_or_else(|| format!("merge {merge:?} has no token"))?;
            pairs.entry(pair).or_insert((rank, joined));
        }
        let characters =
            ids.iter().filter_map(|(piece, &id)| Some((piece.parse().ok()?, id))).collect();
        Ok(Self { pieces, merges, characters, pairs })
    }

    /// Reads the hub's `tokenizer.json`.
    pub fn from_tokenizer_json(json: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct File {
            model: Model,
        }
        #[derive(Deserialize)]
        struct Model {
            byte_fallback: bool,
            vocab: HashMap<String, usize>,
            merges: Vec<Merge>,
        }

        let File { model } = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if !model.byte_fallback {
            return Err("it has no byte fallback, so it is not Llama 2's kind".into());
        }
        let mut pieces: Vec<_> = model.vocab.into_iter().map(|(piece, id)| (id, piece)).collect();
        pieces.sort_unstable();
        if let Some(gap) = pieces.iter().enumerate().position(|(index, (id, _))| index != *id) {
            return Err(format!("token id {gap} is missing or used twice"));
        }
        let merges = model.merges.into_iter().map(Merge::joined);
        Self::new(pieces.into_iter().map(|(_, piece)| piece).collect(), merges.collect())
    }

    /// The ids that stand for action values.
    pub fn action_tokens(&self) -> Range<Token> {
        let end = self.pieces.len() as Token;
        end - ACTION_BINS..end
    }

    /// Tokenizes plain text, with Llama's leading space and without BOS. A typed `</s>` stays text.
    pub fn encode(&self, text: &str) -> Vec<Token> {
        if text.is_empty() { Vec::new() } else { self.encode_continuation(&format!(" {text}")) }
    }

    /// Tokenizes text that follows other text, so with no leading space.
    pub fn encode_continuation(&self, text: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        for character in text.chars().map(|c| if c == ' ' { SPACE } else { c }) {
            match self.characters.get(&character) {
                Some(&id) => tokens.push(id),
                None => tokens
                    .extend(character.to_string().bytes().map(|b| BYTES.start + Token::from(b))),
            }
        }
        while let Some((_, at, joined)) = self.best_merge(&tokens) {
            tokens[at] = joined;
            tokens.remove(at + 1);
        }
        tokens
    }

    fn best_merge(&self, tokens: &[Token]) -> Option<(usize, usize, Token)> {
        let merge_at = |(at, pair): (usize, &[Token])| {
            self.pairs.get(&(pair[0], pair[1])).map(|&(rank, joined)| (rank, at, joined))
        };
        tokens.windows(2).enumerate().filter_map(merge_at).min()
    }

    /// The bytes that a token prints as. EOS has none; an id without text shows its number.
    pub fn bytes(&self, token: Token) -> Vec<u8> {
        match self.pieces.get(token as usize) {
            _ if token == EOS => Vec::new(),
            _ if BYTES.contains(&token) => vec![(token - BYTES.start) as u8],
            Some(piece) => piece.replace(SPACE, " ").into_bytes(),
            None => format!("<{token}>").into_bytes(),
        }
    }

    /// The text of some tokens. It can hold any character, control characters too.
    pub fn decode(&self, tokens: &[Token]) -> String {
        let bytes: Vec<u8> = tokens.iter().flat_map(|&token| self.bytes(token)).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
