//! The strict answer parser: lenient about spacing and nothing else.
//!
//! Actions are read as token ids. Their tokens print as ordinary characters, and tokenizing that
//! text again would change them.

use serde::{Deserialize, Serialize};
use tendon_model::{ActionStatistics, EOS, PromptFormat, Token, Vocabulary};

use crate::{
    Movement,
    actions::{Action, ActionScale},
};

const PLAN_SECTIONS: [&str; 4] = ["REASONING", "SUBTASK", "NEXT GRIPPER", "MOVEMENT"];
const POLICIES: &[u8] = b"POLICIES:";

/// A whole, well-formed answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// At least one: dx, dy, dz, droll, dpitch, dyaw and the gripper, for 0.2 s each.
    pub actions: Vec<Action>,
    /// `None` from OpenVLA, which does not reason.
    pub plan: Option<Plan>,
}

/// What the model says before its actions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Why it does this subtask.
    pub reasoning: String,
    /// What it is doing now.
    pub subtask: String,
    /// Where the gripper should then be, in the 224×224 image.
    pub next_gripper: [i32; 2],
    /// How it will get there.
    pub movement: Movement,
}

impl Plan {
    /// Its movement in short.
    pub fn movement_words(&self) -> String {
        self.movement.to_string()
    }
}

/// Why an answer gives no actions. There is no harmless stand-in, so the arm stops.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum ParseFailure {
    #[error("the answer was cut off after {tokens} tokens")]
    CutOff { tokens: usize },
    #[error("the answer ended without a POLICIES section")]
    NoPolicies,
    #[error("action {action} has {tokens} tokens, not 7")]
    ActionLength { action: usize, tokens: usize },
    #[error("action {action} holds token {token}, which is not an action token")]
    NotActionToken { action: usize, token: Token },
    #[error("the answer's {section} section is missing or malformed")]
    BadPlan { section: String },
}

impl ParseFailure {
    /// The failure's name in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::CutOff { .. } => "cut_off",
            Self::NoPolicies => "no_policies",
            Self::ActionLength { .. } => "action_length",
            Self::NotActionToken { .. } => "not_action_token",
            Self::BadPlan { .. } => "bad_plan",
        }
    }
}

/// Reads one model's answers.
pub struct Parser<'v> {
    vocabulary: &'v Vocabulary,
    format: PromptFormat,
    scale: ActionScale,
}

impl<'v> Parser<'v> {
    /// For a model with this vocabulary, format and statistics.
    pub fn new(
        vocabulary: &'v Vocabulary,
        format: PromptFormat,
        statistics: &ActionStatistics,
    ) -> Self {
        let scale =
            ActionScale { tokens: vocabulary.action_tokens(), statistics: statistics.clone() };
        Self { vocabulary, format, scale }
    }

    /// The scale of its actions.
    pub fn scale(&self) -> &ActionScale {
        &self.scale
    }

    /// Parses an answer's tokens, EOS included if the model wrote it.
    pub fn parse(&self, tokens: &[Token]) -> Result<Answer, ParseFailure> {
        let cut_off = ParseFailure::CutOff { tokens: tokens.len() };
        let ended = tokens.strip_suffix(&[EOS]);
        if self.format == PromptFormat::OpenVla {
            // It is stopped after seven tokens, so needs no EOS.
            let tokens = ended.or((tokens.len() >= 7).then_some(tokens)).ok_or(cut_off)?;
            return Ok(Answer { actions: vec![self.action(1, tokens)?], plan: None });
        }
        let tokens = ended.ok_or(cut_off)?;
        let (plan, actions) =
            tokens.split_at(self.plan_length(tokens).ok_or(ParseFailure::NoPolicies)?);
        let is_separator =
            |token: &Token| self.text_of(*token).is_some_and(|text| text.trim_ascii() == b";");
        let actions = (actions.split(is_separator).zip(1..))
            .map(|(action, number)| self.action(number, self.trim(action)))
            .collect::<Result<_, _>>()?;
        Ok(Answer { actions, plan: Some(self.plan(plan)?) })
    }

    /// How many tokens come before the actions: up to a line `POLICIES:` and the spacing after it.
    pub fn plan_length(&self, tokens: &[Token]) -> Option<usize> {
        let header = self.end_of_header(tokens, POLICIES)?;
        Some(header + tokens[header..].iter().take_while(|&&token| self.is_space(token)).count())
    }

    /// How many tokens it takes to reach the end of a header that starts a line.
    fn end_of_header(&self, tokens: &[Token], header: &[u8]) -> Option<usize> {
        let mut text = Vec::new();
        let last = tokens.iter().position(|&token| {
            text.extend(self.vocabulary.bytes(token));
            text.trim_ascii_end().strip_suffix(header).is_some_and(starts_line)
        });
        Some(last? + 1)
    }

    fn action(&self, action: usize, tokens: &[Token]) -> Result<Action, ParseFailure> {
        if let Some(&token) = tokens.iter().find(|token| !self.scale.tokens.contains(token)) {
            return Err(ParseFailure::NotActionToken { action, token });
        }
        let wrong_length = |_| ParseFailure::ActionLength { action, tokens: tokens.len() };
        Ok(self.scale.decode(tokens.try_into().map_err(wrong_length)?))
    }

    /// Reads the tokens that `plan_length` counted.
    fn plan(&self, tokens: &[Token]) -> Result<Plan, ParseFailure> {
        let bad = |index: usize| ParseFailure::BadPlan { section: PLAN_SECTIONS[index].into() };
        let text = self.vocabulary.decode(tokens);
        let mut rest = &text[..text.trim_ascii_end().len() - POLICIES.len()];
        // What comes before each header: nothing, then each section's body.
        let mut before = [""; 4];
        for (index, section) in PLAN_SECTIONS.iter().enumerate() {
            let header = format!("{section}:");
            let mut starts = rest.match_indices(&header).map(|(at, _)| at);
            let at = starts.find(|&at| starts_line(&rest.as_bytes()[..at])).ok_or(bad(index))?;
            (before[index], rest) = (rest[..at].trim(), &rest[at + header.len()..]);
        }
        let [preamble, reasoning, subtask, pixel] = before;
        if !preamble.is_empty() || reasoning.is_empty() {
            return Err(bad(0));
        }
        if subtask.is_empty() {
            return Err(bad(1));
        }
        Ok(Plan {
            reasoning: reasoning.into(),
            subtask: subtask.into(),
            next_gripper: parse_pixel(pixel).ok_or(bad(2))?,
            movement: Movement::parse(rest)
                .or_else(|| self.movement_tokens(tokens))
                .ok_or(bad(3))?,
        })
    }

    fn movement_tokens(&self, plan: &[Token]) -> Option<Movement> {
        let body = self.trim(&plan[self.end_of_header(plan, b"MOVEMENT:")?..]);
        let (&token_ids, rest) = body.split_first_chunk()?;
        let whole = token_ids.iter().all(|token| self.scale.tokens.contains(token))
            && self.vocabulary.decode(rest).trim().as_bytes() == POLICIES;
        whole.then_some(Movement::Tokens { token_ids })
    }

    /// A token's text, unless it is an action token, whatever that prints as.
    fn text_of(&self, token: Token) -> Option<Vec<u8>> {
        (!self.scale.tokens.contains(&token)).then(|| self.vocabulary.bytes(token))
    }

    fn is_space(&self, token: Token) -> bool {
        self.text_of(token).is_some_and(|text| !text.is_empty() && text.trim_ascii().is_empty())
    }

    fn trim<'t>(&self, tokens: &'t [Token]) -> &'t [Token] {
        let solid = |token: &Token| !self.is_space(*token);
        let end = tokens.iter().rposition(solid).map_or(0, |last| last + 1);
        &tokens[tokens.iter().position(solid).unwrap_or(0)..end]
    }
}

/// Whether only blanks lie between the last line break and the end of `before`.
fn starts_line(before: &[u8]) -> bool {
    before.iter().rev().take_while(|&&byte| byte != b'\n').all(u8::is_ascii_whitespace)
}

fn parse_pixel(text: &str) -> Option<[i32; 2]> {
    let (x, y) = text.strip_prefix('[')?.strip_suffix(']')?.split_once(',')?;
    Some([x.trim().parse().ok()?, y.trim().parse().ok()?])
}
