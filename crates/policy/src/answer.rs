//! The strict answer parser: an answer has its model's layout, and each section can be read.
//!
//! Actions are read as token ids. Their tokens print as ordinary characters, and tokenizing that
//! text again would change them.

use std::fmt;

use serde::{Deserialize, Serialize};
use tendon_model::{
    ActionStatistics, AnswerLayout, Dialect, EOS, PromptFormat, Section, Token, Vocabulary,
};
use tendon_types::Action;

use crate::{Movement, actions::ActionScale, ecot};

const POLICIES: &[u8] = b"POLICIES:";

/// A whole, well-formed answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// At least one: dx, dy, dz, droll, dpitch, dyaw and the gripper, for 0.2 s each.
    pub actions: Vec<Action>,
    /// `None` from a model that writes only actions.
    pub plan: Option<Plan>,
}

/// What the model says before its actions. What its layout lacks is empty, or `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Why it does this subtask.
    pub reasoning: String,
    /// What it is doing now.
    pub subtask: String,
    /// Where the gripper should then be, in the 224×224 image.
    pub next_gripper: Option<[i32; 2]>,
    /// How it will get there.
    pub movement: Option<Movement>,
}

impl Plan {
    /// Its movement in short.
    pub fn movement_words(&self) -> String {
        self.movement.as_ref().map(Movement::to_string).unwrap_or_default()
    }
}

/// Why an answer gives no actions. There is no harmless stand-in, so the arm stops.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum ParseFailure {
    #[error("the answer was cut off after {tokens} tokens")]
    CutOff { tokens: usize },
    #[error("the answer ended without a POLICIES section, or ECoT's ACTION")]
    NoPolicies,
    #[error("action {action} has {tokens} tokens, not 7")]
    ActionLength { action: usize, tokens: usize },
    #[error("action {action} holds token {token}, which is not an action token")]
    NotActionToken { action: usize, token: Token },
    #[error("{}", match layout {
        Some(layout) => layout.to_string(),
        None => format!("the answer's {section} section is malformed"),
    })]
    BadPlan { section: String, layout: Option<WrongLayout> },
}

/// An answer has other sections than its model should write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct WrongLayout {
    pub seen: Vec<Section>,
    pub expected: AnswerLayout,
}

impl fmt::Display for WrongLayout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headers = |sections: &[Section]| {
            let headers = sections.iter().map(|section| section.header()).chain(["POLICIES"]);
            headers.collect::<Vec<_>>().join(", ")
        };
        let Self { seen, expected } = self;
        let fitting = AnswerLayout::ALL.iter().filter(|layout| layout.sections() == seen);
        let names = fitting.map(AnswerLayout::to_string).collect::<Vec<_>>().join(" or ");
        let (found, wanted) = (headers(seen), headers(expected.sections()));
        if names.is_empty() {
            return write!(
                formatter,
                "the answer's sections ({found}) are neither its model's layout {expected} \
                 ({wanted}) nor any other that Emma-X is trained on; check the model's file"
            );
        }
        write!(
            formatter,
            "the answer has the layout {names} ({found}), not {expected} ({wanted}); if the model \
             was trained so, give --answer-layout {names}, here or to `tendon model convert`"
        )
    }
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
    pub(crate) vocabulary: &'v Vocabulary,
    pub(crate) dialect: Dialect,
    /// The scale of its actions.
    pub scale: ActionScale,
}

impl<'v> Parser<'v> {
    /// For a model with this vocabulary, dialect and statistics.
    pub fn new(
        vocabulary: &'v Vocabulary,
        dialect: impl Into<Dialect>,
        statistics: &ActionStatistics,
    ) -> Self {
        let scale =
            ActionScale { tokens: vocabulary.action_tokens(), statistics: statistics.clone() };
        Self { vocabulary, dialect: dialect.into(), scale }
    }

    /// For the model in this file.
    #[cfg(feature = "local")]
    pub(crate) fn of(file: &'v tendon_model::ModelFile) -> Self {
        Self::new(&file.vocabulary, file.card.dialect(), &file.card.statistics)
    }

    /// Parses an answer's tokens, EOS included if the model wrote it.
    pub fn parse(&self, tokens: &[Token]) -> Result<Answer, ParseFailure> {
        let cut_off = ParseFailure::CutOff { tokens: tokens.len() };
        let ended = tokens.strip_suffix(&[EOS]);
        if self.dialect.format == PromptFormat::OpenVla {
            // It is stopped after seven tokens, so needs no EOS.
            let tokens = ended.or((tokens.len() >= 7).then_some(tokens)).ok_or(cut_off)?;
            return Ok(Answer { actions: vec![self.action(1, tokens)?], plan: None });
        }
        let tokens = ended.ok_or(cut_off)?;
        let (plan, actions) =
            tokens.split_at(self.plan_length(tokens).ok_or(ParseFailure::NoPolicies)?);
        if self.dialect.format == PromptFormat::Ecot {
            let [reasoning, subtask] = ecot::reasoning_and_subtask(&self.vocabulary.decode(plan));
            let plan = Some(Plan { reasoning, subtask, ..Plan::default() });
            return Ok(Answer { actions: vec![self.action(1, actions)?], plan });
        }
        let is_separator =
            |token: &Token| self.text_of(*token).is_some_and(|text| text.trim_ascii() == b";");
        let actions = (actions.split(is_separator).zip(1..))
            .map(|(action, number)| self.action(number, self.trim(action)))
            .collect::<Result<_, _>>()?;
        Ok(Answer { actions, plan: self.plan(plan)? })
    }

    /// How many tokens come before the actions: up to their header, and the spacing after it.
    pub fn plan_length(&self, tokens: &[Token]) -> Option<usize> {
        let header = match self.dialect.format {
            PromptFormat::Ecot => self.end_of(tokens, ecot::ACTION.as_bytes(), |_| true)?,
            _ => self.end_of(tokens, POLICIES, starts_line)?,
        };
        Some(header + tokens[header..].iter().take_while(|&&token| self.is_space(token)).count())
    }

    /// How many tokens it takes to reach the end of a header, where the text before it `fits`.
    fn end_of(&self, tokens: &[Token], header: &[u8], fits: fn(&[u8]) -> bool) -> Option<usize> {
        let mut text = Vec::new();
        let last = tokens.iter().position(|&token| {
            text.extend(self.vocabulary.bytes(token));
            text.trim_ascii_end().strip_suffix(header).is_some_and(fits)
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
    fn plan(&self, tokens: &[Token]) -> Result<Option<Plan>, ParseFailure> {
        let text = self.vocabulary.decode(tokens);
        let (preamble, bodies) = split(&text[..text.trim_ascii_end().len() - POLICIES.len()]);
        let seen: Vec<_> = bodies.iter().map(|(section, _)| *section).collect();
        self.check_layout(&seen)?;
        let malformed = |name: &str| ParseFailure::BadPlan { section: name.into(), layout: None };
        if !preamble.is_empty() {
            return Err(malformed(seen.first().map_or("POLICIES", |section| section.header())));
        }
        let mut plan = Plan::default();
        for (section, body) in bodies {
            let bad = malformed(section.header());
            match section {
                _ if body.is_empty() => return Err(bad),
                Section::Reasoning => plan.reasoning = body.into(),
                Section::Subtask => plan.subtask = body.into(),
                Section::NextGripper => plan.next_gripper = Some(parse_pixel(body).ok_or(bad)?),
                Section::Movement => {
                    let movement = Movement::parse(body).or_else(|| self.movement_tokens(tokens));
                    plan.movement = Some(movement.ok_or(bad)?);
                }
            }
        }
        Ok((!seen.is_empty()).then_some(plan))
    }

    fn check_layout(&self, seen: &[Section]) -> Result<(), ParseFailure> {
        let expected = self.dialect.layout;
        let wanted = expected.sections();
        let missing = wanted.iter().find(|section| !seen.contains(section));
        let misplaced = (0..seen.len()).find(|&at| wanted.get(at) != Some(&seen[at]));
        missing.or(misplaced.map(|at| &seen[at])).map_or(Ok(()), |section| {
            let layout = Some(WrongLayout { seen: seen.into(), expected });
            Err(ParseFailure::BadPlan { section: section.header().into(), layout })
        })
    }

    fn movement_tokens(&self, plan: &[Token]) -> Option<Movement> {
        let body = self.trim(&plan[self.end_of(plan, b"MOVEMENT:", starts_line)?..]);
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

/// What comes before any header, then each section with its body, in the text's order.
fn split(mut text: &str) -> (&str, Vec<(Section, &str)>) {
    let start_of = |&section: &Section| {
        let header = format!("{}:", section.header());
        let mut starts = text.match_indices(&header).map(|(at, _)| at);
        Some((starts.find(|&at| starts_line(&text.as_bytes()[..at]))?, section))
    };
    let mut starts: Vec<_> = AnswerLayout::PredAll.sections().iter().filter_map(start_of).collect();
    starts.sort_by_key(|(at, _)| *at);
    let mut bodies = Vec::new();
    for (at, section) in starts.into_iter().rev() {
        bodies.insert(0, (section, text[at + section.header().len() + 1..].trim()));
        text = &text[..at];
    }
    (text.trim(), bodies)
}

/// Whether only blanks lie between the last line break and the end of `before`.
fn starts_line(before: &[u8]) -> bool {
    before.iter().rev().take_while(|&&byte| byte != b'\n').all(u8::is_ascii_whitespace)
}

fn parse_pixel(text: &str) -> Option<[i32; 2]> {
    let (x, y) = text.strip_prefix('[')?.strip_suffix(']')?.split_once(',')?;
    Some([x.trim().parse().ok()?, y.trim().parse().ok()?])
}
