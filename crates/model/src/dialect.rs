//! How a model was trained to be asked, and how it answers.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de};

use crate::Head;

/// The kinds of model. Their checkpoints look the same, so this is never guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PromptFormat {
    /// Reasons in text, then writes its actions.
    #[serde(rename = "emma-x")]
    EmmaX,
    /// Writes seven action tokens and nothing else.
    #[serde(rename = "openvla")]
    OpenVla,
    /// Embodied chain of thought: reasons in tagged sections, then writes one action.
    #[serde(rename = "ecot")]
    Ecot,
}

/// Which sections come before an Emma-X model's actions. Each has the name of its `data_mix` in
/// the training code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum AnswerLayout {
    #[default]
    PredAll,
    NoMovement,
    NoPosition,
    NoReason,
    MovementPolicy,
    ActionPolicyOnly,
    /// As `ActionPolicyOnly`, from a prompt without the gripper's line.
    #[serde(rename = "openvla")]
    OpenVla,
}

/// A part of an answer before its actions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Section {
    Reasoning,
    Subtask,
    NextGripper,
    Movement,
}

/// The point whose pixel a model's prompt holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GripperPoint {
    /// Between the fingertips.
    #[default]
    Fingertips,
    /// The coloured ball on the hand.
    Marker,
    /// The prompt has no pixel.
    None,
}

/// All that the words of a prompt and of an answer depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Dialect {
    pub format: PromptFormat,
    pub layout: AnswerLayout,
    pub gripper_point: GripperPoint,
    pub lower_case: bool,
}

/// What a user says of a model, in place of what its checkpoint or its card says.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct DialectChoice {
    pub answer_layout: Option<AnswerLayout>,
    pub gripper_point: Option<GripperPoint>,
}

impl AnswerLayout {
    /// Every layout that ends in actions.
    pub const ALL: [Self; 7] = [
        Self::PredAll,
        Self::NoMovement,
        Self::NoPosition,
        Self::NoReason,
        Self::MovementPolicy,
        Self::ActionPolicyOnly,
        Self::OpenVla,
    ];

    /// Its sections, in order.
    pub fn sections(self) -> &'static [Section] {
        use Section::{Movement, NextGripper, Reasoning, Subtask};
        match self {
            Self::PredAll => &[Reasoning, Subtask, NextGripper, Movement],
            Self::NoMovement => &[Reasoning, Subtask, NextGripper],
            Self::NoPosition => &[Reasoning, Subtask, Movement],
            Self::NoReason => &[NextGripper, Movement],
            Self::MovementPolicy => &[Movement],
            Self::ActionPolicyOnly | Self::OpenVla => &[],
        }
    }
}

impl Section {
    /// The words before its colon.
    pub fn header(self) -> &'static str {
        match self {
            Self::Reasoning => "REASONING",
            Self::Subtask => "SUBTASK",
            Self::NextGripper => "NEXT GRIPPER",
            Self::Movement => "MOVEMENT",
        }
    }
}

impl Dialect {
    /// Whether the prompt holds the gripper's pixel.
    pub fn takes_pixel(self) -> bool {
        self.format == PromptFormat::EmmaX
            && self.layout != AnswerLayout::OpenVla
            && self.gripper_point != GripperPoint::None
    }

    /// With a user's changes, unless they cannot apply to this kind of model.
    pub fn with(self, choice: DialectChoice) -> Result<Self, &'static str> {
        if choice.answer_layout.is_some() && self.format != PromptFormat::EmmaX {
            return Err(
                "only a model with the prompt format emma-x has layouts, and openvla writes nothing but its action; \
                 leave out --answer-layout, or convert it with --prompt-format emma-x",
            );
        }
        let changed = Self {
            layout: choice.answer_layout.unwrap_or(self.layout),
            gripper_point: choice.gripper_point.unwrap_or(self.gripper_point),
            ..self
        };
        match choice.gripper_point {
            Some(GripperPoint::Fingertips | GripperPoint::Marker) if !changed.takes_pixel() => {
                Err("this model's prompt holds no pixel; leave out --gripper-point")
            }
            _ => Ok(changed),
        }
    }
}

/// As the published model of that format.
impl From<PromptFormat> for Dialect {
    fn from(format: PromptFormat) -> Self {
        let gripper_point = match format {
            PromptFormat::EmmaX => GripperPoint::Fingertips,
            PromptFormat::OpenVla | PromptFormat::Ecot => GripperPoint::None,
        };
        Self { format, layout: AnswerLayout::PredAll, gripper_point, lower_case: false }
    }
}

/// On a command line each has its name in the card, in any letter case and with either dash.
macro_rules! named_as_in_the_card {
    ($($kind:ty: $dash:literal),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(formatter)
            }
        }

        impl FromStr for $kind {
            type Err = de::value::Error;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                let name = name.to_lowercase().replace(['-', '_'], $dash);
                Self::deserialize(de::value::StringDeserializer::new(name))
            }
        }
    )*};
}

named_as_in_the_card!(PromptFormat: "-", AnswerLayout: "_", GripperPoint: "_", Head: "_");
